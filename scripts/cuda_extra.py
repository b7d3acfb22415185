"""Print the CUDA extra that suits the installed driver: cuda12, or else cuda13."""

import ctypes


def driver_major() -> int | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    if driver.cuDriverGetVersion(ctypes.byref(version)) != 0:
        return None
    return version.value // 1000


if __name__ == "__main__":
    print("cuda12" if driver_major() == 12 else "cuda13")
