"""Scenarios for the errors of drivers, devices, buffers and kernels."""

import importlib
import resource
import sys
from pathlib import Path

import numpy as np
import pytest

from faultbook_errors import CompilationFailed, CudaError, backend
from faultbook_llm import load, open_device
from faultbook_llm.cli import doctor
from faultbook_llm.device.cpu.compiler import find_compiler
from support.checkpoints import LLAMA
from support.devices import examples, has_driver, in_new_process, launch_scale, script


def compile_with(commands, monkeypatch, folder):
    """Make a script the C compiler, with a cache of its own. `$REAL` is the true one."""
    monkeypatch.setenv("REAL", " ".join(find_compiler().command))
    monkeypatch.setenv("CC", script(folder, f'[ "$1" = --version ] && exit 0\n{commands}'))
    monkeypatch.setenv("FAULTBOOK_CACHE_DIR", str(folder / "cache"))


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


def trigger_missing_compiler__not_found(monkeypatch):
    monkeypatch.setenv("CC", "gcc-99")
    open_device("cpu")


def trigger_missing_compiler__none_found(monkeypatch, tmp_path):
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "ziglang", None)  # as if it were not installed
    open_device("cpu")


def trigger_missing_compiler__not_command(monkeypatch):
    monkeypatch.setenv("CC", "gcc 'unclosed")
    open_device("cpu")


def trigger_missing_compiler__cannot_run(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", script(tmp_path, "", shell="/absent/sh"))
    open_device("cpu")


def trigger_missing_compiler__fails(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", script(tmp_path, "echo no licence; exit 1"))
    open_device("cpu")


def trigger_missing_compiler__fails_silently(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", script(tmp_path, "exit 1"))
    open_device("cpu")


def trigger_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)  # as if it were not installed
    importlib.import_module("faultbook_llm.serve.ray")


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


def trigger_copy_failed__overlap(cpu):
    whole = cpu.buffer(12).zero()
    whole.view(0, 8).copy_from(whole.view(4, 8))


def trigger_copy_failed__borrowed(cpu):
    cpu.borrow(np.ones(8)).zero()


def trigger_not_allocated(cpu):
    cpu.buffer(8).read()


def trigger_not_cpu_accessible(cuda):
    cuda.buffer(8).zero().numpy()


def trigger_ndarray_shape(cpu):
    cpu.buffer(12).zero().numpy((5, 2))


def trigger_invalid_view(cpu):
    cpu.buffer(128).view(96, 64)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems ignore RLIMIT_AS")
def trigger_runtime_failure__no_threads(cpu):
    # Leaves no room for a thousand threads' stacks.
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (address_space() + (200 << 20), before[1]))
    try:
        open_device("cpu", threads=1000)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def trigger_runtime_failure__no_worker(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "removed"))
    load(LLAMA, "cpu", supervised=True)


def trigger_runtime_failure__wrong_result(monkeypatch, tmp_path):
    # A compiler that miscompiles the doctor's kernel.
    edit = "sed -i.bak 's/wide + args/wide - args/' *.c"
    compile_with(f'{edit}; exec $REAL "$@"', monkeypatch, tmp_path)
    doctor._try_device(doctor.Report(), "cpu")


def address_space():
    return int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()


def trigger_compilation_failed__rejected(cuda):
    cuda.compile('extern "C" __global__ void fill(float* x) { x[row] = 0; }')


def trigger_compilation_failed__rejected_silently(monkeypatch, tmp_path):
    compile_with("exit 4", monkeypatch, tmp_path)
    open_device("cpu")


def trigger_compilation_failed__header_outside(cpu):
    cpu.compile("", headers={"../kernel.h": ""})


def trigger_compilation_failed__cannot_build(monkeypatch, tmp_path):
    compile_with("exit 0", monkeypatch, tmp_path)
    open_device("cpu")


def trigger_compilation_failed__cannot_load(monkeypatch, tmp_path):
    compile_with("echo not a library > library.so", monkeypatch, tmp_path)
    open_device("cpu")


def trigger_compilation_failed__driver_too_old(simulator):
    simulator(fail=["cuModuleLoadData:222:1+"])
    with open_device("cuda") as gpu:
        examples(gpu)


def trigger_execution_failed(simulator):
    simulator(fail=["cuLaunchKernel:701"])
    with open_device("cuda") as gpu:
        examples(gpu).kernel("scale").launch(gpu.buffer(4).zero(), 2.0, 4, grid=1, block=4)


def trigger_execution_failed__other_device(cpu, cuda):
    examples(cuda).kernel("scale").launch(cpu.buffer(4).zero(), 2.0, 4, grid=1)


def trigger_execution_failed__not_an_argument(cpu):
    examples(cpu).kernel("scale").launch("text", grid=1)


def trigger_execution_failed__struct_size(cpu):
    examples(cpu).kernel("scale").launch(cpu.buffer(4).zero(), grid=1)


def trigger_execution_failed__member_type(cpu):
    examples(cpu).kernel("scale").launch(cpu.buffer(4).zero(), 2, 4, grid=1)


def trigger_execution_failed__argument_count(cuda):
    examples(cuda).kernel("scale").launch(cuda.buffer(4).zero(), grid=1)


def trigger_execution_failed__argument_type(cuda):
    launch_scale(cuda, factor=2)


def trigger_cuda_kernel_reg_info_not_found(cuda):
    examples(cuda).usage("mangled")


def trigger_cuda_kernel_meta_not_found(cuda):
    examples(cuda).usage("scale", capability=30)


def trigger_launch_config_error__dimensions(cuda):
    examples(cuda).kernel("scale").launch(cuda.buffer(4).zero(), 2.0, 4, grid=1, block=2048)


def trigger_launch_config_error__not_size(cpu):
    launch_scale(cpu, grid=0)


def trigger_launch_config_error__shared_not_size(cpu):
    launch_scale(cpu, shared=-1)


def trigger_launch_config_error__not_for_cpu(cpu):
    launch_scale(cpu, block=64)


def trigger_launch_config_error__threads(cuda):
    launch_scale(cuda, block=(64, 32))


def trigger_launch_config_error__launch_bounds(cuda):
    examples(cuda).kernel("reverse").launch(cuda.buffer(64).zero(), grid=1, block=65)


def trigger_launch_config_error__registers(cuda):
    examples(cuda).kernel("hoard").launch(cuda.buffer(64).zero(), grid=1, block=1024)


def trigger_launch_config_error__shared_memory(cuda):
    launch_scale(cuda, shared=1 << 20)


def trigger_load_function(cuda):
    examples(cuda).kernel("scael")


def trigger_load_function__no_kernel(cpu):
    examples(cpu).kernel("scael")


def trigger_wrong_argument_type(cpu):
    cpu.compile(b"")
