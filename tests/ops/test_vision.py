import numpy as np
import pytest

from faultbook_llm.ops.vision import cut_patches
from support.matrices import normal


@pytest.mark.parametrize(("side", "patch"), [(21, 7), (5, 1), (14, 14)])
def test_cut_patches(library, side, patch):
    image, grid = normal(np.random.default_rng(0), 3, side, side), side // patch
    out = library.device.buffer((grid * grid, 3, patch, patch))
    cut_patches(library, library.device.upload(image), out, patch)
    corners = [(y, x) for y in range(0, side, patch) for x in range(0, side, patch)]
    assert np.array_equal(out.read(), [image[:, y : y + patch, x : x + patch] for y, x in corners])
