"""Chooses the powers of two that keep a layer's keys and values within float16's range.

A norm comes before their product, so its input has a fixed length, and no result can be more than
the root of the input's width times what a random input gives. A few random rows therefore measure
the bound, in whatever format the weights are.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .kv_cache import Heads
from .rows import Norm

PROBES = 8
# The bound is brought to this or just under, which leaves a factor of four for RoPE and for chance.
_TOP_EXPONENT = 14


def probes(cols: int) -> NDArray[np.float32]:
    """They are large, so that the norm's epsilon takes nothing from their length."""
    return np.random.default_rng(0).standard_normal((PROBES, cols), np.float32) * 2**24


def cache_scales(
    heads: Heads, qkv: NDArray[np.float32], cols: int, k_norm: Norm | None, v_norm: bool
) -> tuple[float, float]:
    """`qkv` has the projections of `probes(cols)`."""
    width = heads.keys * heads.size
    sizes = np.sqrt(np.square(qkv[:, -heads.projected * width :], dtype=float).mean(0) * cols)
    keys = np.abs(k_norm.weight.read()) * heads.size**0.5 if k_norm else sizes[:width]
    return _scale(keys), _scale(np.array(heads.size**0.5) if v_norm else sizes[-width:])


def _scale(bounds: NDArray[np.floating]) -> float:
    # Weights that are not finite are reported by the step that meets them.
    bound = np.max(bounds, initial=0, where=np.isfinite(bounds))
    return math.ldexp(1, min(_TOP_EXPONENT - math.frexp(bound)[1], 100))
