"""Random matrices in each layout, with the float64 values that they stand for."""

import ml_dtypes
import numpy as np

from faultbook_llm.checkpoint.tensor import numpy_dtype
from faultbook_llm.formats.layouts import (
    Dense,
    HostMatrix,
)
from faultbook_llm.ops.matrix import Matrix

FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def pack_codes(codes, bits):
    """Each row becomes one little-endian bit stream."""
    stream = (codes[..., None] >> np.arange(bits) & 1).astype(np.uint8)
    return np.packbits(stream.reshape(len(codes), -1), axis=1, bitorder="little")


def random_rows(rng, layout, rows, cols):
    if not layout.packed:
        values = (rng.normal(size=(rows, cols)) / cols**0.5).astype(numpy_dtype(layout.dtype))
        return HostMatrix(values), values.astype(np.float64)
    codes = rng.integers(1 << layout.bits, size=(rows, cols))
    groups = rows, cols // layout.group

    def spread(per_group):
        return np.repeat(per_group.astype(np.float64), layout.group, axis=1)

    if layout.has_global_scale:
        # Every finite scale, the subnormal ones too.
        scales = rng.integers(0x7F, size=groups, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn)
        whole = float(np.float32(rng.uniform(0.5, 2) / 300 / cols**0.5))
        host = HostMatrix(pack_codes(codes, 4), scales, None, whole)
        return host, FP4[codes] * spread(scales) * whole
    step = rng.normal(size=groups) * 3 / (1 << layout.bits) / cols**0.5
    scales = step.astype(numpy_dtype(layout.dtype))
    biases = (-step * (1 << layout.bits) * rng.uniform(0.3, 0.7, groups)).astype(scales.dtype)
    host = HostMatrix(pack_codes(codes, layout.bits), scales, biases)
    return host, codes * spread(scales) + spread(biases)


def random_matrix(rng, library, layout, rows, cols, count=1, gated=False):
    """Each matrix is filled in two uneven parts, as a fused projection is."""
    matrix, values = Matrix(library, layout, rows, cols, count=count, gated=gated), []
    for index in range(count):
        for first, size in ((0, rows // 3), (rows // 3, rows - rows // 3)):
            if size:
                host, exact = random_rows(rng, layout, size, cols)
                matrix.fill(host, first, index)
                values.append(exact)
    return matrix, np.concatenate(values).reshape(count, rows, cols)


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def operand(values, layout):
    """Rounded as tensor cores take it. Only the sums are then left to differ from float64."""
    narrow = "float16" if layout == Dense("F16") else "bfloat16"
    return values.astype(np.float32).astype(narrow).astype(np.float64)


def rounded_weights(w, layout, tokens):
    """The GEMM rounds affine weights. The GEMV scales exact sums, and NVFP4 is exact anyway."""
    return operand(w, layout) if layout.has_biases and tokens > 32 else w


def rms_normalized(x, weight, epsilon):
    x = x.astype(np.float64)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * weight


def assert_close(got, wanted, tolerance):
    """Every element, against the size of the largest, so that one wrong element shows."""
    assert got.shape == wanted.shape
    assert np.abs(got - wanted).max() <= tolerance * np.abs(wanted).max()
