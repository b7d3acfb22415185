"""Importing the modules that `--from` names, and finding their exception classes."""

import importlib
import pkgutil
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from faultbook.diagnostics import FaultbookFailure
from faultbook.tools.adopt.spelling import Source

# A class or a module, and what there is to say about it.
Note = tuple[str, str]

_NO_LIBRARY = re.compile(r"__main__|conftest|setup|tests?|test_.*|_vendor")
_HAS_SUBCLASS = re.compile(r"(?m)^\s*class \w+\s*[(\[]")


class Library:
    def __init__(self, names: list[str]) -> None:
        sys.path[:0] = [str(Path.cwd()), str(Path.cwd() / "src")]
        self.notes: list[Note] = []
        self.named = [*map(_import, dict.fromkeys(names))]
        # The generated module takes the place of a module, but never of a package.
        self.replaced = None if hasattr(self.named[0], "__path__") else self.named[0]
        self.modules = list(dict.fromkeys(m for each in self.named for m in self._within(each)))
        self._sources: dict[ModuleType, Source] = {}

    @cached_property
    def homes(self) -> dict[type, ModuleType]:
        """Each exception class, with the module that defines it."""
        homes: dict[type, ModuleType] = {}
        for module in self.modules:
            for value in list(vars(module).values()):
                if not isinstance(value, type) or not issubclass(value, BaseException):
                    continue
                if self.defines(module, value):
                    homes[value] = module
                elif self._is_within(value.__module__):
                    homes.setdefault(value, module)
        if not homes:
            names = " and ".join(each.__name__ for each in self.named)
            raise FaultbookFailure(f"there are no exception classes in {names}")
        return homes

    def source(self, module: ModuleType) -> Source:
        return self._sources.get(module) or self._sources.setdefault(module, Source(module))

    def source_of(self, cls: type) -> Source:
        return self.source(self.homes.get(cls) or sys.modules[cls.__module__])

    def defines(self, module: ModuleType, value: Any) -> bool:
        """A package may have given a class of this module its own name as `__module__`."""
        origin = getattr(value, "__module__", None) if callable(value) else None
        if not isinstance(origin, str) or origin == "builtins":
            return False
        is_defined = isinstance(value, type) and value.__name__ in self.source(module).classes
        is_moved = is_defined and not self.source(module).imports(value.__name__)
        return origin == module.__name__ or (is_moved and vars(module).get(value.__name__) is value)

    def is_own(self, cls: type) -> bool:
        return cls in self.homes or self._is_within(cls.__module__)

    def _is_within(self, module: str) -> bool:
        return any(f"{module}.".startswith(f"{each.__name__}.") for each in self.named)

    def _within(self, module: ModuleType) -> Iterator[ModuleType]:
        yield module
        prefix = f"{module.__name__}."
        for _, name, is_package in pkgutil.iter_modules(getattr(module, "__path__", ()), prefix):
            if _NO_LIBRARY.fullmatch(name.removeprefix(prefix)):
                continue
            try:
                if is_package or name in sys.modules or _may_define_classes(name):
                    yield from self._within(_import(name))
            except FaultbookFailure as failure:
                self.notes.append(
                    (name, f"not read, as importing it fails with {failure.__cause__!r}")
                )


def _may_define_classes(name: str) -> bool:
    """Importing runs a module, so one that may be a mere script is left alone."""
    origin = Path(getattr(find_spec(name), "origin", None) or "")
    return origin.suffix != ".py" or bool(_HAS_SUBCLASS.search(origin.read_text("latin-1")))


def _import(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if name.endswith(".py") and Path(name).is_file():
            module = ".".join(Path(name).with_suffix("").parts).removeprefix("src.")
            raise FaultbookFailure(f"`--from` takes a module's name, such as {module}") from error
        raise FaultbookFailure(f"cannot import {name}: {type(error).__name__}: {error}") from error
