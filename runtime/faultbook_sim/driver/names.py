"""The names of statuses, beyond those that the simulator itself uses."""

import functools
import importlib
from types import ModuleType

from .status import Status


def bindings() -> ModuleType | None:
    """cuda.bindings is optional: a program may call the driver through ctypes."""
    try:
        return importlib.import_module("cuda.bindings.driver")
    except ImportError:
        return None


@functools.cache
def status_names() -> dict[int, str]:
    names = {0: "CUDA_SUCCESS"} | {int(status): f"CUDA_ERROR_{status.name}" for status in Status}
    if module := bindings():
        names |= {int(status): status.name for status in module.CUresult}
    return names
