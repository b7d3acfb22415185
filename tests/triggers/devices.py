"""Scenarios for the errors of drivers, devices, buffers and kernels."""

import importlib
import resource
import sys
from pathlib import Path

import numpy as np
import pytest

from faultbook_errors import CompilationFailed, CudaError, backend
from faultbook_llm import open_device
from support.devices import examples, has_driver, in_new_process


def trigger_driver_error(simulator):
    simulator(fail=["cuInit:803"])
    # Callers meet it as the cause of the error that a boundary turns it into.
    with pytest.raises(CudaError) as caught:
        open_device("cuda")
    raise caught.value.__cause__


def trigger_nvrtc_error(cuda):
    # Callers meet it as the cause of the error that has the compiler's log.
    with pytest.raises(CompilationFailed) as caught:
        cuda.compile("not CUDA at all")
    raise caught.value.__cause__


def trigger_device_poison(simulator):
    simulator()
    with open_device("cuda") as gpu:
        four_floats = gpu.buffer(4).zero()
        examples(gpu).kernel("poke").launch(four_floats, np.int64(1000), grid=1)
        gpu.synchronize()


def trigger_cuda_error(simulator):
    simulator(fail=["cuInit:803"])
    open_device("cuda")


def trigger_native_error():
    pytest.importorskip("cuda.bindings")
    if has_driver():
        pytest.skip("this machine has a driver")
    in_new_process(open_device, "cuda")


def trigger_backend_failure():
    with backend():
        open_device("tpu")


def trigger_out_of_memory(cuda):
    cuda.buffer(1 << 45, np.uint8).allocate()


INHERITED = []


def use_inherited():
    INHERITED[-1].synchronize()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def trigger_forked_process(cpu):
    INHERITED.append(cpu)
    in_new_process(use_inherited, start="fork")


def trigger_incompatible_driver(simulator):
    pytest.importorskip("cuda.bindings", minversion="13")
    simulator(driver_version="12.4")
    open_device("cuda")


def trigger_unsupported_device(simulator):
    simulator(arch="sm_70")
    open_device("cuda")


def trigger_missing_compiler(monkeypatch):
    monkeypatch.setenv("CC", "gcc-99")
    open_device("cpu")


def trigger_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)  # as if it were not installed
    importlib.import_module("faultbook_llm.serve.ray")


def trigger_invalid_setting():
    open_device("cpu", threads=0)


def trigger_invalid_device():
    open_device("tpu:0")


def trigger_device_unavailable(simulator):
    simulator(devices=1)
    open_device("cuda:3")


def trigger_shape_mismatch(cpu):
    cpu.buffer((4, 64)).write(np.zeros((64, 4), np.float32))


def trigger_size_mismatch(cpu):
    cpu.buffer(256).write_bytes(bytes(512))


def trigger_type_mismatch(cpu):
    cpu.buffer(8, np.float32).view(0, 8, dtype=np.int32)


def trigger_copy_failed(simulator):
    simulator(fail=["cuMemcpyHtoDAsync:1"])
    with open_device("cuda") as gpu:
        gpu.upload(np.zeros(8))


def trigger_not_allocated(cpu):
    cpu.buffer(8).read()


def trigger_not_cpu_accessible(cuda):
    cuda.buffer(8).zero().numpy()


def trigger_ndarray_shape(cpu):
    cpu.buffer(12).zero().numpy((5, 2))


def trigger_invalid_view(cpu):
    cpu.buffer(128).view(96, 64)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems ignore RLIMIT_AS")
def trigger_runtime_failure(cpu):
    # Leaves no room for a thousand threads' stacks.
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (address_space() + (200 << 20), before[1]))
    try:
        open_device("cpu", threads=1000)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def address_space():
    return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()


def trigger_compilation_failed(cuda):
    cuda.compile('extern "C" __global__ void fill(float* x) { x[row] = 0; }')


def trigger_execution_failed(simulator):
    simulator(fail=["cuLaunchKernel:701"])
    with open_device("cuda") as gpu:
        examples(gpu).kernel("scale").launch(gpu.buffer(4).zero(), 2.0, 4, grid=1, block=4)


def trigger_cuda_kernel_reg_info_not_found(cuda):
    examples(cuda).usage("mangled")


def trigger_cuda_kernel_meta_not_found(cuda):
    examples(cuda).usage("scale", capability=30)


def trigger_launch_config_error(cuda):
    examples(cuda).kernel("scale").launch(cuda.buffer(4).zero(), 2.0, 4, grid=1, block=2048)


def trigger_load_function(cuda):
    examples(cuda).kernel("scael")
