"""What a vision tower needs beyond a decoder's operations."""

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidVisionKernel

from ..device import Buffer
from ..kernels.arguments import CutPatches
from .library import Library, need


def check_grid(side: int, patch: int, shuffle: int = 1) -> None:
    if side % patch:
        raise InvalidVisionKernel.UnevenPatches(side, patch)
    if side // patch % shuffle:
        raise InvalidVisionKernel.UnevenShuffle(side // patch, shuffle)


def cut_patches(library: Library, image: Buffer, out: Buffer, patch: int) -> None:
    """[channels, side, side] becomes a row of [channel, y, x] for each patch, ready for a GEMM."""
    channels, side, _ = image.shape
    check_grid(side, patch)
    need(out, image.size)
    arguments = CutPatches(image=image, out=out, channels=channels, side=side, patch=patch)
    library.launch(arguments, (side // patch) ** 2)


def shuffle_order(grid: int, factor: int) -> NDArray[np.int32]:
    """A pixel shuffle as a gather: each square of factor x factor patches becomes adjacent."""
    blocks = grid // factor
    patches = np.arange(grid * grid, dtype=np.int32).reshape(blocks, factor, blocks, factor)
    return patches.transpose(0, 2, 1, 3).ravel()
