import threading

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import open_device
from faultbook_llm.device.cuda.signatures import read_signatures
from support.devices import examples, scale

VALUES = np.arange(100, dtype=np.float32)


def test_a_users_own_kernel(device):
    x = device.upload(VALUES)
    scale(device, x, 3.0)
    assert np.array_equal(x.read(), 3 * VALUES)


def test_a_rejected_source_gives_the_log_and_the_callers_line(device):
    with pytest.raises(errors.CompilationFailed) as caught:
        device.compile("int f(void) { return undeclared_thing; }", "mine")
    assert "undeclared_thing" in caught.value.message
    assert __file__ in str(caught.value.location)


def test_a_missing_entry_point_suggests_near_names(device):
    with pytest.raises(errors.LoadFunction) as caught:
        examples(device).kernel("scael")
    assert caught.value.name == "scael"
    assert "did you mean scale?" in caught.value.__notes__
    test_a_users_own_kernel(device)


def test_a_name_is_not_suggested_for_itself(simulator):
    simulator(fail=["cuModuleGetFunction:500:1+"])
    with open_device("cuda") as device, pytest.raises(errors.LoadFunction) as caught:
        examples(device).kernel("scale")
    assert not hasattr(caught.value, "__notes__")


def test_a_mangled_name_is_explained(cuda):
    with pytest.raises(errors.LoadFunction) as caught:
        examples(cuda).kernel("mangled")
    assert 'extern "C"' in caught.value.__notes__[-1]


def test_arguments_are_checked_against_the_kernel(device):
    x, kernel = device.upload(VALUES), examples(device).kernel("scale")
    for arguments in [(x,), (x, 2.0, 100, 1), (x, 2.0, np.int64(100)), (VALUES, 2.0, 100)]:
        with pytest.raises(errors.ExecutionFailed, match="scale"):
            kernel.launch(*arguments, grid=1)
    with pytest.raises(errors.IntegerConversion):
        kernel.launch(x, 2.0, 1 << 31, grid=1)
    with pytest.raises(errors.FloatConversion):
        kernel.launch(x, 1e39, 1, grid=1)
    assert np.array_equal(x.read(), VALUES)


def test_an_integer_is_not_passed_off_as_a_float(cuda):
    with pytest.raises(errors.ExecutionFailed, match="argument 2"):
        scale(cuda, cuda.upload(VALUES), 2)


STRUCT = "typedef struct { float* x; struct { int count; float factor; } by; long long at; } Args;"
BODY = "{ if (args->by.count > 0) args->x[args->at + 1] *= args->by.factor; }"
WITH_STRUCT = {
    "cpu": f'#include "kernel.h"\n{STRUCT}\nKERNEL(scale, Args) {BODY}',
    "cuda": f"{STRUCT}\n__device__ void work(const Args* args) {BODY}\n"
    'extern "C" __global__ void scale(Args args) { work(&args); }',
}


def test_the_numbers_in_a_struct_are_checked_against_its_members(device):
    x, kernel = device.upload(VALUES), device.compile(WITH_STRUCT[device.kind]).kernel("scale")
    wrong = [((1, 2), np.int64(4), 12), ((1.0, 2.0), np.int64(4), 8), ((1, 2.0), -1, 16)]
    for by, at, offset in wrong:
        with pytest.raises(errors.ExecutionFailed.MemberType) as caught:
            kernel.launch((x, by, at), grid=1)
        assert caught.value.offset == offset
    kernel.launch((x, (1, 2.0), np.int64(4)), grid=1)
    # A NumPy scalar is taken at its word.
    kernel.launch((x, (1, np.float32(3).view(np.int32)), np.int64(5)), grid=1)
    assert x.read()[4:8].tolist() == [4, 10, 18, 7]


def test_a_kernel_starts_early_only_if_its_own_body_waits():
    wait = "{\n\tgriddepcontrol.wait;\n}\n"
    ptx = f"\n.visible .entry a()\n{{\n}}\n.func f()\n{wait}.visible .entry b()\n{wait}"
    found = {name: signature.starts_early for name, signature in read_signatures(ptx).items()}
    assert found == {"a": False, "b": True}


def test_another_devices_buffer_is_refused(cuda, cpu):
    with pytest.raises(errors.ExecutionFailed, match="another device"):
        scale(cuda, cpu.upload(VALUES))


@pytest.mark.parametrize(
    ("name", "shape", "complaint"),
    [
        ("hoard", {"grid": 0}, "whole numbers"),
        ("hoard", {"grid": 1.5}, "whole numbers"),
        ("hoard", {"grid": (1, 1, 1, 1)}, "three dimensions"),
        ("hoard", {"grid": (1, 65536)}, "grid"),
        ("hoard", {"grid": 1, "block": (1, 1, 65)}, "block"),
        ("hoard", {"grid": 1, "block": (64, 32)}, "2048 threads"),
        ("hoard", {"grid": 1, "block": 1024}, "registers"),
        ("reverse", {"grid": 1, "block": 65}, "launch bounds"),
        ("reverse", {"grid": 1, "block": 64, "shared": 1 << 20}, "shared memory"),
        ("reverse", {"grid": 1, "block": 64, "shared": -1}, "shared memory"),
    ],
)
def test_launch_limits(cuda, name, shape, complaint):
    x = cuda.upload(VALUES)
    with pytest.raises(errors.LaunchConfigError, match=complaint) as caught:
        examples(cuda).kernel(name).launch(x, **shape)
    assert __file__ in str(caught.value.location)
    assert np.array_equal(x.read(), VALUES)


def test_large_shared_memory_is_requested_when_needed(cuda):
    x = cuda.upload(VALUES[:64])
    examples(cuda).kernel("reverse").launch(x, grid=1, block=64, shared=60_000)
    assert np.array_equal(x.read(), VALUES[63::-1])


def test_the_registry_holds_the_compilers_report(cuda):
    module = examples(cuda)
    assert module.usage("reverse").shared_bytes == 64
    assert module.usage("hoard").registers > 100 > module.usage("scale").registers
    assert module.usage("hoard", 75).registers > 100


def test_toolkit_headers_can_be_included(cuda):
    source = "#include <cuda_fp16.h>\n" + 'extern "C" __global__ void one(half* x) { *x = 1; }'
    x = cuda.buffer(1, np.float16).allocate()
    cuda.compile(source).kernel("one").launch(x, grid=1)
    assert x.read() == 1


def test_a_graph_runs_only_when_replayed(device):
    x = device.upload(VALUES)
    graph = device.capture(lambda: [scale(device, x), scale(device, x, 5.0)])
    assert np.array_equal(x.read(), VALUES)
    graph.replay()
    graph.replay()
    assert np.array_equal(x.read(), 100 * VALUES)
    x.release()
    with pytest.raises(errors.NotAllocated):
        graph.replay()
    graph.close()
    with pytest.raises(errors.InvalidState):
        graph.replay()


def test_a_failed_capture_leaves_the_device_usable(device):
    x = device.upload(VALUES)
    with pytest.raises(errors.InvalidState, match="graph"):
        device.capture(x.read)
    device.capture(lambda: None).replay()
    test_a_users_own_kernel(device)


def test_threads_share_a_device(device):
    results = {}

    def work(factor):
        x = device.upload(VALUES)
        for _ in range(5):
            scale(device, x, factor)
        results[factor] = x.read()

    threads = [threading.Thread(target=work, args=(float(n),)) for n in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(np.array_equal(results[n], VALUES * n**5) for n in range(1, 5))


def test_two_gpus_keep_their_own_contexts(simulator):
    gpu = simulator(devices=2)
    from cuda.bindings import driver

    with open_device("cuda:0") as first, open_device("GPU:1") as second:
        x, y = first.upload(VALUES), second.upload(VALUES)
        scale(first, x, 2.0)
        scale(second, y, 3.0)
        assert np.array_equal(x.read() + y.read(), 5 * VALUES)
        assert int(driver.cuCtxGetCurrent()[1]) == 0
    assert (gpu.leaks(), gpu.faults) == ([], [])


@pytest.mark.parametrize("threads", [1, 2, 7, 32])
def test_the_pool_runs_each_task_once_and_launches_in_order(threads):
    with open_device("cpu", threads=threads) as device:
        x, mix = device.buffer(257, np.uint32).zero(), examples(device).kernel("mix")
        sizes = [257, 1, 2, 100, 1, 1, 256] * 4
        graph = device.capture(lambda: [mix.launch(x, size, grid=size) for size in sizes])
        wanted = np.zeros(257, np.uint32)
        for _ in range(200):
            graph.replay()
            for size in sizes:
                wanted[:size] = 3 * wanted[:size] + size
        assert np.array_equal(x.read(), wanted)
