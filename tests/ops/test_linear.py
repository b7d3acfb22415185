import math

import numpy as np
import pytest

from faultbook_llm import open_device
from faultbook_llm.formats.layouts import Affine, Dense, Fp4, Fp8, Iq4, MxFp4
from faultbook_llm.kernels import tiles, variants
from faultbook_llm.kernels.arguments import Activation, Epilogue
from faultbook_llm.ops.experts import Routing, Sigmoid
from faultbook_llm.ops.library import Library
from faultbook_llm.ops.linear import Output, linear
from faultbook_llm.ops.linear import operand as operand_for
from faultbook_llm.ops.rows import Norm, rms_norm
from support.matrices import (
    activations,
    assert_close,
    normal,
    operand,
    product,
    random_matrix,
    random_rows,
    rms_normalized,
    rounded_weights,
    tensor_core_tolerance,
)

BF16, FOUR_BIT = Dense("BF16"), Affine(4, 64)
slow, sweep = pytest.mark.slow, pytest.mark.sweep
# Of float32 sums. Where a kernel rounds its operands, the reference rounds them alike.
TOLERANCE = 2e-6

# Column counts that are no multiple of any tile, beyond what the layout itself demands.
LAYOUTS = [
    (BF16, 328),
    (BF16, 77),
    (FOUR_BIT, 1088),
    (FOUR_BIT.reordered(np.random.default_rng(0).permutation(192)), 192),
    *(
        pytest.param(*case, marks=slow)
        for case in [
            (Dense("F16"), 40),
            (Dense("F16"), 13),
            (Dense("F32"), 136),
            (Dense("F32"), 1),
            (Fp4(), 176),
            (Fp4(), 48),
            (MxFp4(), 160),
            (Iq4(), 160),
            (Fp8(), 141),
            (Fp8(128), 256),
            (Affine(2, 16, dtype="F16"), 272),
            (Affine(3, 64), 192),
            (Affine(4, 32, dtype="F16", symmetric=True), 160),
            (Affine(5, 64), 192),
            (Affine(6, 16, dtype="F16", symmetric=True), 176),
            (Affine(8, 32), 96),
        ]
    ),
    *(
        pytest.param(*case, marks=sweep)
        for case in [
            (Fp8(16), 48),
            (Fp8(32), 160),
            (Affine(3, 16, dtype="F16", symmetric=True), 272),
            (Affine(4, 16), 144),
            (Affine(4, 128, symmetric=True), 256),
            (Affine(5, 16, dtype="F32"), 272),
            (Affine(5, 32, symmetric=True), 288),
            (Affine(8, 32, dtype="F16", symmetric=True), 160),
            (Affine(8, 128, dtype="F32", symmetric=True), 256),
            (Affine(2, 32, dtype="F16"), 96),
            (Affine(2, 128), 384),
            (Affine(3, 32, dtype="F32"), 160),
            (Affine(4, 128, dtype="F16"), 128),
            (Affine(6, 32, dtype="F16"), 32),
            (Affine(8, 128, dtype="F32"), 384),
        ]
    ),
]
ACTIVATIONS = {
    Activation.SQUARED_RELU: lambda x: np.maximum(x, 0) ** 2,
    Activation.SILU: lambda x: x / (1 + np.exp(-x)),
    Activation.GELU: lambda x: 0.5 * x * (1 + np.vectorize(math.erf)(x / 2**0.5)),
    Activation.GELU_TANH: lambda x: (
        0.5 * x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
    ),
    Activation.CLAMPED_SILU: lambda x: np.minimum(x, 7) / (1 + np.exp(-1.702 * np.minimum(x, 7))),
}


def gated(activation, gate, up):
    clamped = activation == Activation.CLAMPED_SILU
    return ACTIVATIONS[activation](gate) * (up.clip(-7, 7) + 1 if clamped else up)


@pytest.fixture(params=["cpu", *(pytest.param(x, marks=slow) for x in ("portable", "plain_cuda"))])
def library(request):
    """Tensor cores have tests of their own."""
    return Library(request.getfixturevalue(request.param))


@pytest.mark.parametrize(("layout", "cols"), LAYOUTS, ids=str)
def test_product_and_embedding(library, rng, layout, cols, request):
    matrix, (w,) = random_matrix(rng, library, layout, 147, cols)
    # sm_75's tile for many tokens decodes as that for one does, and is slow to simulate.
    usual = not (library.cuda and layout.packed) or layout in (FOUR_BIT, Fp4())
    for tokens in (1, 2, 3, 5, 37) if usual or request.config.getoption("--whole-sweep") else [1]:
        x = normal(rng, tokens, cols)
        assert_close(product(matrix, x), activations(matrix, x) @ w.T, TOLERANCE)
    ids, out = np.int32([146, 0, 17, 17, 8]), library.device.buffer((5, cols))
    matrix.embed(library.device.upload(ids), out, 5, 1.5)
    assert_close(out.read(), 1.5 * w[ids], 2e-7)


@pytest.mark.parametrize(("layout", "cols"), LAYOUTS, ids=str)
def test_a_layout_decodes_to_the_values_that_its_rows_were_made_from(rng, layout, cols):
    host, exact = random_rows(rng, layout, 5, cols)
    assert np.array_equal(layout.decode(host), exact)


@pytest.mark.parametrize("kind", ["cpu", pytest.param("portable", marks=slow)])
@pytest.mark.parametrize(
    "layout", [Affine(8, 64), Affine(8, 32, dtype="F16", symmetric=True)], ids=str
)
def test_large_activations_cost_their_neighbours_no_precision(request, rng, kind, layout):
    matrix, (w,) = random_matrix(rng, Library(request.getfixturevalue(kind)), layout, 147, 1280)
    x = normal(rng, 11, 1280)
    # The last row has nearly as many outliers as a row can have.
    x[:-1, rng.integers(1280, size=5)] *= 300
    x[-1] = np.where(np.arange(1280) % 25 < 3, 1e4, x[-1])
    got = product(matrix, x)
    assert_close(got, activations(matrix, x) @ w.T, TOLERANCE)
    assert np.abs(got - x @ w.T).max() < 0.1
    for row in (0, 10):
        assert np.array_equal(product(matrix, x[row:][:1])[0], got[row])


@pytest.mark.parametrize("layout", [BF16, FOUR_BIT], ids=str)
def test_rows_longer_than_a_staged_tile(library, rng, layout):
    matrix, (w,) = random_matrix(rng, library, layout, 5, 8192 + 192)
    x, weight = normal(rng, 1, 8384), normal(rng, 8384)
    got = product(matrix, x, norm=Norm(library.device.upload(weight), 1e-5))
    assert_close(got, activations(matrix, rms_normalized(x, weight, 1e-5)) @ w.T, 4 * TOLERANCE)


def test_a_norm_meets_its_own_columns_when_they_are_reordered(library, rng):
    matrix, (w,) = random_matrix(rng, library, FOUR_BIT.reordered(rng.permutation(64)), 20, 64)
    x, weight = normal(rng, 3, 64), normal(rng, 64)
    got = product(matrix, x, norm=Norm(library.device.upload(weight), 1e-5))
    assert_close(got, activations(matrix, rms_normalized(x, weight, 1e-5)) @ w.T, TOLERANCE)


@pytest.mark.parametrize("activation", Activation)
@pytest.mark.parametrize("layout", [BF16, Fp4()], ids=str)
def test_norm_bias_and_gate(library, rng, layout, activation):
    matrix, (w,) = random_matrix(rng, library, layout, 2 * 75, 96, gated=True)
    weight, bias = 3 * normal(rng, 96), normal(rng, 150)
    matrix.bias, norm = library.device.upload(bias), Norm(library.device.upload(weight), 0.5)
    for tokens in (1, 35):
        x = normal(rng, tokens, 96)
        gate, up = np.split(
            activations(matrix, rms_normalized(x, weight, 0.5)) @ w.T + bias, 2, axis=1
        )
        got = product(matrix, x, norm=norm, activation=activation)
        assert_close(got, gated(activation, gate, up), TOLERANCE)


@pytest.mark.parametrize("tokens", [1, 9])
@pytest.mark.parametrize("fused", [False, True])
def test_experts_with_biases_and_a_clamped_gate(library, rng, fused, tokens):
    device, clamped = library.device, Activation.CLAMPED_SILU
    x, scores, halves = 5 * normal(rng, tokens, 64), normal(rng, tokens, 4), []
    routing, chosen = Routing(library, 4, 2, tokens, normalize=True), np.argsort(-scores)[:, :2]
    routing.choose(device.upload(scores), tokens)
    out = device.buffer((tokens, 2, 21))
    for epilogue in [Epilogue.STORE] if fused else [Epilogue.STORE, Epilogue.GATE]:
        matrix, w = random_matrix(rng, library, Dense("F32"), 21 * (1 + fused), 64, 4, fused)
        bias = 3 * normal(rng, 4, matrix.rows)
        matrix.bias, target = device.upload(bias), Output(out, epilogue, clamped)
        linear(matrix, device.upload(x), target, tokens, routing=routing, spread=True)
        halves.append(np.einsum("tkoi,ti->tko", w[chosen], x) + bias[chosen])
    assert_close(out.read(), gated(clamped, *np.split(np.concatenate(halves, 2), 2, 2)), 2e-6)


@pytest.mark.parametrize("tokens", [1, 9])
@pytest.mark.parametrize("epilogue", Epilogue)
def test_epilogues_touch_only_their_own_columns(library, rng, epilogue, tokens):
    matrix, (w,) = random_matrix(rng, library, BF16, 21, 64)
    x, before = normal(rng, tokens, 64), normal(rng, tokens, 30)
    out = library.device.upload(before)
    target = Output(out.view(4, out.size - 4), epilogue, multiplier=0.25, stride=30)
    linear(matrix, library.device.upload(x), target, tokens)
    wanted, y = before.astype(np.float64), 0.25 * activations(matrix, x) @ w.T
    old = wanted[:, 4:25]
    silu = ACTIVATIONS[Activation.SILU]
    wanted[:, 4:25] = [y, old + y, silu(old) * y, silu(y)][epilogue]
    assert_close(out.read(), wanted, 2e-6)


@pytest.mark.parametrize("tokens", [1, 3, 71])
@pytest.mark.parametrize(
    "layout",
    [BF16, FOUR_BIT, Fp4(), *(pytest.param(other, marks=slow) for other in (MxFp4(), Fp8()))],
    ids=str,
)
def test_routed_experts(library, rng, layout, tokens):
    device, count, top_k = library.device, 5, 3
    first, w1 = random_matrix(rng, library, layout, 128, 192, count, gated=True)
    second, w2 = random_matrix(rng, library, layout, 37, 64, count)
    x, scores, base = normal(rng, tokens, 192), normal(rng, tokens, count), normal(rng, tokens, 37)
    scores[:, 3] = -50  # an expert that no token picks
    routing = Routing(library, count, top_k, tokens, normalize=True)
    routing.choose(device.upload(scores), tokens)
    inner = product(first, x, tokens * top_k, routing=routing, spread=True)
    y, out = device.buffer((tokens * top_k, 37)), device.upload(base)
    linear(second, device.upload(inner), Output(y), tokens, routing=routing)
    routing.combine(y, out, tokens, 0.5)

    chosen = np.argsort(-scores)[:, :top_k]
    weights = np.exp(np.take_along_axis(scores.astype(np.float64), chosen, 1))
    gate, up = np.split(np.einsum("tkoi,ti->tko", w1[chosen], activations(first, x)), 2, axis=2)
    inner = inner.reshape(gate.shape)
    assert_close(inner, gated(Activation.SILU, gate, up), TOLERANCE)
    each = np.einsum("tkoi,tki->tko", w2[chosen], activations(second, inner))
    mixed = np.einsum("tko,tk->to", each, weights / weights.sum(1, keepdims=True))
    assert_close(out.read(), base + 0.5 * mixed, TOLERANCE)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(("count", "top_k"), [(1, 1), (7, 7), (70, 35), (1024, 3)])
def test_the_router(library, rng, count, top_k, normalize):
    scores = normal(rng, 3, count).round(1)  # with ties, which go to the lower index
    routing = Routing(library, count, top_k, 3, normalize=normalize)
    routing.choose(library.device.upload(scores), 3)
    chosen = np.argsort(-scores, kind="stable")[:, :top_k]
    every = np.exp(scores.astype(np.float64))
    weights = np.take_along_axis(every, chosen, 1)
    weights /= (weights if normalize else every).sum(1, keepdims=True)
    assert np.array_equal(routing.experts.read(), chosen.ravel())
    assert_close(routing.weights.read(), weights.ravel(), 2e-6)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(
    ("count", "top_k", "groups", "top_groups"), [(5, 2, 1, 1), (70, 14, 5, 1), (256, 8, 32, 5)]
)
def test_the_sigmoid_router(library, rng, count, top_k, groups, top_groups, normalize):
    scores, corrections, upload = normal(rng, 3, count), normal(rng, count), library.device.upload
    routing = Routing(library, count, top_k, 3, normalize=normalize)
    routing.choose(upload(scores), 3, None, (Sigmoid(groups, top_groups, 2.5), upload(corrections)))
    every = 1 / (1 + np.exp(-scores.astype(np.float64)))
    ranks = (every + corrections).reshape(3, groups, -1)
    closed = np.argsort(-np.sort(ranks)[..., -2:].sum(2))[:, top_groups:]
    np.put_along_axis(ranks, closed[..., None], -np.inf, 1)
    chosen = np.argsort(-ranks.reshape(3, count))[:, :top_k]
    weights = np.take_along_axis(every, chosen, 1)
    weights *= 2.5 / (weights.sum(1, keepdims=True) if normalize else 1)
    assert np.array_equal(routing.experts.read(), chosen.ravel())
    assert_close(routing.weights.read(), weights.ravel(), 2e-6)


@pytest.mark.parametrize("damaged", [0, 1], ids=["score", "correction"])
def test_a_sigmoid_router_hides_no_nan(library, damaged):
    inputs = np.float32([[4, 3, 2, 1], [0, 0, 0, 0]])
    inputs[damaged, 3] = np.nan
    scores, corrections = map(library.device.upload, inputs)
    routing = Routing(library, 4, 2, 1, normalize=False)
    routing.choose(scores, 1, None, (Sigmoid(2, 1), corrections))
    assert routing.experts.read().tolist() == [0, 1]
    assert np.isnan(routing.weights.read()).all()


def test_a_nan_score_picks_real_experts_and_is_not_hidden(library):
    scores = np.float32([[np.nan] * 4, [3, 2, 1, np.nan]])
    routing = Routing(library, 4, 2, 2, normalize=True)
    routing.choose(library.device.upload(scores), 2)
    assert routing.experts.read().tolist() == [0, 1, 0, 1]
    assert np.isnan(routing.weights.read()).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
@pytest.mark.parametrize("layout", [BF16, FOUR_BIT], ids=str)
def test_a_broken_row_spoils_itself_alone(library, rng, layout, bad):
    matrix, _ = random_matrix(rng, library, layout, 16, 64)
    x = normal(rng, 6, 64)
    x[2, 40] = bad
    got = product(matrix, x, norm=Norm(library.device.upload(normal(rng, 64)), 1e-5))
    assert np.isfinite(got).sum(1).tolist() == [16, 16, 0, 16, 16, 16]


@pytest.mark.parametrize("layout", [BF16, FOUR_BIT], ids=str)
def test_the_cpu_sums_in_one_order(layout):
    x, results = normal(np.random.default_rng(1), 29, 320), []
    for threads, chunk in [(1, 29), (2, 1), (5, 7), (3, 2)]:
        with open_device("cpu", threads=threads) as device:
            matrix, _ = random_matrix(np.random.default_rng(0), Library(device), layout, 147, 320)
            parts = [product(matrix, x[at : at + chunk]) for at in range(0, 29, chunk)]
            results.append(np.concatenate(parts).tobytes())
    assert len(set(results)) == 1


@pytest.mark.parametrize("tokens", [1, 3, 9])
def test_a_norm_of_the_product_is_added_to_the_residual(library, rng, tokens):
    device, (matrix, (w,)) = library.device, random_matrix(rng, library, BF16, 147, 64)
    x, before, weight = normal(rng, tokens, 64), normal(rng, tokens, 147), normal(rng, 147)
    residual = device.upload(before)
    y, norm = device.buffer((tokens, 147)), Norm(device.upload(weight), 0.1)
    for _ in range(2):
        linear(matrix, device.upload(x), Output(y), tokens)
        rms_norm(library, norm, y, residual, tokens, accumulate=True)
    wanted = before + 2 * rms_normalized(activations(matrix, x) @ w.T, weight, 0.1)
    assert_close(residual.read(), wanted, 2e-6)


@pytest.fixture
def tensor_cores(cuda):
    if cuda.capability < 80:
        pytest.skip("needs sm_80 or later")
    return Library(cuda)


@pytest.mark.parametrize(("layout", "cols"), LAYOUTS, ids=str)
def test_tensor_core_product(tensor_cores, rng, layout, cols):
    matrix, (w,) = random_matrix(rng, tensor_cores, layout, 147, cols)
    rounds = layout != Dense("F32")
    for tokens in (1, 5, 13, 31, 33, 83):
        x = normal(rng, tokens, cols)
        wanted = (operand(x, layout) if rounds else x) @ rounded_weights(w, layout, tokens).T
        tolerance = tensor_core_tolerance(tensor_cores.device, layout, cols)
        assert_close(product(matrix, x), wanted, tolerance)


@pytest.mark.parametrize("layout", [BF16, FOUR_BIT, pytest.param(Fp4(), marks=sweep)], ids=str)
@pytest.mark.parametrize(
    ("capability", "shared_memory"), [(90, 227 << 10), pytest.param(89, 99 << 10, marks=slow)]
)
def test_each_tensor_core_tile_over_many_steps(
    cuda, tensor_cores, rng, monkeypatch, layout, capability, shared_memory
):
    """Each team goes round its ring, alone and with the columns split among three blocks."""
    capability = capability if cuda.capability == 90 else cuda.capability
    gpu = tiles.Gpu(capability, cuda.parallelism, min(shared_memory, cuda.shared_memory))
    for tile in tiles.tiles(gpu, layout):
        cols = variants.step_cols(layout, True) * (tile.parts * (tile.stages + 1) + 1)
        matrix, (w,) = random_matrix(rng, tensor_cores, layout, 40, cols)
        x = normal(rng, tile.tokens // 2 + 1, cols)
        wanted = operand(x, layout) @ rounded_weights(w, layout, tile.tokens).T
        for cut in tiles.Cut(tile), tiles.Cut(tile, 3):
            monkeypatch.setattr(tiles, "cut", lambda *_, cut=cut: cut)
            assert_close(product(matrix, x), wanted, tensor_core_tolerance(cuda, layout, cols))


@pytest.mark.parametrize("tokens", [1, 11, 40])
@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("layout", [BF16, Dense("F32")], ids=str)
def test_a_product_leaves_the_next_one_its_operand(tensor_cores, rng, layout, gated, tokens):
    """A kernel of its own makes the same, but for the order in which it adds the squares."""
    device, x = tensor_cores.device, normal(rng, tokens, 64)
    first, _ = random_matrix(rng, tensor_cores, BF16, 154 if gated else 77, 64, gated=gated)
    second, _ = random_matrix(rng, tensor_cores, layout, 20, 77)
    norm = None if gated else Norm(device.upload(normal(rng, 77)), 0.1)
    between, ready = device.buffer((tokens, 77)), operand_for(second, tokens, norm)
    linear(first, device.upload(x), Output(between, next=ready), tokens)
    rows = between.read()
    got = product(second, np.full_like(rows, np.nan), norm=norm, ready=ready)
    assert_close(got, product(second, rows, norm=norm), 2**-22 * bool(norm))


@pytest.mark.parametrize("tokens", [1, 7, 20, 150])
@pytest.mark.parametrize("layout", [BF16, FOUR_BIT], ids=str)
def test_tensor_core_experts_with_norm_and_gate(tensor_cores, rng, layout, tokens):
    device, (matrix, w) = (
        tensor_cores.device,
        random_matrix(rng, tensor_cores, layout, 150, 192, 5, True),
    )
    # Powers of two with a mean square of four, so that the normalized rows need no rounding.
    x = rng.choice(np.float32([-2, 2]), (tokens, 192))
    weight, scores = operand(normal(rng, 192), layout), normal(rng, tokens, 5)
    routing = Routing(tensor_cores, 5, 3, tokens, normalize=True)
    routing.choose(device.upload(scores), tokens)
    norm = Norm(device.upload(weight.astype(np.float32)), 1e-9)
    got = product(matrix, x, 3 * tokens, norm=norm, routing=routing, spread=True)
    each = -(-3 * tokens // 5) if routing.grouped(tokens) else 1
    chosen = rounded_weights(w, layout, each)[np.argsort(-scores)[:, :3]]
    gate, up = np.split(np.einsum("tkoi,ti->tko", chosen, x / 2 * weight), 2, axis=2)
    assert_close(
        got,
        (ACTIVATIONS[Activation.SILU](gate) * up).reshape(got.shape),
        tensor_core_tolerance(device, layout, 192),
    )
