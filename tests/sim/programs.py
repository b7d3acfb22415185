"""Programs for the command's tests: `python programs.py NAME`. None imports the simulator."""

import multiprocessing
import os
import sys

import numpy as np
from cuda.bindings import driver as cu
from cuda.bindings import runtime
from host import build, load, ok, open_context, status, upload


def add():
    open_context()
    values = upload(np.arange(32, dtype=np.int32))
    load("basics.cu", arch="sm_80").run("add", 1, 32, values, 10)
    name = ok(cu.cuDeviceGetName(64, 0)).partition(b"\0")[0].decode()
    print(name, ok(cu.cuDeviceTotalMem(0)), values.read().sum())


def compile_first():
    build("gemv.cu", cached=True)  # left to its default, NVRTC calls into the driver
    print(status(cu.cuInit(0)), status(cu.cuInit(0)))
    build("basics.cu", cached=True)
    print(status(runtime.cudaMalloc(4)))


def allocate_twice():
    open_context()
    print(*(status(cu.cuMemAlloc(4)) for _ in range(2)), flush=True)


def allocate_in_family():
    allocate_twice()
    child = multiprocessing.get_context("spawn").Process(target=allocate_twice)
    child.start()
    child.join()
    allocate_twice()


def fork():
    open_context()
    if not os.fork():
        print(status(cu.cuMemAlloc(4)), status(cu.cuInit(0)), flush=True)
        os._exit(0)
    os.wait()
    print(status(cu.cuMemAlloc(4)))


def spin():
    open_context()
    load("basics.cu").start("spin", 2, 32, upload(np.int32(0)))
    try:
        print("spinning", flush=True)
        cu.cuCtxSynchronize()
    except KeyboardInterrupt:
        sys.exit(42)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
