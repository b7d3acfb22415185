"""The names of statuses and entry points, beyond those that the simulator itself uses."""

import functools
import importlib
from types import ModuleType

from .entry import ENTRIES
from .status import Status


def _bindings() -> ModuleType | None:
    """cuda.bindings is optional: a program may call the driver through ctypes."""
    try:
        return importlib.import_module("cuda.bindings.driver")
    except ImportError:
        return None


@functools.cache
def status_names() -> dict[int, str]:
    names = {0: "CUDA_SUCCESS"} | {int(status): f"CUDA_ERROR_{status.name}" for status in Status}
    if bindings := _bindings():
        names |= {int(status): status.name for status in bindings.CUresult}
    return names


def entry_point_names(wanted: str) -> set[str]:
    """The known entry points. The bindings are slow to import, so are asked only if need be."""
    from . import api  # noqa: F401

    names = {entry.name for entry in ENTRIES}
    if wanted not in names and (bindings := _bindings()):
        names |= {name for name in dir(bindings) if name[:2] == "cu" and name[2].isupper()}
    return names
