"""Turns a missing optional dependency into an error that says how to install it."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

from faultbook_errors import MissingExtra


def driver_library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


def installed_driver() -> tuple[int, int] | None:
    """The CUDA version that the driver serves, found without the bindings. None with no driver."""
    library, version = driver_library(), ctypes.c_int()
    if library is None or library.cuDriverGetVersion(ctypes.byref(version)):
        return None
    return version.value // 1000, version.value % 1000 // 10


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """`cuda` stands for whichever CUDA extra suits the driver."""
    try:
        yield
    except ModuleNotFoundError as error:
        if extra == "cuda":
            extra = "cuda12" if (installed_driver() or (13, 0)) < (13, 0) else "cuda13"
        raise MissingExtra(extra, error.name or "a package") from error
