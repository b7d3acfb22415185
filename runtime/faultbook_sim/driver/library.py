"""Builds and loads the stand-in libcuda.so.1."""

import ctypes
import functools
import os
import sys
from pathlib import Path

from ..errors import SimulatorError
from ..toolchain import build_library
from . import api  # noqa: F401
from .entry import ENTRIES

SONAME = "libcuda.so.1"


def _entry_list() -> str:
    lines = []
    for index, entry in enumerate(ENTRIES):
        names = [f"a{i}" for i in range(entry.arity)]
        parameters = ", ".join(f"Word {name}" for name in names) or "void"
        symbol, *aliases = entry.symbols
        lines.append(f"ENTRY({symbol}, {index}, ({parameters}), {', '.join([*names, '0'])})")
        lines += [f"ALIAS({alias}, {symbol})" for alias in aliases]
    return "\n".join(lines)


def build_stand_in() -> Path:
    if sys.platform != "linux":
        raise SimulatorError("the simulator runs on Linux only")
    files = {
        "libcuda.c": Path(__file__).with_name("libcuda.c").read_text(),
        "entries.h": _entry_list(),
    }
    return build_library(SONAME, files, ("-O0", f"-Wl,-soname,{SONAME}", "-ldl"))


@functools.cache
def stand_in() -> ctypes.CDLL:
    """The stand-in, loaded under the name that cuda.bindings will look for."""
    try:
        library = ctypes.CDLL(SONAME, os.RTLD_NOLOAD)
    except OSError:
        return ctypes.CDLL(str(build_stand_in()))
    if not hasattr(library, "faultbook_sim_dispatch"):
        raise SimulatorError(
            "a real CUDA driver is already loaded in this process, and cannot be replaced. "
            "Start the simulator before anything uses CUDA, or use `faultbook-sim -- COMMAND`."
        )
    return library
