"""Rotary position embedding, and filing keys and values in the cache."""

import numpy as np
from numpy.typing import NDArray

from ..device import Buffer
from ..kernels import arguments
from .kv_cache import KvCache, Tokens
from .library import Library, ceil_div, need
from .rows import Norm


class Angles:
    """The cosines and sines of a step's tokens, worked out once for all the layers."""

    def __init__(
        self, library: Library, frequencies: NDArray[np.float64], magnitude: float, max_tokens: int
    ) -> None:
        self._library = library
        self._magnitude = magnitude
        self._turns = library.device.upload(frequencies / (2 * np.pi))
        self.values = library.device.buffer((max_tokens, 2 * len(frequencies)))

    def compute(self, tokens: Tokens) -> None:
        angles = arguments.Angles(
            positions=need(tokens.positions, tokens.count),
            turns=self._turns,
            out=need(self.values, tokens.count * 2 * self._turns.size),
            pairs=self._turns.size,
            magnitude=self._magnitude,
        )
        self._library.launch(angles, tokens.count)


def rotate_and_store(
    cache: KvCache,
    layer: int,
    tokens: Tokens,
    qkv: Buffer,
    angles: Angles,
    norms: tuple[Norm, Norm] | None = None,
    watch: arguments.Watch | None = None,
) -> None:
    """Rotate the queries of `qkv` in place and cache its keys and values. `norms` go first."""
    heads = cache.heads
    rotate = arguments.RotateAndStore(
        cache=cache.argument(layer, tokens),
        watch=watch,
        qkv=need(qkv, tokens.count * heads.qkv_width),
        angles=need(angles.values, tokens.count * heads.size),
        q_norm=norms and norms[0].weight_for(heads.size),
        k_norm=norms and norms[1].weight_for(heads.size),
        epsilon=norms[0].epsilon if norms else 0.0,
    )
    warps = heads.queries + 2 * heads.keys
    grid = (tokens.count, ceil_div(warps, 4)) if cache.library.cuda else tokens.count
    cache.library.launch(rotate, grid)
