import numpy as np
import pytest

from faultbook_llm.ops.vision import cut_patches, layer_norm
from support.matrices import assert_close, normal


@pytest.mark.parametrize(("side", "patch"), [(21, 7), (5, 1), (14, 14)])
def test_cut_patches(library, side, patch):
    image, grid = normal(np.random.default_rng(0), 3, side, side), side // patch
    out = library.device.buffer((grid * grid, 3, patch, patch))
    cut_patches(library, library.device.upload(image), out, patch)
    corners = [(y, x) for y in range(0, side, patch) for x in range(0, side, patch)]
    assert np.array_equal(out.read(), [image[:, y : y + patch, x : x + patch] for y, x in corners])


@pytest.mark.parametrize("cols", [3, 13, 333])
def test_layer_norm(library, cols):
    rng, upload = np.random.default_rng(0), library.device.upload
    x, weight, bias = normal(rng, 5, cols) + 3, normal(rng, cols), normal(rng, cols)
    out = library.device.buffer(x.shape)
    layer_norm(library, upload(weight), upload(bias), 0.1, upload(x), out)
    centred = x - x.mean(1, np.float64, keepdims=True)
    assert_close(out.read(), centred / np.sqrt(centred.var(1)[:, None] + 0.1) * weight + bias, 2e-6)
