import ml_dtypes
import numpy as np
import pytest

from .host import KERNELS, Buffer, load, upload

pytestmark = pytest.mark.sim_gpu(counters=True)


def zeros(count):
    return upload(np.zeros(count, np.float32))


@pytest.mark.parametrize(
    ("stride", "shift", "sectors_per_warp"),
    [(1, 0, 4), (1, 1, 5), (2, 0, 8), (8, 0, 32), (0, 0, 1)],
)
def test_sectors(gpu, stride, shift, sectors_per_warp):
    load("traffic.cu").run("strided_copy", 50, 64, zeros(3200 * 8), zeros(3200), stride, shift)
    counters = gpu.launches[0].counters
    assert (counters.bytes_read, counters.bytes_written) == (12800, 12800)
    assert (counters.sectors_read, counters.sectors_written) == (100 * sectors_per_warp, 400)
    assert [access.requests for access in counters.accesses] == [100, 100]


def test_a_loop_that_lanes_leave_at_different_times(gpu):
    load("traffic.cu").run("ragged_sum", 1, 32, zeros(100), 100, zeros(32))
    read, _ = gpu.launches[0].counters.accesses
    assert (read.requests, read.bytes, read.sectors) == (4, 400, 13)
    assert "sum += in[i]" in (KERNELS / "traffic.cu").read_text().splitlines()[read.line - 1]


@pytest.mark.parametrize(
    ("width", "stride", "ways", "extra_passes"),
    [
        *[(4, 1, 1, 0), (4, 0, 1, 0), (4, 3, 1, 0), (4, 2, 2, 1), (4, 32, 32, 31)],
        *[(1, 1, 1, 0), (1, 8, 2, 1), (8, 1, 1, 0), (8, 2, 2, 2), (16, 1, 1, 0), (16, 4, 4, 12)],
    ],
)
def test_bank_conflicts(gpu, width, stride, ways, extra_passes):
    load("traffic.cu").run(f"shared_{width}", 1, 32, zeros(128), stride)
    counters = gpu.launches[0].counters
    assert (counters.worst_bank_conflict, counters.bank_conflicts) == (ways, extra_passes)


@pytest.mark.parametrize(("pitch", "ways"), [(8, 8), (4, 4), (9, 1)])
def test_cp_async_and_ldmatrix_are_counted(gpu, pitch, ways):
    load("traffic.cu").run("staged_rows", 1, 32, zeros(128), zeros(128), pitch)
    counters = gpu.launches[0].counters
    shared = [access for access in counters.accesses if access.space == "shared"]
    assert [(a.instruction[:2], a.requests, a.worst_bank_conflict) for a in shared] == [
        ("cp", 1, ways),
        ("ld", 1, ways),
    ]
    assert (counters.load_widths, counters.sectors_read) == ({16: 512}, 16)


def test_a_gemv_reads_its_weights_once_in_the_fewest_sectors(gpu):
    draw, rows, columns = np.random.default_rng(0), 203, 592
    w = draw.integers(-8, 8, (rows, columns)).astype(ml_dtypes.bfloat16)
    x = draw.integers(-8, 8, columns).astype(np.float32)
    weights, y = upload(w), Buffer(rows, np.float32)
    module = load("gemv.cu")
    for _ in range(2):
        module.run("gemv", 51, 128, weights, upload(x), y, rows, columns)
        counters = gpu.launches[-1].counters
        assert counters.of(weights).load_widths == {16: w.nbytes}
        assert counters.of(weights).sectors_read == w.nbytes // 32
        assert counters.bytes_read == w.nbytes + rows * x.nbytes
    np.testing.assert_array_equal(y.read(), w.astype(np.float32) @ x)


@pytest.mark.sim_gpu(counters=False)
def test_launches_are_listed_without_counters_too(gpu):
    load("basics.cu").run("reverse", (1, 1, 1), 32, zeros(32), shared=128)
    (launch,) = gpu.launches
    assert (launch.kernel, launch.grid, launch.block) == ("reverse", (1, 1, 1), (32, 1, 1))
    assert (launch.shared_bytes, launch.counters) == (1024 + 128, None)
