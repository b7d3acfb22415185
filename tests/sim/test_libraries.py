"""NVIDIA's own device libraries give the right answers and trip no check."""

import numpy as np
import pytest
from cuda.bindings import driver as cu

from .host import Buffer, load, status, upload

pytestmark = pytest.mark.slow

SHAPE = (3, 384)


@pytest.fixture(
    params=[
        pytest.param("sm_90", marks=pytest.mark.sim_gpu(arch="sm_90", seed=1)),
        pytest.param("sm_75", marks=[pytest.mark.sim_gpu(arch="sm_75"), pytest.mark.slow]),
        pytest.param("sm_120", marks=[pytest.mark.sim_gpu(arch="sm_120"), pytest.mark.slow]),
    ]
)
def arch(request, gpu):
    return request.param


def whole_numbers(dtype, shape=SHAPE):
    return np.random.default_rng(5).integers(-1000, 1000, shape).astype(dtype)


@pytest.mark.parametrize(
    ("kernel", "dtype"), [("reduce_warps", "i4"), ("reduce_floats", "f4"), ("reduce_raking", "f8")]
)
def test_cub_block_reduce(arch, kernel, dtype):
    values, sums = whole_numbers(dtype), Buffer(3, dtype)
    load("cub.cu", arch=arch).run(kernel, 3, 96, upload(values), sums)
    np.testing.assert_array_equal(sums.read(), values.sum(1))


@pytest.mark.parametrize(("kernel", "dtype"), [("scan_warps", "i8"), ("scan_raking", "f4")])
def test_cub_block_scan(arch, kernel, dtype):
    values = upload(whole_numbers(dtype))
    load("cub.cu", arch=arch).run(kernel, 3, 96, values)
    np.testing.assert_array_equal(values.read(), whole_numbers(dtype).cumsum(1))


def test_cub_block_radix_sort(arch):
    unsorted = whole_numbers("f4") / 8
    keys, places = upload(unsorted), upload(np.indices(SHAPE, np.int32)[1])
    load("cub.cu", arch=arch).run("sort_pairs", 3, 96, keys, places)
    np.testing.assert_array_equal(keys.read(), np.sort(unsorted))
    np.testing.assert_array_equal(places.read(), np.argsort(unsorted, kind="stable"))


def test_cooperative_groups(arch):
    values, total = whole_numbers("i4", (8, 8)), upload(np.int32(0))
    load("groups.cu", arch=arch).run("sum_odd", 1, 64, upload(values), total)
    assert total.read() == (values.sum(1) * (values % 2).sum(1)).sum()


def test_asynchronous_barriers_order_what_they_should_and_no_more(arch, gpu):
    values, out = whole_numbers("i4", 64), Buffer(64, np.int32)
    module = load("groups.cu", arch=arch)
    module.run("through_barrier", 1, 64, upload(values), out, 1)
    np.testing.assert_array_equal(out.read(), 2 * values[63 - (np.arange(64) ^ 32)])
    module.start("through_barrier", 1, 64, upload(values), out, 0)
    assert status(cu.cuCtxSynchronize()) == 719
    assert gpu.faults[0].kind == "race"


def test_pipelines(arch):
    values, out = whole_numbers("i4", (4, 64)), Buffer(64, np.int32)
    load("groups.cu", arch=arch).run("through_pipeline", 1, 64, upload(values), out)
    np.testing.assert_array_equal(out.read(), values.sum(0)[::-1])


def test_bulk_copies(arch):
    values, out = whole_numbers("i4", 64), Buffer(64, np.int32)
    load("groups.cu", arch=arch).run("in_bulk", 1, 64, upload(values), out)
    np.testing.assert_array_equal(out.read(), values[::-1])
