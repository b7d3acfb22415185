"""Initialization, versions, error text and the look-up of entry points."""

import ctypes
import functools
import os
from typing import Any

from ...errors import Unsupported
from ..entry import ENTRIES, Int, UInt, entry, get_text, put
from ..names import status_names
from ..state import Driver
from ..status import Status, require

_PER_THREAD_DEFAULT_STREAM = 2


@entry("cuInit", needs_init=False)
def initialize(driver: Driver, flags: UInt) -> None:
    require(not flags, "the flags must be 0")
    require(not driver.forked, "CUDA was in use before fork", Status.NOT_INITIALIZED)
    require(driver.devices, "no GPU is being simulated", Status.NO_DEVICE)
    driver.initialized = True


@entry("cuDriverGetVersion", needs_init=False)
def get_version(driver: Driver, version: int) -> None:
    put(version, "i", driver.version)


@functools.cache
def _constant(text: str) -> ctypes.Array[ctypes.c_char]:
    return ctypes.create_string_buffer(text.encode())


def _put_status_text(destination: int, text: str | None) -> None:
    put(destination, "Q", ctypes.addressof(_constant(text)) if text else 0)
    require(text, "no such status")


@entry("cuGetErrorName", needs_init=False)
def get_error_name(driver: Driver, status: Int, name: int) -> None:
    _put_status_text(name, status_names().get(status))


@entry("cuGetErrorString", needs_init=False)
def get_error_string(driver: Driver, status: Int, text: int) -> None:
    name = status_names().get(status, "").removeprefix("CUDA_ERROR_")
    _put_status_text(text, name.replace("_", " ").lower() if status else "no error")


@entry("faultbookMissing", needs_init=False)
def missing(driver: Driver, name: int) -> None:
    """Stands for every entry point that is not simulated. Calls are logged under its name."""
    raise Unsupported("this entry point")


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)


@functools.cache
def _placeholder(name: str) -> Any:
    return ctypes.CFUNCTYPE(ctypes.c_int)(lambda: _library().faultbookMissing(_constant(name)))


@entry("cuGetProcAddress_v2", since=12000, needs_init=False, logged=False)
def look_up(
    driver: Driver, symbol: int, address: int, version: Int, flags: int, outcome: int
) -> None:
    name = get_text(symbol)
    if flags == _PER_THREAD_DEFAULT_STREAM:
        Driver.per_thread_default_stream = True
    suitable = [e for e in ENTRIES if e.name == name and e.since <= version]
    if suitable:
        function = _library()[max(suitable, key=lambda e: e.since).symbols[0]]
    else:
        function = _placeholder(name)
    put(address, "Q", ctypes.cast(function, ctypes.c_void_p).value or 0)
    if outcome:
        put(outcome, "i", 0)


@entry("cuGetProcAddress", needs_init=False, logged=False)
def look_up_v1(driver: Driver, symbol: int, address: int, version: Int, flags: int) -> None:
    look_up(driver, symbol, address, version, flags, 0)


@entry("cuProfilerStart")
@entry("cuProfilerStop")
def switch_profiler(driver: Driver) -> None:
    """Does nothing, as on a GPU with no profiler attached."""
    driver.current()


@entry("cuGetExportTable", needs_init=False)
def get_private_table(driver: Driver, table: int, uuid: int) -> None:
    raise Unsupported(
        "NVIDIA's private interfaces, which the CUDA runtime API is built on; "
        "use the driver API, cuda.bindings.driver"
    )
