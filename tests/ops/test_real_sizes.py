"""The kernels at the shapes of an 8B Llama, against float64. Without --real-sizes they shrink."""

from typing import NamedTuple

import numpy as np
import pytest

from faultbook_llm.formats.layouts import Affine, Dense
from faultbook_llm.ops import sampling
from faultbook_llm.ops.kv_cache import Heads
from faultbook_llm.ops.library import Library
from faultbook_llm.ops.linear import Output, linear
from faultbook_llm.ops.matrix import Matrix
from support.attention import attend, reference
from support.matrices import (
    assert_close,
    normal,
    operand,
    random_rows,
    rounded_weights,
    tensor_core_tolerance,
)


class Sizes(NamedTuple):
    heads: Heads
    inner: int
    vocab: int
    tokens: tuple[int, ...]
    depth: int


@pytest.fixture
def sizes(request):
    if request.config.getoption("--real-sizes"):
        return Sizes(Heads(32, 8, 128), 14336, 128256, (1, 4, 16, 32, 512), 4096)
    return Sizes(Heads(4, 2, 32), 256, 600, (1, 33), 40)


@pytest.mark.parametrize("layout", [Dense("BF16"), Affine(4, 64)], ids=str)
@pytest.mark.parametrize("role", ["qkv", "output", "gate_up", "down", "head"])
def test_products(cuda, sizes, role, layout):
    hidden, rng = sizes.heads.queries * sizes.heads.size, np.random.default_rng(0)
    rows = {"qkv": sizes.heads.qkv_width, "gate_up": 2 * sizes.inner, "head": sizes.vocab}
    rows, cols = rows.get(role, hidden), sizes.inner if role == "down" else hidden
    matrix = Matrix(Library(cuda), layout, rows, cols, gated=role == "gate_up")
    # Drawing every row would take minutes. With a prime period, a row from the wrong tile shows.
    period = 251 if rows > 251 else 61
    host, w = random_rows(rng, layout, period, cols)
    source = np.empty(rows, int)
    for first in [*range(0, rows - period, period), rows - period]:
        matrix.fill(host, first)
        source[first : first + period] = np.arange(period)
    for tokens in sizes.tokens[: -1 if role == "head" else None]:
        x, out = normal(rng, tokens, cols), cuda.buffer((tokens, matrix.outputs))
        linear(matrix, cuda.upload(x), Output(out), tokens)
        if cuda.capability >= 80:
            wanted = (operand(x, layout) @ rounded_weights(w, layout, tokens).T)[:, source]
        else:
            wanted = (x @ w.T)[:, source]
        if matrix.gated:
            gate, up = np.split(wanted, 2, axis=1)
            wanted = gate / (1 + np.exp(-gate)) * up
        assert_close(out.read(), wanted, tensor_core_tolerance(cuda, layout, cols))


@pytest.mark.parametrize("batch", [1, 4, 32])
def test_attention_in_prefill_and_decode(cuda, sizes, batch):
    """The first sequence is the longest, and the others differ in length."""
    rng, heads = np.random.default_rng(0), sizes.heads
    lengths = [sizes.depth, *(sizes.depth // 16 + 1 + s % 8 for s in range(1, batch))]
    sequences = [normal(rng, length, heads.qkv_width) for length in lengths]
    steps = [[length - 2 for length in lengths], [1] * batch, [1] * batch]
    results = attend(Library(cuda), heads, sequences, steps, context=2 * sizes.depth + 16)
    for got, qkv in zip(results, sequences, strict=True):
        some = np.unique([*range(0, len(qkv), 61), len(qkv) - 2, len(qkv) - 1])
        assert_close(got[some], reference(qkv, heads, queries=some), 2e-3)


def test_greedy_sampling(cuda, sizes):
    logits, tokens = normal(np.random.default_rng(0), 4, sizes.vocab), cuda.buffer(4, np.int32)
    policies = np.frombuffer(4 * sampling.POLICY.pack(0, 1, 0, 0, 1), np.int32)
    sampling.sample(Library(cuda), cuda.upload(logits), cuda.upload(policies), tokens, 4)
    assert np.array_equal(tokens.read(), logits.argmax(1))
