"""Builds and calls the engine and the translated kernels."""

import ctypes
import functools
import platform
import re
import time
from ctypes import c_int, c_uint32, c_uint64, c_void_p
from pathlib import Path

from ..errors import SimulatorError
from ..toolchain import build_library
from .structures import RawLaunch, Tally

_HOST = ("-march=native",) if platform.machine() == "x86_64" else ()
_ARITHMETIC = ("-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing", "-fwrapv", *_HOST)
_SIGNATURES: dict[str, tuple[type | None, ...]] = {
    "sim_allocate": (c_void_p, c_uint64, c_uint64, c_uint64),
    "sim_pin": (c_void_p, c_void_p, c_uint64),
    "sim_bytes": (c_void_p, c_void_p),
    "sim_release": (None, c_void_p),
    "sim_mark_written": (None, c_void_p, c_uint64, c_uint64),
    "sim_copy_marks": (None, c_void_p, c_uint64, c_void_p, c_uint64, c_uint64),
    "sim_fill": (None, c_void_p, c_uint32, c_uint32, c_uint64),
    "sim_begin_work": (c_uint64, c_void_p, c_uint32),
    "sim_end_work": (c_uint64,),
    "sim_track_copy": (c_int, c_void_p, c_uint64, c_uint64, c_uint32, c_void_p),
    "sim_start": (c_int, c_void_p),
    "sim_wait": (c_int, c_uint32),
    "sim_stop": (None,),
    "sim_tallies": (c_uint64, c_void_p),
}
_SLICE_MILLISECONDS = 100
_SLICES_AFTER_FAULT = 10


@functools.cache
def _sources(*patterns: str) -> dict[str, str]:
    folder = Path(__file__).parent
    return {p.name: p.read_text() for pattern in patterns for p in sorted(folder.glob(pattern))}


def _load(library: Path, mode: int) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(library), mode)
    except OSError as error:
        raise SimulatorError(f"cannot load what the C compiler built: {error}") from error


@functools.cache
def engine() -> ctypes.CDLL:
    path = build_library("engine.so", _sources("*.c", "*.h"), ("-O2", *_ARITHMETIC))
    library = _load(path, ctypes.RTLD_GLOBAL)  # kernels link against it
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


@functools.cache
def load_kernel(source: str) -> int:
    """The address of the compiled kernel, which stays loaded."""
    engine()
    included = re.findall(r'^#include "(.+)"', source, re.M)
    files = {"kernel.c": source, **_sources(*included, "numeric.h")}
    path = build_library("kernel.so", files, ("-O1", "-fno-plt", *_ARITHMETIC))
    return ctypes.cast(_load(path, ctypes.RTLD_LOCAL).sim_kernel, c_void_p).value or 0


def run(launch: RawLaunch, timeout: float | None) -> None:
    """Runs a launch to its end, its first fault or the timeout. See `launch.fault` for which."""
    library, started = engine(), time.monotonic()
    ended, patience = False, _SLICES_AFTER_FAULT
    try:
        if not library.sim_start(ctypes.byref(launch)):
            raise SimulatorError("cannot start a thread to run kernels on")
        while not (ended := library.sim_wait(_SLICE_MILLISECONDS)):
            # Other blocks may be spinning until the faulty one answers.
            patience -= bool(launch.fault.kind)
            if not patience or (timeout is not None and time.monotonic() - started > timeout):
                break
    finally:
        if not ended:
            library.sim_stop()


def last_tallies() -> list[Tally]:
    tallies = (Tally * engine().sim_tallies(None))()
    engine().sim_tallies(tallies)
    return list(tallies)
