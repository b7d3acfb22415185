import numpy as np
import pytest

from faultbook_llm.ops.vision import blend, clip, standardize
from support.matrices import assert_close, normal

ROWS, COLS = 3, 133


@pytest.fixture
def arrays():
    return 3 * normal(np.random.default_rng(0), 3, ROWS, COLS)


def test_clip_into_wider_rows_keeps_a_nan(library, arrays):
    x, upload = arrays[0], library.device.upload
    x[1, 5] = np.nan
    out = upload(np.zeros((ROWS, COLS + 2), np.float32))
    clip(library, upload(x), upload(np.float32([-1])), upload(np.float32([2])), out, COLS + 2)
    assert np.array_equal(out.read(), np.pad(x.clip(-1, 2), [(0, 0), (0, 2)]), equal_nan=True)


def test_clip_without_bounds_gates_in_place(library, arrays):
    x, gate, _ = arrays
    gate[0, :2] = -1e4, 40
    out, wide = library.device.upload(gate), gate.astype(float)
    clip(library, library.device.upload(x), None, None, out, gate=out)
    gelu = wide / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (wide + 0.044715 * wide**3)))
    assert_close(out.read(), x * gelu, 1e-6)


def test_blend(library, arrays):
    x, start, weights = arrays[0], arrays[1], arrays[2, :, 0]
    out = library.device.upload(start)
    blend(library, library.device.upload(x), library.device.upload(weights), out)
    assert_close(out.read(), start + x * weights[:, None].astype(float), 1e-6)


def test_standardize(library, arrays):
    x, bias, scale = arrays[0], arrays[1, 0], arrays[2, 0]
    out = library.device.upload(x)
    standardize(library, out, 30.0, library.device.upload(bias), library.device.upload(scale))
    assert_close(out.read(), (x.astype(float) * 30 - bias) * scale, 1e-6)
