"""Random matrices in each layout, with the float64 values that they stand for."""

import ml_dtypes
import numpy as np

from faultbook_llm.checkpoint.tensor import numpy_dtype
from faultbook_llm.formats.layouts import Affine, Dense, Fp4, Fp8, HostMatrix, Iq4, MxFp4, Table
from faultbook_llm.kernels.arguments import OUTLIER_RATIO, Activation
from faultbook_llm.ops.linear import Output, linear
from faultbook_llm.ops.matrix import Matrix

FP4 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
IQ4 = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])
E4M3 = np.arange(256, dtype=np.uint8).view(ml_dtypes.float8_e4m3fn).astype(np.float64)


def pack_codes(codes, bits):
    """Each row becomes one little-endian bit stream."""
    stream = (codes[..., None] >> np.arange(bits) & 1).astype(np.uint8)
    return np.packbits(stream.reshape(len(codes), -1), axis=1, bitorder="little")


def random_rows(rng, layout, rows, cols):
    if not layout.packed:
        values = (rng.normal(size=(rows, cols)) / cols**0.5).astype(numpy_dtype(layout.dtype))
        return HostMatrix(values), values.astype(np.float64)
    codes, groups = rng.integers(1 << layout.bits, size=(rows, cols)), (rows, cols // layout.group)
    step = rng.normal(size=groups) * 3 / (1 << layout.bits) / cols**0.5
    scales, biases, whole = step.astype(numpy_dtype(layout.dtype)), None, 1.0

    def spread(per_group):
        return np.repeat(per_group.astype(np.float64), layout.group, axis=1)

    match layout:
        case Fp4():
            # Every finite scale, the subnormal ones too.
            scales = rng.integers(0x7F, size=groups, dtype=np.uint8)
            whole = float(np.float32(rng.uniform(0.5, 2) / 300 / cols**0.5))
            values = FP4[codes] * spread(E4M3[scales]) * whole
        case MxFp4():
            scales = rng.integers(116, 123, size=groups, dtype=np.uint8)
            values = FP4[codes] * spread(2.0 ** (scales - 127.0))
        case Iq4():
            scales = (step / 16).astype(np.float16)
            values = IQ4[codes] * spread(scales)
        case Fp8():
            codes[codes % 128 == 127] = 0
            scales = np.float32(rng.uniform(0.5, 2, groups)) if layout.has_scales else None
            whole = np.float32(2.0 ** rng.integers(-12, -9, rows))
            values = E4M3[codes] * (1 if scales is None else spread(scales)) * whole[:, None]
        case Affine(symmetric=True):
            values = (codes - 2 ** (layout.bits - 1)) * spread(scales)
        case _:
            biases = (-step * (1 << layout.bits) * rng.uniform(0.3, 0.7, groups)).astype(
                scales.dtype
            )
            values = codes * spread(scales) + spread(biases)
    return HostMatrix(pack_codes(codes, layout.bits), scales, biases, whole), unstored(
        values, layout
    )


def stored(values, layout):
    return values[..., np.frombuffer(layout.order, np.int32)] if layout.order else values


def unstored(values, layout):
    out = np.empty_like(values)
    out[..., stored(np.arange(values.shape[-1]), layout)] = values
    return out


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


def product(matrix, x, slots=None, **options):
    device = matrix.library.device
    out = device.buffer((slots or len(x), matrix.outputs))
    activation = options.pop("activation", Activation.SILU)
    linear(matrix, device.upload(x), Output(out, activation=activation), len(x), **options)
    return out.read()


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def operand(values, layout):
    """Rounded as tensor cores take it. Only the sums are then left to differ from float64."""
    narrow = "float16" if layout == Dense("F16") else "bfloat16"
    return values.astype(np.float32).astype(narrow).astype(np.float64)


def activations(matrix, x):
    """Rounded as the CPU takes them, so that only the sums are left to differ from float64."""
    layout, isa = matrix.layout, matrix.library.device.isa
    if isa == "avx512-bf16" and layout == Dense("BF16"):
        return operand(x, layout)
    if not isa or not isinstance(layout, Affine | Table):
        return x
    outliers = (np.abs(x) > OUTLIER_RATIO * np.abs(x).mean(-1, keepdims=True)) & (layout.bits == 8)
    rest = stored(np.where(outliers, 0, x), layout).astype(np.float32)
    groups = rest.reshape(*x.shape[:-1], -1, min(layout.group, 64))
    scales = np.abs(groups).max(-1, keepdims=True) / np.float32(127)
    rounded = np.rint(groups * (1 / scales)) * scales.astype(np.float64)
    return np.where(outliers, x, unstored(rounded.reshape(x.shape), layout))


def rounded_weights(w, layout, tokens):
    """Up to 16 tokens, the scales apply to sums. With more, tensor cores get scaled weights."""
    exact = not layout.has_scales or layout == Fp4() or tokens <= 16
    return w if exact else operand(w, layout)


def tensor_core_tolerance(device, layout, cols):
    """The simulator's MMAs round, but real ones truncate (arXiv 2512.07004).

    That can lose 2**-23 of the sum for each 16 columns. Affine codes are added with an offset, so
    their sums are up to 128 times the result, though only for the length of a group.
    """
    if "Simulated" in device.description:
        return 1e-5
    return 1e-5 + (cols + 128 * layout.group * isinstance(layout, Affine)) / 16 * 2**-23


def rms_normalized(x, weight, epsilon):
    x = x.astype(np.float64)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * weight


def assert_close(got, wanted, tolerance):
    """Every element, against the size of the largest, so that one wrong element shows."""
    assert got.shape == wanted.shape
    np.testing.assert_allclose(
        got, wanted, rtol=0, atol=tolerance * np.abs(wanted).max(), equal_nan=False
    )
