"""Rotary position embedding, and filing keys and values in the cache."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..device import Buffer
from ..kernels import arguments
from .kv_cache import CachedLayer, Tokens
from .library import Library, ceil_div, name_of, need
from .rows import Norm


class Angles:
    """The cosines and sines of a step's tokens, worked out once for all the layers.

    With `short_context`, the second row of `frequencies` is for sequences that are longer.
    With `axes`, each pair turns by one of the tokens' `places`. With `halves`, a pair's dimensions
    lie in the same half of the head.
    """

    def __init__(
        self,
        library: Library,
        frequencies: NDArray[np.float64],
        magnitude: float,
        max_tokens: int,
        short_context: int = 0,
        axes: Sequence[int] = (),
        halves: bool = False,
    ) -> None:
        self._library = library
        self._magnitude, self._short_context = magnitude, short_context
        self._turns = library.device.upload(frequencies / (2 * np.pi))
        self.pairs: int = frequencies.shape[-1]
        self.apart = self.pairs // 2 if halves else self.pairs
        self._axes = library.device.upload(np.array(axes, np.int32)) if axes else None
        self.values = library.device.buffer((max_tokens, 2 * self.pairs))

    def compute(self, tokens: Tokens) -> None:
        places = self._axes and tokens.places and need(tokens.places, tokens.count * arguments.AXES)
        angles = arguments.Angles(
            positions=places or need(tokens.positions, tokens.count),
            axes=places and self._axes and need(self._axes, self.pairs),
            sequences=need(tokens.sequences, tokens.count),
            inputs=tokens.inputs if self._short_context else None,
            short_context=self._short_context,
            turns=need(self._turns, self.pairs * (2 if self._short_context else 1)),
            out=need(self.values, tokens.count * 2 * self.pairs),
            pairs=self.pairs,
            magnitude=self._magnitude,
        )
        self._library.launch(angles, tokens.count)


def rotate_and_store(
    layer: CachedLayer,
    tokens: Tokens,
    qkv: Buffer,
    angles: Angles | None = None,
    q_norm: Norm | None = None,
    k_norm: Norm | None = None,
    *,
    v_norm: bool = False,
    watch: arguments.Watch | None = None,
    growth: tuple[float, int] = (0.0, 1),
) -> None:
    """Rotate the queries of `qkv` in place and cache its keys and values. The norms go first."""
    library, heads = layer.cache.library, layer.heads
    rotate = arguments.RotateAndStore(
        cache=layer.argument(tokens),
        watch=watch,
        qkv=heads.qkv(qkv, tokens.count),
        tokens=tokens.count,
        angles=need(angles.values, tokens.count * 2 * angles.pairs) if angles else None,
        pairs=angles.pairs if angles else 0,
        apart=angles.apart if angles else 0,
        q_norm=q_norm.weight_for(heads.size) if q_norm else None,
        k_norm=k_norm.weight_for(heads.size) if k_norm else None,
        v_norm=v_norm,
        epsilon=q_norm.epsilon if q_norm else 0.0,
        growth=growth[0],
        growth_span=growth[1],
    )
    if library.cuda:
        grid = tokens.count, ceil_div(heads.queries + 2 * heads.keys, 4)
        library.launch(rotate, grid, name_of(type(rotate), (("ROUNDS", ceil_div(heads.size, 64)),)))
    else:
        library.launch(rotate, ceil_div(tokens.count, arguments.PAGE) * heads.keys)
