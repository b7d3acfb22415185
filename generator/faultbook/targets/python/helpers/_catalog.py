"""What the catalog as a whole declares, and where in the caller an error arose."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from types import FrameType, TracebackType
    from typing import Any


class _Catalog:
    """Filled in by the module that holds the classes, once they are defined."""

    module = ""
    root = ""
    url = ""
    skip_frames: tuple[str, ...] = ()
    sensitive: tuple[str, ...] = ()
    internal: tuple[str, ...] = ()
    codes: Mapping[str, str] = {}
    renamed: Mapping[str, str] = {}
    deferred: Mapping[str, str] = {}
    records: Mapping[int, tuple[Any, ...]] = {}

    def owns(self, module: str) -> bool:
        return module == self.module or module.startswith(self.module + "._")

    def find(self, name: str) -> Any:
        """Return what the package calls `name`, or None. May import a feature."""
        name = self.renamed.get(name, name)
        if name in self.deferred:
            from importlib import import_module

            return getattr(import_module(self.deferred[name], self.module), name)
        return vars(sys.modules[self.module]).get(name)

    def attribute(self, name: str) -> Any:
        """Serve the package's `__getattr__`: former names and deferred classes."""
        if name in self.renamed:
            import warnings

            text = f"{self.module}.{name} is now called {self.renamed[name]}"
            warnings.warn(text, DeprecationWarning, stacklevel=3)
        elif name not in self.deferred:
            text = f"module {self.module!r} has no attribute {name!r}"
            raise AttributeError(text)
        return self.find(name)


_catalog = _Catalog()


class Location:
    """The file and line where an error arose."""

    __slots__ = ("file", "line")
    __match_args__ = ("file", "line")

    def __init__(self, file: str, line: int) -> None:
        self.file = file
        self.line = line

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def __repr__(self) -> str:
        return f"Location({self.file!r}, {self.line})"

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Location) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Location, (self.file, self.line)


def _is_plumbing(frame: FrameType, error: object) -> bool:
    module = frame.f_globals.get("__name__") or ""
    if _catalog.owns(module) or module == "contextlib":
        return True
    code = frame.f_code
    if code.co_name == "__init__" and code.co_argcount:
        # The constructor of a subclass or a mixin, on its way to ours.
        return frame.f_locals.get(code.co_varnames[0], frame) is error
    return False


def _is_skipped(frame: FrameType) -> bool:
    module = f"{frame.f_globals.get('__name__')}."
    return any(module.startswith(f"{name}.") for name in _catalog.skip_frames)


def _locate(error: object, trace: TracebackType | None = None) -> Location:
    """Find the caller's line. A conversion passes the `trace` of what it caught."""
    while trace is not None and _is_plumbing(trace.tb_frame, error):
        trace = trace.tb_next
    if trace is not None and not _is_skipped(trace.tb_frame):
        return Location(trace.tb_frame.f_code.co_filename, trace.tb_lineno)
    nearest = None
    frame: FrameType | None = sys._getframe(1)  # pyright: ignore[reportPrivateUsage]
    while frame is not None:
        if not _is_plumbing(frame, error):
            location = Location(frame.f_code.co_filename, frame.f_lineno)
            if not _is_skipped(frame):
                return location
            nearest = nearest or location
        frame = frame.f_back
    return nearest or Location("<unknown>", 0)
