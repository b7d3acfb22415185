from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import load, open_device
from support.checkpoints import LLAMA, greedy
from support.devices import examples, scale

POISONING = {214, 220, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}


def stray(device):
    examples(device).kernel("poke").launch(device.buffer(4).zero(), np.int64(1 << 20), grid=1)


def test_the_first_fault_latches_every_handle_and_thread(simulator):
    gpu = simulator()
    with open_device("cuda") as first, open_device("cuda") as second, load(LLAMA, "cuda") as model:
        x = second.upload(np.float32([1]))
        graph = second.capture(lambda: scale(second, x))
        stray(first)
        with pytest.raises(errors.DevicePoison) as caught:
            first.synchronize()
        fault, calls = caught.value.__cause__, len(gpu.calls)
        assert (fault.op, fault.status) == ("cuStreamSynchronize", 700)
        uses = [
            x.read,
            graph.replay,
            first.synchronize,
            second.memory,
            lambda: second.buffer(1),
            lambda: second.compile(""),
            lambda: open_device("cuda"),
            lambda: model.generate([1], greedy()),
        ]
        with ThreadPoolExecutor(2) as pool:
            later = [pool.submit(use).exception() for use in uses]
        assert {(type(e), e.__cause__, e.poisoned) for e in later} == {
            (errors.DevicePoison, fault, True)
        }
        assert first.poisoned and second.poisoned
        x.release()
        graph.close()
    assert len(gpu.calls) == calls


def test_another_gpu_and_the_cpu_go_on(simulator, cpu):
    simulator(devices=2)
    with open_device("cuda:0") as sick, open_device("cuda:1") as well:
        stray(sick)
        with pytest.raises(errors.DevicePoison):
            sick.synchronize()
        assert well.upload(np.float32([7])).read() == cpu.upload(np.float32([7])).read() == 7


def test_a_late_fault_lists_the_launches_since_the_last_synchronization(simulator):
    simulator()
    with open_device("cuda") as device:
        x = device.buffer(64).zero()
        examples(device).kernel("reverse").launch(x, grid=1, block=64, shared=256)
        device.synchronize()
        device.capture(lambda: [scale(device, x), scale(device, x)]).replay()
        stray(device)
        with pytest.raises(errors.DevicePoison, match=r": scale \(2 times\), poke$"):
            x.read()


@pytest.mark.parametrize("in_graph", [False, True])
def test_the_debug_switch_names_the_kernel(simulator, monkeypatch, in_graph):
    simulator()
    monkeypatch.setenv("FAULTBOOK_SYNC_LAUNCHES", "1")
    with open_device("cuda") as device:
        x, poke = device.buffer(4).zero(), examples(device).kernel("poke")

        def work():
            scale(device, x)
            poke.launch(x, np.int64(4), grid=1)
            scale(device, x)

        with pytest.raises(errors.DevicePoison, match=r"synchronization: poke$"):
            device.capture(work).replay() if in_graph else work()


def test_closing_reports_a_fault_that_no_one_has_seen(simulator):
    simulator()
    with pytest.raises(errors.DevicePoison, match="poke"), open_device("cuda") as device:
        stray(device)


@pytest.mark.parametrize("failure", ["cuMemFree:1:1+", "cuMemFree:700", "cuCtxPopCurrent:1:1+"])
def test_cleaning_up_never_hides_the_first_error(simulator, failure):
    gpu = simulator()
    with pytest.raises(KeyError) as caught, open_device("cuda") as device:
        device.buffer(4).zero()
        gpu.fail(failure)
        raise KeyError("first")
    assert "cleaning up also failed" in caught.value.__notes__[0]


def test_closing_goes_on_past_a_failure(simulator):
    gpu = simulator(fail=["cuModuleUnload:1:1+"])
    with pytest.raises(errors.CudaError, match="cuModuleUnload"), open_device("cuda") as device:
        scale(device, device.buffer(4).zero())
    assert not [leak for leak in gpu.leaks() if "module" not in leak]


def test_the_backend_boundary_keeps_poison(simulator):
    simulator(fail=["cuMemAlloc:719"])
    with pytest.raises(errors.BackendFailure) as caught, errors.backend():
        load(LLAMA, "cuda")
    assert caught.value.poisoned
    assert isinstance(caught.value.__cause__, errors.DevicePoison)


@pytest.mark.parametrize(
    ("module", "enum", "check"),
    [("driver", "CUresult", errors.checked), ("nvrtc", "nvrtcResult", errors.checked_nvrtc)],
)
def test_the_status_tables_match_the_bindings(module, enum, check):
    statuses = getattr(pytest.importorskip(f"cuda.bindings.{module}"), enum)
    for status in filter(None, statuses):
        with pytest.raises((errors.DriverError, errors.NvrtcError)) as caught:
            check("op", status)
        assert errors.status_name(caught.value) == status.name
        assert caught.value.poisoned == (module == "driver" and status in POISONING)
