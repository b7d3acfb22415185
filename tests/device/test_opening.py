import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import open_device
from faultbook_llm.device.cpu import host
from support.devices import examples, scale


@pytest.mark.parametrize(
    "spec", ["", "tpu", "cuda:", "cuda:-1", "cpu:0", "cuda:٣", "cpu\n", 0, None]
)
def test_bad_specs(spec):
    with pytest.raises(errors.InvalidDevice):
        open_device(spec)


@pytest.mark.parametrize("spec", ["cuda", "CUDA:0", "Gpu", "gpu:0", "AUTO"])
def test_spellings_of_the_first_gpu(simulator, spec):
    simulator()
    with open_device(spec) as device:
        assert device.name == "cuda:0"


def test_auto_is_quiet_when_the_driver_sees_no_gpu(simulator, recwarn):
    simulator(fail=["cuInit:100:1+"])
    with open_device() as device:
        assert (device.name, device.reason) == ("cpu", "the NVIDIA driver sees no GPU")
    assert not recwarn
    with pytest.raises(errors.DeviceUnavailable):
        open_device("cuda")


@pytest.mark.parametrize("call", ["cuInit", "cuDriverGetVersion"])
def test_auto_warns_about_an_unusable_gpu(simulator, call):
    simulator(fail=[f"{call}:803:1+"])
    with pytest.warns(RuntimeWarning, match="DRIVER_MISMATCH.*doctor"), open_device() as device:
        assert device.name == "cpu"
    with pytest.raises(errors.CudaError):
        open_device("cuda")


def test_a_status_newer_than_the_bindings(simulator):
    simulator(fail=["cuInit:987"])
    with pytest.raises(errors.CudaError) as caught:
        open_device("cuda")
    assert caught.value.source.status == 987


def doubles(device):
    x = device.upload(np.float32([1, 2]))
    scale(device, x)
    return x.read().tolist() == [2, 4]


def test_ptx_is_loaded_when_the_driver_has_no_use_for_the_cubin(simulator):
    gpu = simulator(refuse_cubins=True)
    with open_device("cuda") as device:
        assert doubles(device)
    assert gpu.calls.count("cuModuleLoadData") == 2


def test_a_gpu_newer_than_nvrtc_gets_ptx(simulator, monkeypatch):
    from faultbook_llm.device.cuda import nvrtc

    gpu = simulator(arch="sm_120")
    monkeypatch.setattr(nvrtc, "capabilities", lambda: (75, 80, 90))
    with open_device("cuda") as device:
        assert doubles(device)
        assert examples(device).usage("scale").registers > 0
    assert gpu.calls.count("cuModuleLoadData") == 1


def test_nvrtc_newer_than_the_driver(simulator):
    from faultbook_llm.device.cuda import nvrtc

    major, minor = nvrtc.version()
    if not minor:
        pytest.skip("no driver of this major version is older than the installed NVRTC")
    gpu = simulator(driver_version=f"{major}.0")
    with open_device("cuda") as device:
        assert doubles(device)
    gpu.fail("cuModuleLoadData:209")
    both = rf"CUDA {major}\.0 .* NVRTC {major}\.{minor}"
    with open_device("cuda") as device, pytest.raises(errors.CompilationFailed, match=both):
        examples(device)


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false", "'unclosed"])
def test_a_compiler_that_does_not_work(monkeypatch, compiler):
    monkeypatch.setenv("CC", compiler)
    with pytest.raises(errors.MissingCompiler):
        open_device("cpu")


@pytest.mark.parametrize(
    ("cgroup", "files", "threads"),
    [
        ("0::/pod/box", {"pod/cpu.max": "250000 100000", "pod/box/cpu.max": "max 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        (
            "3:cpu,cpuacct:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            1,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_default_threads_follow_affinity_cores_and_quota(monkeypatch, cgroup, files, threads):
    system = {f"/sys/fs/cgroup/{name}": text for name, text in files.items()}
    system["/proc/self/cgroup"] = cgroup
    for cpu in range(32):
        siblings = f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
        system[siblings] = f"{cpu // 2 * 2}-{cpu // 2 * 2 + 1}"
    monkeypatch.setattr(host, "_words", lambda path: system.get(str(path), "").split())
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: set(range(16)), raising=False)
    assert host.default_threads() == threads
