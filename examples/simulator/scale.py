"""A plain cuda-python program that launches scale.cu. Run it under `faultbook-sim`."""

import ctypes
import sys
from pathlib import Path
from typing import Any

from cuda.bindings import driver as cu
from cuda.bindings import nvrtc

COUNT = 100


def ok(result: tuple[Any, ...]) -> Any:
    status, *values = result
    if status:
        sys.exit(f"failed with {status.name}")
    return values[0] if values else None


def compile_cubin(path: Path) -> bytes:
    program = ok(nvrtc.nvrtcCreateProgram(path.read_bytes(), path.name.encode(), 0, [], []))
    options = [b"-arch=sm_90", b"-lineinfo"]
    ok(nvrtc.nvrtcCompileProgram(program, len(options), options))
    cubin = b" " * int(ok(nvrtc.nvrtcGetCUBINSize(program)))
    ok(nvrtc.nvrtcGetCUBIN(program, cubin))
    return cubin


ok(cu.cuInit(0))
ok(cu.cuCtxSetCurrent(ok(cu.cuDevicePrimaryCtxRetain(0))))
module = ok(cu.cuModuleLoadData(compile_cubin(Path(__file__).with_name("scale.cu"))))
kernel = ok(cu.cuModuleGetFunction(module, b"scale"))
x = ok(cu.cuMemAlloc(4 * COUNT))
ok(cu.cuMemsetD32(x, 0, COUNT))
arguments = (int(x), 2.0, COUNT), (ctypes.c_void_p, ctypes.c_float, ctypes.c_int)
ok(cu.cuLaunchKernel(kernel, 1, 1, 1, 128, 1, 1, 0, 0, arguments, 0))
ok(cu.cuCtxSynchronize())
