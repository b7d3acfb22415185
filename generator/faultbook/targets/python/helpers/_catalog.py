"""Where in the caller an error arose."""

from __future__ import annotations

import sys

from ._location import Location
from ._registry import _owns, _registry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, TracebackType


def _is_plumbing(frame: FrameType, error: object) -> bool:
    module = frame.f_globals.get("__name__") or ""
    if _owns(module) or module == "contextlib":
        return True
    code = frame.f_code
    if code.co_name == "__init__" and code.co_argcount:
        # The constructor of a subclass or a mixin, on its way to ours.
        return frame.f_locals.get(code.co_varnames[0], frame) is error
    return False


def _is_skipped(frame: FrameType) -> bool:
    module = f"{frame.f_globals.get('__name__')}."
    return any(module.startswith(f"{name}.") for name in _registry.skip_frames)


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
