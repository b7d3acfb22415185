"""Collectives, barriers and atomics, with every check on and in shuffled orders."""

import numpy as np
import pytest

from .cases import COUNT, evaluate
from .host import Buffer, load, upload

ORDERS = pytest.mark.parametrize(
    "order", [pytest.param(seed, marks=pytest.mark.sim_gpu(seed=seed)) for seed in (None, 1, 2)]
)
TOTALS = np.dtype("u8,f8,f4,i4,u4,u4,u4,u4")


def test_collectives():
    inputs = np.random.default_rng(3).integers(0, 2**32, (3, COUNT), np.uint32)
    a, b, _ = inputs.reshape(3, -1, 32).astype(np.int64)
    lane = np.arange(32)

    def from_lanes(sources):
        return np.take_along_axis(a, np.broadcast_to(sources, a.shape), 1)

    def across(reduction, values, width):
        return np.repeat(reduction(values.reshape(-1, width), axis=1), width)

    expected = {
        "index": from_lanes(b % 32),
        "index_in_eights": from_lanes(lane & 24 | b % 8),
        "up": from_lanes(np.where(lane % 16 >= 3, lane - 3, lane)),
        "down": from_lanes(np.where(lane % 8 < 3, lane + 5, lane)),
        "butterfly": from_lanes(lane ^ 9),
        "ballot": across(np.sum, (a & 1) << lane, 16),
        "any": across(np.any, a % 64 == 0, 32),
        "all": across(np.all, a % 64 != 0, 32),
        "match": ((a[:, :, None] % 4 == a[:, None] % 4) << lane).sum(2),
        "sum": across(np.sum, a, 32),
        "signed_min": across(np.min, a.astype(np.int32), 16),
        "active": across(np.sum, (a & 1) << lane, 32) * (a.ravel() & 1),
        "block_count": across(np.sum, a & 1, 128),
        "block_or": across(np.any, a % 256 == 0, 128),
        "block_and": across(np.all, a % 256 != 0, 128),
    }
    results = evaluate("warps.cu", "collectives", inputs)
    assert results.keys() == expected.keys()
    for name, words in results.items():
        np.testing.assert_array_equal(words, expected[name].ravel().astype(np.uint32), name)


def totals_of(values, locked):
    total, bits = int(values.sum()), values.view(np.uint32)
    wide, xor = (total << 32) % 2**64, np.bitwise_xor.reduce(bits)
    return (wide, total, total, values.min(), bits.max(), len(values) % 100, xor, locked)


@ORDERS
def test_atomics_and_a_spin_lock(gpu, order):
    values = np.random.default_rng(0).integers(-1000, 1000, (40, 48), np.int32)
    overall, each = upload(np.zeros(1, TOTALS)), Buffer(40, TOTALS)
    load("warps.cu").run("atomics", 40, 48, upload(values), overall, each, upload(np.int32(0)))
    assert overall.read().tolist() == [totals_of(values.ravel(), values.size)]
    assert each.read().tolist() == [totals_of(block, 0) for block in values]


@ORDERS
def test_the_last_block_sees_what_the_others_wrote(gpu, order):
    total = upload(np.int32(0))
    load("warps.cu").run(
        "last_block_sums", 999, 32, Buffer(999, np.int32), upload(np.int32(0)), total
    )
    assert total.read() == sum(range(999))


@ORDERS
@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        ("hand_over", 6 * np.arange(32, dtype=np.int32)[::-1]),
        ("trade_bytes", np.arange(64, dtype=np.uint8) ^ 15),
        ("wait_for_last_thread", np.full(64, 7, np.int32)),
    ],
)
def test_finer_synchronization_is_no_race(gpu, order, kernel, expected):
    out = Buffer(expected.shape, expected.dtype)
    load("warps.cu").run(kernel, 1, 64, out)
    np.testing.assert_array_equal(out.read(), expected)


def test_cp_async_reads_only_the_bytes_present_and_zeroes_the_rest(gpu):
    data, out = np.arange(1, 102, dtype=np.uint8), Buffer(512, np.uint8)
    load("warps.cu").run("copy_tail", 1, 32, upload(data), len(data), out)
    np.testing.assert_array_equal(out.read(), np.pad(data, (0, 512 - len(data))))
