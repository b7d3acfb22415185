"""Rounds dense rows to the packed layouts."""

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from .storage import HostMatrix, Storage
from .tensor import numpy_dtype

Floats = NDArray[np.float32]

_E4M3_MAX, _FP4_MAX = 448.0, 6.0


def _pack(codes: NDArray[np.uint8], bits: int) -> NDArray[np.uint8]:
    """Each row becomes a little-endian bit stream. Eight codes make `bits` whole bytes."""
    eights = codes.reshape(len(codes), -1, 8)
    words = np.zeros(eights.shape[:2], "<u8")
    for i in range(8):
        words |= eights[..., i].astype(np.uint64) << np.uint64(i * bits)
    return words[..., None].view(np.uint8)[..., :bits].reshape(len(codes), -1)


def quantize_affine(rows: Floats, storage: Storage) -> HostMatrix:
    """Spreads the codes over each group's range, from the end that is further from zero.

    That end's weight matters most, and as the bias it is stored exactly.
    """
    groups, top = rows.reshape(len(rows), -1, storage.group), (1 << storage.bits) - 1
    low, high = groups.min(-1, keepdims=True), groups.max(-1, keepdims=True)
    start, end = np.where(-low > high, (low, high), (high, low))
    dtype = numpy_dtype(storage.dtype)
    biases, scales = start.astype(dtype), (end / top - start / top).astype(dtype)
    step = scales.astype(np.float32)
    # The codes are chosen against the scales as they are stored, after rounding.
    levels = (groups - biases.astype(np.float32)) / np.where(step == 0, 1, step)
    codes = np.rint(levels).clip(0, top).astype(np.uint8).reshape(rows.shape)
    return HostMatrix(_pack(codes, storage.bits).view("<u4"), scales[..., 0], biases[..., 0])


def nvfp4_divisor(largest: float) -> float:
    """The global scale that gives the largest weight the largest code and block scale."""
    return float(np.float32(min(_E4M3_MAX * _FP4_MAX / largest, 1e30))) if largest else 1.0


def quantize_nvfp4(rows: Floats, divisor: float) -> HostMatrix:
    blocks = rows.reshape(len(rows), -1, 16) * np.float32(divisor)
    wanted = np.minimum(np.abs(blocks).max(-1, keepdims=True) / _FP4_MAX, _E4M3_MAX)
    # Never zero, so that readers may divide by it.
    scales = np.maximum(wanted, 2.0**-9).astype(ml_dtypes.float8_e4m3fn)
    levels = (blocks / scales.astype(np.float32)).clip(-_FP4_MAX, _FP4_MAX)
    codes = levels.astype(ml_dtypes.float4_e2m1fn).view(np.uint8).reshape(rows.shape)
    return HostMatrix(codes[:, ::2] | codes[:, 1::2] << 4, scales[..., 0], None, 1 / divisor)
