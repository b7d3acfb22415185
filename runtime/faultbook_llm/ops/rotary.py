"""Rotary position embedding, and filing keys and values in the cache."""

import numpy as np
from numpy.typing import NDArray

from ..device import Buffer
from .kv_cache import KvCache, Tokens
from .library import KernelName, Library, ceil_div, need
from .rows import Norm

ANGLES = KernelName("rotary", "angles")
ROTATE_AND_STORE = KernelName("rotary", "rotate_and_store")


class Angles:
    """The cosines and sines of a step's tokens, worked out once for all the layers."""

    def __init__(
        self, library: Library, frequencies: NDArray[np.float64], magnitude: float, max_tokens: int
    ) -> None:
        self._library = library
        self._magnitude = magnitude
        self._turns = library.device.upload(frequencies / (2 * np.pi))
        self.values = library.device.buffer((max_tokens, 2 * len(frequencies))).allocate()

    def compute(self, tokens: Tokens) -> None:
        pairs = self._turns.size
        positions = need(tokens.positions, tokens.count, np.int32)
        out = need(self.values, tokens.count * 2 * pairs)
        self._library.launch(
            ANGLES, (positions, self._turns, out, pairs, self._magnitude), tokens.count
        )


def rotate_and_store(
    cache: KvCache,
    layer: int,
    tokens: Tokens,
    qkv: Buffer,
    angles: Angles,
    norms: tuple[Norm, Norm] | None = None,
) -> None:
    """Rotate the queries of `qkv` in place and cache its keys and values. `norms` go first."""
    heads = cache.heads
    arguments = (
        cache.argument(layer, tokens),
        need(qkv, tokens.count * heads.qkv_width),
        need(angles.values, tokens.count * heads.size),
        *([norm.weight_for(heads.size) for norm in norms] if norms else (None, None)),
        norms[0].epsilon if norms else 0.0,
    )
    warps = heads.queries + 2 * heads.keys
    grid = (tokens.count, ceil_div(warps, 4)) if cache.library.cuda else tokens.count
    cache.library.launch(ROTATE_AND_STORE, arguments, grid)
