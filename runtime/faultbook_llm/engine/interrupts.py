"""Keeps Ctrl-C out of work that must not be left half done."""

# `signal` wraps these to turn their results into enums, which costs 1% of a fast decode step.
import _signal  # type: ignore[import-not-found]
import threading
from types import FrameType
from typing import Any


class DeferredInterrupt:
    """A SIGINT that arrives during the block is handled when it ends."""

    __slots__ = ("_arrived", "_handler")

    def __enter__(self) -> None:
        # Python runs handlers on the main thread only.
        on_main = threading.current_thread() is threading.main_thread()
        self._handler: Any = _signal.getsignal(_signal.SIGINT) if on_main else None
        self._arrived: list[FrameType | None] = []
        if callable(self._handler):
            _signal.signal(_signal.SIGINT, self._note)

    def __exit__(self, *_: object) -> None:
        if callable(self._handler):
            _signal.signal(_signal.SIGINT, self._handler)
            if self._arrived:
                self._handler(_signal.SIGINT, self._arrived[0])

    def _note(self, _: int, frame: FrameType | None) -> None:
        self._arrived.append(frame)
