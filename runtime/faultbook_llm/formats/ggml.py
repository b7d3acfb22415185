"""The block types of GGUF files. Each block holds its own codes and scales.

A K type's scales are small integers times one float for the block. They are multiplied out and
rounded to F16, which moves a weight by about a hundredth of the step between two codes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidLinearWeight

from ..checkpoint.config import Config
from ..checkpoint.gguf.tensor import BLOCKS, GgufTensor
from ..checkpoint.shards import Tensors
from .bits import Bytes, pack, unpack
from .layouts import Affine, Dense, HostMatrix, Iq4, Layout, MxFp4
from .rounding import Floats
from .stored import Format, Shape, StoredMatrix, flat

# From [blocks, bytes] to each block's codes, one in a byte, its scales, and perhaps its biases.
Unpacked = tuple[NDArray[Any], ...]
# So that the passes over a piece stay in the processor's cache.
_PIECE_WEIGHTS = 1 << 18


def _half(blocks: Bytes, at: int) -> NDArray[np.float16]:
    return blocks[:, at : at + 2].view(np.float16)


def _times(blocks: Bytes, at: int, integers: NDArray[Any]) -> NDArray[np.float16]:
    products: Floats = _half(blocks, at).astype(np.float32) * integers
    return products.astype(np.float16)


def _five_bits(data: Bytes) -> NDArray[Any]:
    return unpack(data[:, 4:], 4, 16) | unpack(data[:, :4], 1) << 4


def _q2_k(b: Bytes) -> Unpacked:
    return unpack(b[:, 16:80], 2, 32), _times(b, 80, b[:, :16] & 15), -_times(b, 82, b[:, :16] >> 4)


def _q3_k(b: Bytes) -> Unpacked:
    scales = unpack(b[:, 96:104], 4, 8) | unpack(b[:, 104:108], 2, 4) << 4
    codes = unpack(b[:, 32:96], 2, 32) | unpack(b[:, :32], 1, 32) << 2
    return codes, _times(b, 108, scales.view(np.int8) - 32)


def _scales_and_minimums(b: Bytes) -> Unpacked:
    """Sixteen numbers of six bits. The top bits of the later ones lie above the earlier ones."""
    scales, minimums, rest = (b[:, at : at + 4].view("<u4") for at in (4, 8, 12))

    def eight(first: NDArray[Any], low: NDArray[Any]) -> Bytes:
        later = low & 0x0F0F0F0F | first >> 2 & 0x30303030
        return np.hstack([first & 0x3F3F3F3F, later]).view(np.uint8)

    return _times(b, 0, eight(scales, rest)), -_times(b, 2, eight(minimums, rest >> 4))


def _q5_k(b: Bytes) -> Unpacked:
    return unpack(b[:, 48:], 4, 32) | unpack(b[:, 16:48], 1, 32) << 4, *_scales_and_minimums(b)


def _q6_k(b: Bytes) -> Unpacked:
    codes = unpack(b[:, :128], 4, 64) | unpack(b[:, 128:192], 2, 32) << 4
    return codes, _times(b, 208, b[:, 192:208].view(np.int8))


def _iq4_xs(b: Bytes) -> Unpacked:
    scales = unpack(b[:, 4:8], 4) | unpack(b[:, 2:4], 2) << 4
    return unpack(b[:, 8:], 4, 16), _times(b, 0, scales.view(np.int8) - 32)


def _affine(bits: int, group: int = 32, symmetric: bool = False) -> Layout:
    return Affine(bits, group, dtype="F16", symmetric=symmetric)


_TYPES: dict[str, tuple[Layout, Callable[[Bytes], Unpacked]]] = {
    "Q8_0": (_affine(8, symmetric=True), lambda b: (b[:, 2:] ^ 0x80, _half(b, 0))),
    "Q4_0": (_affine(4, symmetric=True), lambda b: (unpack(b[:, 2:], 4, 16), _half(b, 0))),
    "Q4_1": (_affine(4), lambda b: (unpack(b[:, 4:], 4, 16), _half(b, 0), _half(b, 2))),
    "Q5_0": (_affine(5, symmetric=True), lambda b: (_five_bits(b[:, 2:]), _half(b, 0))),
    "Q5_1": (_affine(5), lambda b: (_five_bits(b[:, 4:]), _half(b, 0), _half(b, 2))),
    "Q2_K": (_affine(2, 16), _q2_k),
    "Q3_K": (_affine(3, 16, symmetric=True), _q3_k),
    "Q4_K": (_affine(4), lambda b: (unpack(b[:, 16:], 4, 32), *_scales_and_minimums(b))),
    "Q5_K": (_affine(5), _q5_k),
    "Q6_K": (_affine(6, 16, symmetric=True), _q6_k),
    "IQ4_NL": (Iq4(), lambda b: (unpack(b[:, 2:], 4, 16), _half(b, 0))),
    "IQ4_XS": (Iq4(), _iq4_xs),
    "MXFP4": (MxFp4(), lambda b: (unpack(b[:, 1:], 4, 16), b[:, :1])),
}


@dataclass(frozen=True)
class StoredBlocks(StoredMatrix):
    codes: GgufTensor

    def map(self) -> HostMatrix:
        rows, step = self.codes.map_bits(), max(_PIECE_WEIGHTS // self.cols, 1)
        # A damaged scale becomes infinite or NaN, which the first step reports.
        with np.errstate(all="ignore"):
            pieces = [self._repack(rows[at : at + step]) for at in range(0, self.rows, step)]
        arrays: list[Any] = [np.concatenate(parts) for parts in zip(*pieces, strict=True)]
        return HostMatrix(*arrays)

    def _repack(self, rows: Bytes) -> Unpacked:
        dtype = self.codes.dtype
        unpacked = _TYPES[dtype][1](rows.reshape(-1, BLOCKS[dtype][1]))
        codes, *others = (self.codes.order_columns(a.reshape(len(rows), -1)) for a in unpacked)
        return pack(codes, self.layout.bits), *others


class Ggml(Format):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        usual = str(self.settings.get("type"))
        if self.settings.get("quant_method") == "gguf" and usual in BLOCKS:
            self.declared = _TYPES[usual][0] if usual in _TYPES else Dense(usual)

    def matrix(self, tensors: Tensors, module: str, shape: Shape) -> StoredMatrix | None:
        name = f"{module}.weight"
        if tensors.dtype(name) not in _TYPES or not isinstance(
            weight := tensors.take(name), GgufTensor
        ):
            return None
        if weight.shape != shape:
            raise weight.blame(InvalidLinearWeight(name, shape, weight.shape))
        layout = _TYPES[weight.dtype][0]
        if weight.columns is not None:
            layout.check(module, shape[-1] // len(weight.columns))
        return StoredBlocks(module, layout, *flat(shape), weight)
