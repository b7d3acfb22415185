import numpy as np
import pytest

from faultbook_llm.checkpoint.tensor import numpy_dtype
from faultbook_llm.ops.rows import Norm, cast, gather, layer_norm, pool, rms_norm
from support.matrices import assert_close, normal, rms_normalized


@pytest.mark.parametrize("cols", [1, 13, 333])
@pytest.mark.parametrize("accumulate", [False, True])
def test_rms_norm(library, cols, accumulate):
    rng, upload = np.random.default_rng(0), library.device.upload
    x, weight, before = normal(rng, 3, cols), normal(rng, cols), normal(rng, 3, cols)
    out = upload(before)
    rms_norm(library, Norm(upload(weight), 0.1), upload(x), out, 3, accumulate=accumulate)
    assert_close(out.read(), rms_normalized(x, weight, 0.1) + accumulate * before, 1e-6)


def test_gather(library):
    x, rows = normal(np.random.default_rng(0), 9, 131), np.int32([8, 0, 8])
    out = library.device.buffer((3, 131))
    gather(library, library.device.upload(x), library.device.upload(rows), out, 3)
    assert np.array_equal(out.read(), x[rows])


@pytest.mark.parametrize("dtype", ["BF16", "F16"])
def test_every_16_bit_value_is_cast_exactly(library, dtype):
    values = np.arange(1, 1 << 16, dtype=np.uint16).view(numpy_dtype(dtype))
    out = library.device.buffer(values.shape)
    cast(library, library.device.upload(values), dtype, out)
    with np.errstate(invalid="ignore"):
        assert np.array_equal(out.read(), values.astype(np.float32), equal_nan=True)


def test_cast_adds_its_offset(library):
    values, out = normal(np.random.default_rng(0), 4099), library.device.buffer(4099)
    cast(library, library.device.upload(values), "F32", out, 1.0)
    assert np.array_equal(out.read(), values + 1)


@pytest.mark.parametrize("cols", [3, 13, 333])
def test_layer_norm(library, cols):
    rng, upload = np.random.default_rng(0), library.device.upload
    x, weight, bias = normal(rng, 5, cols) + 3, normal(rng, cols), normal(rng, cols)
    out = library.device.buffer(x.shape)
    layer_norm(library, Norm(upload(weight), 0.1), upload(bias), upload(x), out, 5)
    centred = x - x.mean(1, np.float64, keepdims=True)
    assert_close(out.read(), centred / np.sqrt(centred.var(1)[:, None] + 0.1) * weight + bias, 2e-6)


@pytest.mark.parametrize("cols", [3, 333])
def test_pool(library, cols):
    x, upload = normal(np.random.default_rng(0), 40, cols), library.device.upload
    out = library.device.buffer((3, cols))
    pool(library, upload(x), upload(np.int32([[2, 37], [39, 40], [0, 0]])), out, 3)
    assert_close(out.read(), np.array([x[2:37].mean(0, np.float64), x[39], 0 * x[0]]), 2e-7)
