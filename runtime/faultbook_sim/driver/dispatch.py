"""The way from a call of the stand-in library to an entry point of the current Driver."""

import ctypes
import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InvalidPtx, SimulatorError, Unsupported
from ..options import ENVIRONMENT_VARIABLE, Options
from ..terminal import say
from .entry import ENTRIES, Entry, get_text
from .library import stand_in
from .state import Driver
from .status import STICKY, Refusal, Status, require

_lock = threading.RLock()
# The last is current. With no simulation under way, the process has a driver and no GPU.
_drivers: list[Driver] = []


def attach() -> None:
    """Connects the library to this module, with the command's settings if there are any."""
    with _lock:
        library = stand_in()
        if not _drivers:
            settings = os.environ.get(ENVIRONMENT_VARIABLE)
            options = Options.from_json(settings) if settings else Options(devices=0)
            _drivers.append(Driver(options, keep_log=False))
            os.register_at_fork(after_in_child=_after_fork)
        ctypes.c_void_p.in_dll(library, "faultbook_sim_dispatch").value = id(_dispatch)


@contextmanager
def installed(options: Options) -> Iterator[Driver]:
    attach()
    driver = Driver(options, keep_log=True)
    with _lock:
        _drivers.append(driver)
    try:
        yield driver
    finally:
        with _lock:
            _drivers.remove(driver)
            driver.close()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for driver in _drivers:
        driver.forked = driver.initialized


def _dispatch(index: int, arguments: bytes) -> int:
    entry = ENTRIES[index]
    values = entry.layout.unpack_from(arguments)
    with _lock:
        # A finalizer that frees device memory must not run in the middle of another call.
        collecting = gc.isenabled()
        gc.disable()
        try:
            return _call(_drivers[-1], entry, values)
        finally:
            if collecting:
                gc.enable()


def _call(driver: Driver, entry: Entry, values: tuple[int, ...]) -> int:
    name = get_text(values[0]) if entry.name == "faultbookMissing" else entry.name
    status, reason = 0, ""
    try:
        if injected := driver.injector.status_for(name):
            if injected in STICKY:
                driver.poison_current(injected)
            raise Refusal(injected, "injected")
        if entry.needs_init:
            require(driver.initialized, "cuInit has not succeeded", Status.NOT_INITIALIZED)
            require(not driver.forked, "CUDA was in use before fork", Status.NOT_INITIALIZED)
            require(not driver.in_callback, "called from a host function", Status.NOT_PERMITTED)
        entry.function(driver, *values)
    except Refusal as refusal:
        status, reason = refusal.status, str(refusal)
    except Unsupported as error:
        status, reason = Status.NOT_SUPPORTED, f"the simulator lacks {error}"
        say(f"{name}: {reason}")
    except SimulatorError as error:
        status = Status.INVALID_PTX if isinstance(error, InvalidPtx) else Status.UNKNOWN
        reason = str(error)
        say(f"{name}: {reason}")
    if entry.logged:
        driver.log.call(name, status, reason)
    return int(status)
