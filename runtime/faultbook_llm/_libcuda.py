"""Looks for NVIDIA's driver without the bindings, which may not be installed."""

import ctypes


def driver_library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def installed_driver() -> tuple[int, int] | None:
    """The CUDA version that the driver serves. None with no driver."""
    library, version = driver_library(), ctypes.c_int()
    if library is None or library.cuDriverGetVersion(ctypes.byref(version)):
        return None
    return version.value // 1000, version.value % 1000 // 10
