"""A small cuda-python client for the simulator's tests. It knows nothing of the simulator."""

import ctypes
import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cuda import pathfinder
from cuda.bindings import driver as cu
from cuda.bindings import nvrtc

KERNELS = Path(__file__).with_name("kernels")
NON_BLOCKING = 1


class StatusError(Exception):
    def __init__(self, status):
        super().__init__(repr(status))
        self.status = int(status)


def ok(returned):
    """The results of a call that must succeed."""
    code, *results = returned
    if int(code):
        raise StatusError(code)
    return results[0] if len(results) == 1 else tuple(results)


def status(returned):
    return int(returned[0])


class Binary(NamedTuple):
    cubin: bytes
    ptx: bytes


def _output(program, kind):
    data = bytes(ok(getattr(nvrtc, f"nvrtcGet{kind}Size")(program)))
    ok(getattr(nvrtc, f"nvrtcGet{kind}")(program, data))
    return data


def include_flags():
    folders = [pathfinder.find_nvidia_header_directory(part) for part in ("cudart", "cccl", "nvcc")]
    return [f"-I{folder}" for folder in (KERNELS, *folders) if folder]


@functools.cache
def build(name, *options, arch="sm_90", lineinfo=True, cached=False):
    path = KERNELS / name
    flags = [f"-arch={arch}", "-std=c++17", *options]
    flags += ["-lineinfo"] * lineinfo + ["--no-cache"] * (not cached)
    flags += include_flags()
    program = ok(nvrtc.nvrtcCreateProgram(path.read_bytes(), bytes(path), 0, [], []))
    if status(nvrtc.nvrtcCompileProgram(program, len(flags), [flag.encode() for flag in flags])):
        raise RuntimeError(_output(program, "ProgramLog").decode())
    binary = Binary(_output(program, "CUBIN"), _output(program, "PTX"))
    ok(nvrtc.nvrtcDestroyProgram(program))
    return binary


def open_context(ordinal=0):
    ok(cu.cuInit(0))
    context = ok(cu.cuDevicePrimaryCtxRetain(ok(cu.cuDeviceGet(ordinal))))
    ok(cu.cuCtxSetCurrent(context))
    return context


def new_stream(flags=NON_BLOCKING):
    return ok(cu.cuStreamCreate(flags))


def order(first, then):
    event = ok(cu.cuEventCreate(0))
    ok(cu.cuEventRecord(event, first))
    return cu.cuStreamWaitEvent(then, event, 0)


class Buffer:
    """Device memory with the shape of an array."""

    def __init__(self, shape, dtype):
        self.like = np.empty(shape, dtype)
        self.address = int(ok(cu.cuMemAlloc(self.like.nbytes)))

    def __int__(self):
        return self.address

    def read(self):
        values = np.empty_like(self.like)
        ok(cu.cuMemcpyDtoH(values.ctypes.data, self.address, values.nbytes))
        return values


def upload(values):
    values = np.ascontiguousarray(values)
    buffer = Buffer(values.shape, values.dtype)
    ok(cu.cuMemcpyHtoD(buffer.address, values.ctypes.data, values.nbytes))
    return buffer


def pinned(count, dtype=np.int32):
    size = count * np.dtype(dtype).itemsize
    address = int(ok(cu.cuMemHostAlloc(size, 0)))
    return np.frombuffer((ctypes.c_char * size).from_address(address), dtype)


def _argument(value):
    if isinstance(value, Buffer):
        return np.array(value.address, np.uint64)
    return np.array(value, {int: np.int32, float: np.float32}.get(type(value)))


def launch(function, grid, block, *arguments, shared=0, stream=0):
    """Python's ints and floats are passed as 32 bits; anything else keeps its NumPy type."""
    values = [_argument(value) for value in arguments]
    pointers = np.array([value.ctypes.data for value in values], np.uint64)
    shape = [n for size in (grid, block) for n in (*np.atleast_1d(size).tolist(), 1, 1)[:3]]
    return cu.cuLaunchKernel(function, *shape, shared, stream, pointers.ctypes.data, 0)


class Module:
    def __init__(self, image):
        self.handle = ok(cu.cuModuleLoadData(image))

    def __getitem__(self, name):
        return ok(cu.cuModuleGetFunction(self.handle, name.encode()))

    def start(self, name, *arguments, **options):
        ok(launch(self[name], *arguments, **options))

    def run(self, name, *arguments, **options):
        self.start(name, *arguments, **options)
        ok(cu.cuCtxSynchronize())


def load(name, *options, **settings):
    return Module(build(name, *options, **settings).cubin)
