"""Contexts, memory, modules, launch limits, and faults, injected or not."""

import gc
import random
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda.bindings import driver as cu

from faultbook_llm.cli import sizes
from faultbook_sim import simulated_gpu
from faultbook_sim.options import parse_size

from .host import Module, build, launch, load, ok, open_context, pinned, status, upload

STICKY = [214, 220, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911]
MAX_DYNAMIC_SHARED = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES


def attribute(name):
    return ok(
        cu.cuDeviceGetAttribute(getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), 0)
    )


def function_attribute(function, name):
    return ok(
        cu.cuFuncGetAttribute(
            getattr(cu.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}"), function
        )
    )


def test_calls_need_initialization_and_then_a_context(sim_gpu):
    assert status(cu.cuDeviceGetCount()) == 3
    ok(cu.cuInit(0))
    assert status(cu.cuDeviceGet(1)) == 101
    assert status(cu.cuMemAlloc(4)) == 201
    assert sim_gpu.calls == ["cuDeviceGetCount", "cuInit", "cuDeviceGet", "cuMemAlloc"]


@pytest.mark.sim_gpu(devices=0)
def test_a_driver_with_no_device(sim_gpu):
    assert status(cu.cuInit(0)) == 100


def test_each_thread_has_its_own_stack_of_contexts(gpu):
    primary = ok(cu.cuCtxGetCurrent())
    with ThreadPoolExecutor() as pool:
        assert status(pool.submit(cu.cuMemAlloc, 4).result()) == 201
    ok(cu.cuCtxPushCurrent(primary))
    assert [status(cu.cuCtxPopCurrent()) for _ in range(3)] == [0, 0, 201]


def test_a_released_context_takes_its_objects_with_it(gpu):
    stream = ok(cu.cuStreamCreate(0))
    ok(cu.cuDevicePrimaryCtxRelease(0))
    assert status(cu.cuMemAlloc(4)) == 709
    assert status(cu.cuDevicePrimaryCtxRelease(0)) == 201
    open_context()
    assert status(cu.cuStreamSynchronize(stream)) == 400
    assert gpu.leaks()[0] == "stream, left to its context"


def test_a_function_runs_only_in_its_own_context(gpu):
    function = load("basics.cu")["bounded"]
    arguments = (None, 0, 0) if hasattr(cu, "cuCtxGetDevice_v2") else (0, 0)
    context = ok(cu.cuCtxCreate(*arguments))
    assert status(launch(function, 1, 1)) == 400
    ok(cu.cuCtxDestroy(context))
    assert status(launch(function, 1, 1)) == 0


def test_many_threads_share_the_device(gpu):
    context, module = ok(cu.cuCtxGetCurrent()), load("basics.cu")

    def count_to(n):
        stream, cell = ok(cu.cuStreamCreate(0)), upload(np.int32(0))
        for _ in range(n):
            module.start("add", 1, 1, cell, 1, stream=stream)
        return int(cell.read().item())

    with ThreadPoolExecutor(4, initializer=cu.cuCtxSetCurrent, initargs=[context]) as pool:
        assert list(pool.map(count_to, range(24))) == list(range(24))


def test_finalizers_may_call_the_driver_at_any_time(gpu):
    class Owner:
        def __init__(self):
            self.cycle = self
            weakref.finalize(self, cu.cuMemFree, ok(cu.cuMemAlloc(64)))

    for _ in range(2000):
        Owner()
    gc.collect()
    assert len(gpu.leaks()) == 1


@pytest.mark.sim_gpu(memory="1MiB")
def test_memory_runs_out_and_comes_back(gpu):
    block = ok(cu.cuMemAlloc(768 << 10))
    assert ok(cu.cuMemGetInfo()) == (256 << 10, 1 << 20)
    assert [status(cu.cuMemAlloc(size)) for size in (257 << 10, 2**63, 0)] == [2, 2, 1]
    assert [status(cu.cuMemFree(at)) for at in (int(block) + 8, block, block)] == [1, 0, 1]
    ok(cu.cuMemAlloc(1 << 20))


def test_copies_and_fills_stay_inside_their_allocation(gpu):
    buffer, host = upload(np.zeros(4, np.uint32)), np.zeros(5, np.uint32)
    assert status(cu.cuMemcpyDtoH(host, buffer.address, 17)) == 1
    assert status(cu.cuMemcpyHtoD(buffer.address + 4, host, 16)) == 1
    assert status(cu.cuMemcpyHtoD(host.ctypes.data, host, 4)) == 1
    assert status(cu.cuMemsetD32(buffer.address, 1, 5)) == 1
    assert status(cu.cuMemsetD32(buffer.address + 2, 1, 1)) == 1
    ok(cu.cuMemsetD32(buffer.address + 4, 0x01020304, 2))
    ok(cu.cuMemsetD16(buffer.address + 12, 0x0506, 1))
    assert buffer.read().tolist() == [0, 0x01020304, 0x01020304, 0x0506]


def test_managed_and_registered_memory(gpu):
    module, own = load("basics.cu"), np.zeros(1, np.int32)
    managed = int(ok(cu.cuMemAllocManaged(4, 1)))
    assert [status(cu.cuMemHostRegister(own.ctypes.data, 4, 0)) for _ in range(2)] == [0, 712]
    module.start("store", 1, 1, np.uint64(managed), 6)
    ok(cu.cuMemcpy(own.ctypes.data, managed, 4))
    module.run("add", 1, 1, np.uint64(own.ctypes.data), 1)
    assert own == 7
    assert [status(cu.cuMemHostUnregister(own.ctypes.data)) for _ in range(2)] == [0, 713]


def test_leaks_lists_everything_until_it_is_given_back(gpu):
    stream = ok(cu.cuStreamCreate(0))
    ok(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode(0)))
    graph = ok(cu.cuStreamEndCapture(stream))
    held = [
        ("executable graph", cu.cuGraphExecDestroy, ok(cu.cuGraphInstantiate(graph, 0))),
        ("graph", cu.cuGraphDestroy, graph),
        ("stream", cu.cuStreamDestroy, stream),
        ("event", cu.cuEventDestroy, ok(cu.cuEventCreate(0))),
        ("allocation of 12 bytes", cu.cuMemFree, ok(cu.cuMemAlloc(12))),
        ("pinned memory of 8 bytes", cu.cuMemFreeHost, pinned(2).ctypes.data),
        ("module with add", cu.cuModuleUnload, load("basics.cu").handle),
        ("primary context", cu.cuDevicePrimaryCtxRelease, 0),
    ]
    for description, release, thing in held:
        before = set(gpu.leaks())
        ok(release(thing))
        (gone,) = before - set(gpu.leaks())
        assert gone.startswith(description)
    assert gpu.leaks() == []


def test_each_simulation_starts_afresh():
    with simulated_gpu(fail=["cuCtxSynchronize:700"]) as first:
        open_context()
        stream, host = ok(cu.cuStreamCreate(0)), pinned(4)
        assert status(cu.cuCtxSynchronize()) == 700
    assert len(first.leaks()) == 3
    host[:] = 1  # memory that was never freed stays mapped
    with simulated_gpu():
        open_context()
        ok(cu.cuStreamCreate(0))
        assert status(cu.cuStreamDestroy(stream)) == 400


@pytest.mark.parametrize(
    ("device", "built", "cubin", "ptx"),
    [
        ("sm_86", "sm_80", 0, 0),
        ("sm_90", "sm_80", 209, 0),
        ("sm_75", "sm_80", 209, 218),
        ("sm_100", "sm_90a", 209, 218),
    ],
)
def test_which_images_suit_which_gpus(device, built, cubin, ptx):
    with simulated_gpu(arch=device):
        open_context()
        binary = build("gemv.cu", arch=built)
        assert [status(cu.cuModuleLoadData(image)) for image in binary] == [cubin, ptx]


@pytest.mark.parametrize(
    ("options", "cubin", "ptx"),
    [({"refuse_cubins": True}, 209, 0), ({"driver_version": "12.4"}, 0, 222)],
)
def test_switches_that_refuse_images(options, cubin, ptx):
    with simulated_gpu(**options):
        open_context()
        assert [status(cu.cuModuleLoadData(image)) for image in build("basics.cu")] == [cubin, ptx]


@pytest.mark.sim_gpu(driver_version="12.4")
def test_the_driver_version_is_reported(sim_gpu):
    assert ok(cu.cuDriverGetVersion()) == 12040


def test_a_cubin_without_its_ptx_is_refused_with_advice(gpu, capsys):
    assert status(cu.cuModuleLoadData(build("basics.cu", lineinfo=False).cubin)) == 209
    assert "-lineinfo" in capsys.readouterr().err


def test_missing_names_and_stale_functions(gpu):
    module = load("basics.cu")
    function = module["bounded"]
    assert status(cu.cuModuleGetFunction(module.handle, b"absent\xff")) == 500
    assert status(cu.cuModuleGetGlobal(module.handle, b"absent")) == 500
    ok(cu.cuModuleUnload(module.handle))
    assert status(launch(function, 1, 1)) == 400


@pytest.mark.parametrize("form", ["cubin", "ptx"])
def test_a_damaged_image_gets_a_status(gpu, form):
    image, draw, seen = getattr(build("language.cu"), form), random.Random(0), set()
    for _ in range(150):
        damaged = bytearray(image)
        for _ in range(draw.choice([1, 30])):
            damaged[draw.randrange(len(image) - 1)] = draw.choice(b"0189{}[]();,.%<>+a\xff")
        code, module = cu.cuModuleLoadData(bytes(damaged))
        seen.add(int(code))
        for name in (b"calls", b"print", b"recursion", b"indirect") if not int(code) else ():
            seen.add(status(cu.cuModuleGetFunction(module, name)))
    assert {0} < seen <= {0, 2, 200, 209, 218, 500, 801}
    assert status(cu.cuModuleLoadData(b"nonsense\0")) == 200


def test_kernels_of_a_library(gpu):
    library = ok(cu.cuLibraryLoadData(build("basics.cu").cubin, [], [], 0, [], [], 0))
    kernel, cell = ok(cu.cuLibraryGetKernel(library, b"add")), upload(np.int32(1))
    ok(launch(kernel, 1, 1, cell, 2))
    ok(launch(ok(cu.cuKernelGetFunction(kernel)), 1, 1, cell, 4))
    ok(cu.cuLibraryUnload(library))
    assert cell.read() == 7


@pytest.mark.parametrize(
    ("kernel", "grid", "block", "shared"),
    [
        *[
            ("add", 0, 1, 0),
            ("add", (1, 65536), 1, 0),
            ("add", 1, 1025, 0),
            ("add", 1, (1, 1, 65), 0),
        ],
        *[("add", 1, (32, 33), 0), ("bounded", 1, 65, 0), ("reverse", 1, 1, 47 * 1024 + 1)],
    ],
)
def test_a_bad_launch_is_refused_and_harms_nothing(gpu, kernel, grid, block, shared):
    module, cell = load("basics.cu"), upload(np.int32(0))
    assert status(launch(module[kernel], grid, block, cell, 1, shared=shared)) == 1
    module.run("add", 1, 1, cell, 1)
    assert cell.read() == 1


def test_registers_limit_the_block(gpu):
    function = load("basics.cu")["hungry"]
    registers = function_attribute(function, "NUM_REGS")
    most = function_attribute(function, "MAX_THREADS_PER_BLOCK")
    assert 100 <= registers <= 128
    assert most == 512
    assert ok(cu.cuOccupancyMaxPotentialBlockSize(function, 0, 0, 0)) == (132, 512)
    assert ok(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, 128, 0)) == 4
    assert [status(launch(function, 1, n, np.uint64(0), 1)) for n in (most + 1, most)] == [701, 0]


@pytest.mark.parametrize(
    ("arch", "kib"), [("sm_75", 64), ("sm_80", 163), ("sm_89", 99), ("sm_90", 227)]
)
def test_more_shared_memory_must_be_asked_for(arch, kib):
    with simulated_gpu(arch=arch):
        open_context()
        assert (
            f"sm_{attribute('COMPUTE_CAPABILITY_MAJOR')}{attribute('COMPUTE_CAPABILITY_MINOR')}"
            == arch
        )
        assert attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN") == kib * 1024
        module, most = Module(build("basics.cu", arch="sm_75").ptx), (kib - 1) * 1024
        assert status(cu.cuFuncSetAttribute(module["reverse"], MAX_DYNAMIC_SHARED, most + 1)) == 1
        ok(cu.cuFuncSetAttribute(module["reverse"], MAX_DYNAMIC_SHARED, most))
        values = upload(np.arange(4, dtype=np.int32))
        module.run("reverse", 1, 4, values, shared=most)
        assert values.read().tolist() == [3, 2, 1, 0]


@pytest.mark.sim_gpu(devices=2)
def test_a_fault_is_asynchronous_and_sticks_to_its_device(gpu):
    module = load("basics.cu")
    module.start("store", 1, 1, np.uint64(0), 1)
    module.start("bounded", 1, 1)
    ok(cu.cuMemAlloc(4))
    assert [status(cu.cuStreamSynchronize(0)), status(cu.cuMemAlloc(4))] == [700, 700]
    assert len(gpu.launches) == 1
    ok(cu.cuDevicePrimaryCtxRelease(0))
    assert status(cu.cuDevicePrimaryCtxRetain(0)) == 700
    open_context(1)
    ok(cu.cuMemAlloc(4))


@pytest.mark.parametrize(
    ("failure", "expected"),
    [
        ("cuMemAlloc:2", [2, 0, 0, 0]),
        ("cuMemAlloc_v2:out_of_memory:3", [0, 0, 2, 0]),
        ("cuMemAlloc:CUDA_ERROR_UNKNOWN:2+", [0, 999, 999, 999]),
        *((f"cuMemAlloc:{code}:2", [0, code, code, code]) for code in (700, 719)),
    ],
)
def test_injection(gpu, failure, expected):
    ok(cu.cuMemFree(ok(cu.cuMemAlloc(4))))
    gpu.fail(failure)
    assert [status(cu.cuMemAlloc(4)) for _ in expected] == expected
    assert len(gpu.leaks()) == 1 + expected.count(0)


def test_a_failure_is_listed_until_it_fires(gpu):
    ok(cu.cuMemAlloc(4))
    gpu.fail("cuMemAlloc:2:2")
    ok(cu.cuMemAlloc(4))
    assert gpu.unfired() == ["cuMemAlloc:2:2 never fired: cuMemAlloc was called once"]
    assert (status(cu.cuMemAlloc(4)), gpu.unfired()) == (2, [])


def test_exactly_the_sticky_statuses_stick():
    stuck = []
    for code in map(int, list(cu.CUresult)[1:]):
        with simulated_gpu(fail=[f"cuMemGetInfo:{code}"]):
            open_context()
            assert status(cu.cuMemGetInfo()) == code
            stuck += [code] * (status(cu.cuCtxSynchronize()) == code)
    assert stuck == STICKY


def test_an_entry_point_that_is_not_simulated_says_so_and_can_still_be_failed(gpu, capsys):
    assert status(cu.cuIpcCloseMemHandle(0)) == 801
    assert "cuIpcCloseMemHandle: the simulator lacks this entry point" in capsys.readouterr().err
    gpu.fail("cuIpcCloseMemHandle:1")
    assert status(cu.cuIpcCloseMemHandle(0)) == 1


def test_error_text(sim_gpu):
    assert ok(cu.cuGetErrorName(cu.CUresult(721))) == b"CUDA_ERROR_TENSOR_MEMORY_LEAK"
    assert ok(cu.cuGetErrorString(cu.CUresult(2))) == b"out of memory"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fail": ["cuMemAloc:2"]}, "did you mean cuMemAlloc"),
        ({"fail": ["cuInit:OUT_OF_MEMRY"]}, "did you mean OUT_OF_MEMORY"),
        ({"fail": ["cuInit:OOM"]}, "give a number, or a name"),
        ({"fail": ["cudaMalloc:2"]}, "--trace prints"),
        ({"fail": ["cuInit"]}, "OP:STATUS"),
        ({"fail": ["cuInit:0"]}, "from 1 to"),
        ({"fail": ["cuInit:1:0"]}, "counted from 1"),
        ({"arch": "sm_20"}, "one of sm_70"),
        ({"memory": "lots"}, "such as 512M"),
        ({"memory": 0}, "such as 512M"),
        ({"devices": -1}, "from 0 to"),
        ({"checks": ["race"]}, "one of the checks"),
        ({"driver_version": "13"}, "MAJOR.MINOR"),
        ({"timeout": float("nan")}, "positive"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ValueError, match=words), simulated_gpu(**options):
        pass


@pytest.mark.parametrize("size", ["2GB", "2G", "1.5GiB", "512 mb", "4096"])
def test_a_size_means_what_it_does_to_the_runtime(size):
    assert parse_size(size) == sizes.parse_size(size)
