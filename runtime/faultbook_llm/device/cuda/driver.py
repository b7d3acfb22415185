"""The one way into the CUDA driver, and the latch that closes it after a poisoning fault."""

import logging
import os
import re
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from types import ModuleType
from typing import Any

from cuda.bindings import driver as api

from faultbook_errors import (
    DevicePoison,
    DriverError,
    FaultbookError,
    ForkedProcess,
    NativeError,
    checked,
    general,
)

logger = logging.getLogger(__name__)

__all__ = ["Driver", "api", "call_binding"]

_UNKNOWN_STATUS = re.compile(r"(\d+) is not a valid \w*[Rr]esult")


def call_binding(
    library: ModuleType, check: Callable[[str, int], None], op: str, *arguments: object
) -> Any:
    """Call an entry point, check its status, and return its other results."""
    try:
        status, *results = getattr(library, op)(*arguments)
    except Exception as error:
        status, results = _unknown_status(error), []
        if status is None:
            raise NativeError(error) from error
    check(op, status)
    return results[0] if len(results) == 1 else results


def _unknown_status(error: Exception) -> int | None:
    """The bindings raise for a status newer than they are: KeyError in 13.0, ValueError later."""
    match error:
        case KeyError(args=(int(status),)):
            return status
        case ValueError() if unknown := _UNKNOWN_STATUS.fullmatch(str(error)):
            return int(unknown[1])
    return None


class _Latch:
    """The health of one GPU. Every handle shares its primary context, and so its fate."""

    def __init__(self) -> None:
        self.pid = os.getpid()
        self.lock = threading.Lock()
        self.handles: weakref.WeakSet[Driver] = weakref.WeakSet()
        self.fault: DriverError | None = None
        self.reason = ""


_latches: dict[int, _Latch] = {}


class Driver:
    """One handle's calls. Callers put a boundary around them."""

    def __init__(self, ordinal: int) -> None:
        self._name = f"cuda:{ordinal}"
        # A child cannot use any GPU once its parent has initialized the driver.
        for latch in list(_latches.values()):
            if latch.pid != os.getpid():
                raise ForkedProcess(latch.pid, os.getpid())
        self._latch = _latches.setdefault(ordinal, _Latch())
        with self._latch.lock:
            self._latch.handles.add(self)
        # How often each kernel has been launched, and how often it is known to have ended well.
        self.launched: Counter[str] = Counter()
        self.finished: Counter[str] = Counter()

    @property
    def poisoned(self) -> bool:
        return self._latch.fault is not None

    def check(self) -> None:
        if self._latch.fault is not None:
            raise DevicePoison(self._latch.reason) from self._latch.fault

    def __call__(self, op: str, *arguments: object) -> Any:
        self.check()
        try:
            return call_binding(api, checked, op, *arguments)
        except DriverError as error:
            if error.poisoned:
                self._poison(error)
                self.check()
            raise

    def undo(self, op: str, *arguments: object) -> None:
        """A clean-up call. It gets a second try, since its resource is otherwise lost for good."""
        try:
            with general():
                self(op, *arguments)
        except FaultbookError as error:
            if error.poisoned or not isinstance(error.__cause__, DriverError):
                raise
            logger.warning("trying again: %s", error)
            with general():
                self(op, *arguments)

    def _poison(self, fault: DriverError) -> None:
        with self._latch.lock:
            if self._latch.fault is not None:
                return
            unfinished = (h.launched.copy() - h.finished for h in self._latch.handles)
            launches = [item for counts in unfinished for item in counts.items()]
            self._latch.reason = f"{fault} on {self._name}"
            if launches:
                listed = ", ".join(f"{name} ({n} times)" if n > 1 else name for name, n in launches)
                self._latch.reason += f"; launched since the last good synchronization: {listed}"
            self._latch.fault = fault
