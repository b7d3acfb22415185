"""Unpacks and packs codes of a few bits, in passes over whole arrays."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


def unpack(data: NDArray[Any], bits: int) -> Bytes:
    """A byte for each code in the little-endian bit streams along the last axis."""
    whole = np.ascontiguousarray(data).view(np.uint8)
    if 8 % bits:
        count = 8 * whole.shape[-1] // bits * bits
        stream = np.unpackbits(whole, axis=-1, count=count, bitorder="little")
        planes: list[Any] = [stream[..., bit::bits] << bit for bit in range(bits)]
        return np.asarray(reduce(np.bitwise_or, planes))
    planes = [whole >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)]
    return np.stack(planes, axis=-1).reshape(*whole.shape[:-1], -1)


def pack(codes: Bytes, bits: int) -> Bytes:
    """Each row becomes a little-endian bit stream."""
    words: NDArray[Any] = np.ascontiguousarray(codes)
    size = 1
    # Neighbours are joined, in ever wider words, until they fill whole bytes.
    while bits % 8:
        words = words.view(f"<u{2 * size}")
        if 2 * bits <= 8 * size:
            # Then neither neighbour lands on the other, and one mask clears what is left.
            words = words | words >> 8 * size - bits
            words &= (1 << 2 * bits) - 1
        else:
            words = words & (1 << bits) - 1 | words >> 8 * size << bits
        size, bits = 2 * size, 2 * bits
    if bits == 8:
        return words.astype(np.uint8, copy=False)
    # A long strided copy for each byte beats a short one for each word.
    planes = [words.view(np.uint8)[..., byte::size] for byte in range(bits // 8)]
    return np.stack(planes, axis=-1).reshape(*codes.shape[:-1], -1)
