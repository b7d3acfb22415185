"""Notices a worker that is alive but gets no further, as when a kernel never ends."""

import threading
from collections.abc import Callable

_TICKS = 20


class Watchdog:
    """Calls `expire` once it has been `watching` for `seconds` without a `reset`.

    It has a thread of its own, as the supervisor's may be stuck writing to that worker. It counts
    ticks and not time, so that being suspended, as by Ctrl-Z, is not held against the worker.
    """

    def __init__(self, seconds: float, expire: Callable[[], None]) -> None:
        self.seconds = seconds
        self.watching = self.expired = False
        self._ticks = 0
        self._expire = expire
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="faultbook-watchdog", daemon=True).start()

    def reset(self) -> None:
        self.watching, self._ticks = False, 0

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.wait(min(self.seconds / _TICKS, threading.TIMEOUT_MAX)):
            self._ticks = self._ticks + 1 if self.watching else 0
            if self._ticks > _TICKS:
                self.expired = True
                self._expire()
                return
