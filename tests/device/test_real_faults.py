"""Faults that are not injected. Each has a process of its own, so they run on a real GPU too."""

import json
from pathlib import Path

import pytest

from faultbook_llm import load
from faultbook_llm.device.backend import Source
from support.checkpoints import LLAMA, expected, greedy
from support.devices import KERNELS, ROOT, fresh_simulator, python

POISONS = {
    "illegal_address": 700,
    "device_assert": 710,
    "illegal_instruction": 715,
    "misaligned_address": 716,
}


@pytest.fixture(autouse=True)
def skip_what_only_the_simulator_sees(request):
    if "illegal_instruction" in request.node.name and request.config.getoption("--gpu"):
        pytest.skip("the compiler drops a __syncwarp that orders nothing, so no GPU sees its mask")


@pytest.mark.parametrize(
    ("kernel", "opcode"), [("poke", "STG"), ("poke_bytes", "STG"), ("insist", "CALL.ABS")]
)
def test_the_compiler_keeps_the_instruction_that_faults(monkeypatch, kernel, opcode):
    """The simulator runs the PTX, and a GPU what the compiler has left of it."""
    nvrtc = pytest.importorskip("faultbook_llm.device.cuda.nvrtc")
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    # Older versions of cuda-pathfinder, which the runtime allows, cannot find the disassembler.
    sass = pytest.importorskip("sass", exc_type=ImportError)

    source = Source.of("examples.cu", (KERNELS / "examples.cu").read_text(), {}, {})
    assert opcode in sass.disassemble(nvrtc.build(source, "sm_90").cubin, kernel)


@pytest.fixture
def cause(request):
    def run(fault, device="cuda"):
        simulate = None
        if device == "cuda" and not request.config.getoption("--gpu"):
            pytest.importorskip("cuda.bindings")
            simulate = []
        done = python(Path(__file__).with_name("faults.py"), fault, device, simulate=simulate)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("[")]

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "error", "lasting"),
    [
        *((fault, ["DevicePoison", status], True) for fault, status in POISONS.items()),
        ("missing_entry_point", ["LoadFunction", 500], False),
        ("out_of_memory", ["OutOfMemory", 2], False),
    ],
)
def test_cuda_faults(cause, fault, error, lasting):
    assert cause(fault) == [[error, error if lasting else None]]


@pytest.mark.slow
@pytest.mark.parametrize("fault", POISONS)
def test_a_supervised_cuda_model_recovers(request, closing, monkeypatch, tmp_path, fault):
    order = tmp_path / "order"
    hook = f"import faults, pathlib; faults.fault_on_order(pathlib.Path({str(order)!r}))"
    (tmp_path / "sitecustomize.py").write_text(hook)
    # The worker inherits the path, and runs the hook as it starts.
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.syspath_prepend(tmp_path)
    if not request.config.getoption("--gpu"):
        closing(fresh_simulator(children=True))
    prompt, answer, _ = expected(LLAMA)
    with load(LLAMA, "cuda", supervised=True) as model:
        order.write_text(fault)
        assert model.generate(prompt, greedy(3)).token_ids == answer[:3]
    assert json.loads((tmp_path / fault).read_text()) == ["DevicePoison", POISONS[fault]]


@pytest.mark.parametrize("kind", ["cpu", "cuda"])
def test_a_forked_child_is_refused_and_the_parent_goes_on(cause, kind):
    forked = ["ForkedProcess", None]
    # The child may open a CPU of its own, but the driver does not survive a fork.
    assert cause("fork", kind) == [[forked, forked if kind == "cuda" else None], [None, None]]
