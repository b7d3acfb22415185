"""What only a kernel can see is reported, and harms nothing else."""

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import load
from faultbook_llm.formats.layouts import Dense
from faultbook_llm.ops.attention import attention
from faultbook_llm.ops.experts import Routing
from faultbook_llm.ops.kv_cache import Heads, KvCache, Tokens
from faultbook_llm.ops.library import Library
from faultbook_llm.ops.linear import Output, linear
from faultbook_llm.ops.rotary import rotate_and_store
from support.attention import attend
from support.checkpoints import LLAMA, expected, greedy
from support.matrices import normal, random_matrix

HEADS = Heads(4, 2, 32)


@pytest.fixture
def library(device):
    return Library(device)


@pytest.mark.parametrize("page", [-1, 2, 1 << 30])
@pytest.mark.parametrize("count", [1, 16])
@pytest.mark.parametrize("stores", [False, True])
def test_a_page_out_of_range(library, stores, count, page):
    device, cache = library.device, KvCache(library, [HEADS], 2, 1, 16)
    cache.data.zero(), cache.table.write(np.int32([[page]]))
    positions = device.upload(np.arange(count, dtype=np.int32))
    tokens = Tokens(count, positions, device.buffer(count, np.int32).zero())
    qkv = device.upload(np.ones((count, HEADS.qkv_width), np.float32))
    if stores:
        rotate_and_store(cache.layer(0), tokens, qkv)
    else:
        attention(cache.layer(0), tokens, qkv, device.buffer((count, 128)), 1.0)
    with pytest.raises(errors.InvalidPagedKv.UnknownPage) as caught:
        library.check(library.record.read())
    assert (caught.value.highest, caught.value.pages) == (page, 2)
    assert not cache.data.read().any() and not library.record.read().any()


@pytest.mark.parametrize("expert", [-1, 4])
def test_an_expert_out_of_range(library, expert):
    rng, device = np.random.default_rng(0), library.device
    matrix, _ = random_matrix(rng, library, Dense("BF16"), 16, 64, count=4)
    routing = Routing(library, 4, 2, 1, normalize=True)
    routing.experts.write(np.int32([1, expert]))
    x, out = device.upload(normal(rng, 1, 64)), Output(device.buffer((2, 16)))
    linear(matrix, x, out, 1, routing=routing, spread=True)
    with pytest.raises(errors.InvalidMatrixIndex) as caught:
        library.check(library.record.read())
    assert (caught.value.index, caught.value.matrices) == (expert, 4)


def test_a_step_raises_what_its_kernels_report_and_can_run_again(device):
    prompt, answer, _ = expected(LLAMA)
    with load(LLAMA, device) as model:
        stream, step = model.stream(prompt, greedy(6)), model._engine.step
        step()
        entry = model._engine._runner._decoder.states.caches[0].table.view(0, 1)
        right = entry.read()
        entry.write(np.int32([1 << 20]))
        with pytest.raises(errors.InvalidPagedKv.UnknownPage):
            step(), step()
        entry.write(right)
        assert stream.result().token_ids == answer[:6]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("column", [128, 192], ids=["key", "value"])
def test_an_overflow_in_the_cache_spoils_just_the_tokens_that_see_it(library, column, sign):
    qkv = np.abs(normal(np.random.default_rng(0), 20, HEADS.qkv_width))
    # This dimension hardly turns, so the score keeps its sign.
    qkv[17, column + 15] = sign * 1e5
    (got,) = attend(library, HEADS, [qkv], [(19,), (1,)])
    assert np.isfinite(got).all(1).tolist() == [True] * 17 + [False] * 3


def test_a_query_that_overflows_on_tensor_cores_is_not_hidden(cuda):
    qkv = np.abs(normal(np.random.default_rng(0), 3, HEADS.qkv_width))
    qkv[2, 15] = -1e7
    (got,) = attend(Library(cuda), HEADS, [qkv], [(3,)])
    assert np.isfinite(got).all(1).tolist() == [True, True, cuda.capability < 80]


def test_the_layers_that_are_named_include_the_one_at_fault(cpu, checkpoint):
    folder = checkpoint("nemotron-h").with_nan("backbone.layers.0.mixer.out_proj.weight")
    with load(folder, cpu) as model, pytest.raises(errors.NonFiniteLogits.InLayers) as caught:
        model.generate([1, 2, 3])
    assert (caught.value.first, caught.value.last, caught.value.position) == (0, 1, 2)
