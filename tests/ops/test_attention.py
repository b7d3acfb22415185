import numpy as np
import pytest

from faultbook_llm import open_device
from faultbook_llm.ops.kv_cache import Heads, Tokens
from faultbook_llm.ops.library import Library
from faultbook_llm.ops.rotary import Angles
from support.attention import attend, frequencies, reference
from support.matrices import assert_close, normal

OTHERS = "portable", "plain_cuda", "cuda"


@pytest.fixture(params=["cpu", *(pytest.param(x, marks=pytest.mark.slow) for x in OTHERS)])
def library(request):
    return Library(request.getfixturevalue(request.param))


@pytest.mark.parametrize(
    ("heads", "length", "window", "normed"),
    [
        (Heads(4, 2, 32), 299, None, False),
        (Heads(4, 2, 32), 299, 150, True),
        (Heads(9, 3, 64), 41, 7, False),
        (Heads(7, 1, 6), 263, None, True),
        (Heads(2, 2, 2), 19, 1, False),
        (Heads(8, 1, 90), 37, None, True),
        (Heads(8, 2, 128), 299, None, True),
        (Heads(16, 1, 128), 211, 70, False),
        (Heads(2, 1, 256), 133, None, False),
        (Heads(8, 1, 512), 45, None, True),
    ],
    ids=str,
)
def test_prefill_then_decode_of_two_sequences(library, heads, length, window, normed):
    rng = np.random.default_rng(0)
    sequences = [normal(rng, n, heads.qkv_width) for n in (length, 31)]
    norms = normal(rng, 2, heads.size) if normed else None
    steps = [(5, 3), (length - 10, 6), (1, 20), (2, 0), (1, 1), (1, 1)]
    results = attend(library, heads, sequences, steps, window, norms)
    for got, qkv in zip(results, sequences, strict=True):
        # A key that float32 and float64 round to different float16 values sets the first limit.
        # Tensor cores take the queries and the weights in float16 too.
        limit = 2e-3 if library.device.capability >= 80 else 3e-4
        assert_close(got, reference(qkv, heads, window, norms), limit)


@pytest.mark.parametrize(
    ("window", "span"),
    [(None, range(21, 200)), (12, range(21, 200)), (100, range(90, 200)), (127, range(254, 257))],
)
def test_a_span_attends_both_ways_but_its_window_starts_as_usual(library, window, span):
    heads = Heads(2, 1, 16)
    qkv = normal(np.random.default_rng(0), span.stop + 2, heads.qkv_width)
    steps = [(span.start,), (len(span),), (2,)]
    (got,) = attend(library, heads, [qkv], steps, window, span=span)
    limit = 2e-3 if library.device.capability >= 80 else 3e-4
    assert_close(got, reference(qkv, heads, window, span=span), limit)


def test_angles_stay_accurate_at_late_positions(library):
    device, positions = library.device, np.int32([0, 1, 131071, 9_999_999])
    angles = Angles(library, frequencies(6), 1.0, 4)
    angles.compute(Tokens(4, device.upload(positions), device.upload(positions)))
    exact = positions[:, None] * frequencies(6)
    assert_close(angles.values.read(), np.hstack([np.cos(exact), np.sin(exact)]), 5e-7)


def test_values_are_rounded_to_float16_as_numpy_rounds_them(library):
    rng, heads = np.random.default_rng(0), Heads(1, 1, 256)
    qkv = np.zeros((8, 3, 256), np.float32)
    qkv[:, 2] = normal(rng, 8, 256) * 2.0 ** rng.integers(-27, 13, (8, 256))
    qkv[0, 2, :4] = 1 + 2**-11, 1 + 3 * 2**-11, 65519, -(2**-25)
    (got,) = attend(library, heads, [qkv.reshape(8, -1)], [(1,)] * 8, window=1)
    assert np.array_equal(got, qkv[:, 2].astype(np.float16))


@pytest.mark.parametrize("window", [None, 140])
def test_the_cpu_result_does_not_depend_on_chunks_or_threads(window):
    heads, results = Heads(6, 2, 24), set()
    qkv = normal(np.random.default_rng(0), 300, heads.qkv_width)
    for threads, chunk in [(1, 300), (2, 1), (8, 1), (8, 3), (3, 50)]:
        with open_device("cpu", threads=threads) as device:
            (got,) = attend(Library(device), heads, [qkv], [(chunk,)] * (300 // chunk), window)
            results.add(got.tobytes())
    assert len(results) == 1
