"""Operands that share an allocation in a real run have one each here; see conftest.py."""

from contextlib import nullcontext

import numpy as np
import pytest

from faultbook_errors import DevicePoison
from faultbook_llm import Sampling, load, open_device
from faultbook_llm.kernels.arguments import Gather
from faultbook_llm.models import forward, step
from faultbook_llm.ops.library import Library
from support.allocations import separate_allocations
from support.checkpoints import FIXTURES, LLAMA, expected, greedy


def view_of_a_larger_buffer(library):
    return library.device.buffer(64).zero().view(0, 15)


def scratch_that_was_larger(library):
    library.scratch("rows", 64)
    return library.scratch("rows", 15)


@pytest.mark.parametrize("separate", [False, True])
@pytest.mark.parametrize("too_small", [view_of_a_larger_buffer, scratch_that_was_larger])
def test_an_overrun_shows_only_in_an_allocation_of_its_own(
    simulator, closing, monkeypatch, too_small, separate
):
    gpu, device = simulator(), closing(open_device("cuda"))
    if separate:
        separate_allocations(monkeypatch)
    library, x, rows = Library(device), device.buffer(16).zero(), device.upload(np.int32([0]))
    with pytest.raises(DevicePoison) if separate else nullcontext():
        library.launch(Gather(x=x, rows=rows, out=too_small(library), cols=16), 1)
        device.synchronize()
    assert [fault.kind for fault in gpu.faults] == ["out-of-bounds"] * separate


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["gemma4", "mlx-affine-moe-4bit", "qwen3.5-moe", "nemotron-h", "lfm2"]
)
def test_whole_steps_that_fill_the_workspace(cuda, monkeypatch, name):
    prompt, answer, _ = expected(FIXTURES / name)
    monkeypatch.setitem(forward.STEP_TOKENS, "cuda", 32)
    monkeypatch.setattr(step, "_TOKENS", (1, 2, 32))
    ranked = Sampling(temperature=0, max_tokens=2, logprobs=20, logit_bias={0: -1})
    with load(FIXTURES / name, cuda, max_sequences=32) as model:
        first, _ = model.generate_batch([prompt, list(range(3, 40))], [greedy(2), ranked])
    assert first.token_ids == answer[:2]


def test_graphs_and_steps_queued_ahead_do_not_race(simulator):
    prompt, answer, _ = expected(LLAMA)
    simulator(checks="all")
    with load(LLAMA, "cuda") as model:
        assert model.generate(prompt, greedy(4)).token_ids == answer[:4]
