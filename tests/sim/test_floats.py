"""Floating-point instructions against exact fractions, NumPy, ml_dtypes and CUDA's emulations."""

import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from .cases import COUNT, as_type, evaluate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

OPERATIONS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "fma": lambda a, b, c: a * b + c,
}
ROUNDINGS = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}
SPECIAL = [0.0, -0.0, math.inf, -math.inf, math.nan, 1e-40, 448, 464, 465, 65504, 65520, 2**31, 0.5]


def rounded(exact, dtype, rounding):
    info, largest = ml_dtypes.finfo(dtype), Fraction(float(ml_dtypes.finfo(dtype).max))
    exponent = exact.numerator.bit_length() - exact.denominator.bit_length()
    exponent -= abs(exact) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    value = ROUNDINGS[rounding](exact / step) * step
    if abs(value) <= largest:
        return float(value)
    outward = rounding in ("rn", "rp" if value > 0 else "rm")
    return (math.inf if outward else float(largest)) * (1 if value > 0 else -1)


def samples(dtype, *, finite=False):
    """Any bits, ordinary values, and values of few digits, which make ties."""
    draw, size = np.random.default_rng(7), np.dtype(dtype).itemsize
    shape = (3, COUNT)
    kinds = [
        np.frombuffer(draw.bytes(3 * COUNT * size), dtype).reshape(shape),
        (draw.standard_normal(shape) * 4).astype(dtype),
        (draw.integers(-4096, 4096, shape) * 2.0 ** draw.integers(-24, 4, shape)).astype(dtype),
        (draw.integers(-32, 32, shape) * 2.0 ** draw.integers(-10, 4, shape)).astype(dtype),
        draw.choice(SPECIAL, shape).astype(dtype),
    ]
    values = np.take_along_axis(np.stack(kinds), draw.integers(0, len(kinds), (1, *shape)), 0)[0]
    if finite:
        values[~np.isfinite(values) | (values == 0)] = 1
    return values


def assert_same(got, expected, name):
    np.testing.assert_array_equal(got, expected, name)
    numbers = ~np.isnan(got)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]), name)


@pytest.mark.parametrize(
    ("kernel", "dtype"),
    [
        ("singles", np.float32),
        ("doubles", np.float64),
        ("halves", np.float16),
        ("bfloats", ml_dtypes.bfloat16),
    ],
)
def test_arithmetic_is_rounded_once(kernel, dtype):
    inputs = samples(dtype, finite=True)
    exact = [[Fraction(float(x)) for x in row] for row in inputs]
    for name, words in evaluate("floats.cu", kernel, inputs).items():
        operation, rounding = name.split("_")
        results = map(OPERATIONS[operation], *exact[: 3 if operation == "fma" else 2])
        expected = [rounded(result, dtype, rounding) for result in results]
        np.testing.assert_array_equal(as_type(words, dtype).astype(np.float64), expected, name)


def test_a_tiny_addend_breaks_a_bfloat16_tie():
    # 1.5 * 1.0078125 lies halfway between two values; a double cannot hold it plus 1e-30.
    inputs = np.tile(np.array([[1.5], [1.0078125], [1e-30]], ml_dtypes.bfloat16), COUNT)
    inputs[2, 1] *= -1
    results = as_type(evaluate("floats.cu", "bfloats", inputs)["fma_rn"], ml_dtypes.bfloat16)
    assert results[:2].astype(float).tolist() == [1.515625, 1.5078125]


def through(values, dtype, *, saturating=False):
    limit = float(ml_dtypes.finfo(dtype).max) if saturating else math.inf
    return np.clip(values, -limit, limit).astype(dtype).astype(np.float32)


def extreme(pick, a, b):
    zeros = np.where(pick(np.copysign(1, a), np.copysign(1, b)) < 0, -0.0, 0.0)
    return np.where((a == 0) & (b == 0), zeros, pick(a, b))


@pytest.mark.parametrize("arch", ["sm_90", "sm_120a"])
def test_conversions_and_selections(arch):
    inputs = samples(np.float32)
    inputs[np.isnan(inputs)] = np.nan  # NumPy's fmin treats a signalling NaN differently
    a, b, _ = inputs
    wide, half_a, half_b = (
        np.nan_to_num(a.astype(float)),
        through(a, np.float16),
        through(b, np.float16),
    )
    expected = {
        "min": extreme(np.fmin, a, b),
        "max": extreme(np.fmax, a, b),
        "copysign": np.copysign(a, b),
        "sqrt": np.sqrt(a),
        "saturate": np.clip(wide, 0, 1) + 0,
        "rint": np.rint(a),
        "floor": np.floor(a),
        "unordered": ~(a < b) * 1.0,
        "to_int": np.clip(np.rint(wide), -(2**31), 2**31 - 1) + 0,
        "to_unsigned": np.clip(np.ceil(wide), 0, 2**32 - 1) + 0,
        "from_int": a.view(np.int32).astype(np.float32),
        "f16": half_a,
        "bf16": through(a, ml_dtypes.bfloat16),
        "e4m3": through(a, ml_dtypes.float8_e4m3fn, saturating=True),
        "e5m2": through(a, ml_dtypes.float8_e5m2, saturating=True),
        "e2m1": through(np.where(np.isnan(a), 6, a), ml_dtypes.float4_e2m1fn, saturating=True),
        "f16_max": extreme(np.fmax, half_a, half_b),
        "f16_less": (half_a < half_b) * 1.0,
    }
    results = evaluate("floats.cu", "exact", inputs, arch)
    assert results.keys() == expected.keys()
    for name, words in results.items():
        assert_same(as_type(words, "f8" if name.startswith("to_") else "f4"), expected[name], name)


def test_new_instructions_agree_with_cudas_emulation_of_them():
    inputs = samples(np.float32).view(np.uint32).astype(np.uint64)
    inputs[:, ::2] |= np.random.default_rng(1).integers(0, 2**32, (3, COUNT // 2), np.uint64) << 32
    old, new = (evaluate("floats.cu", "emulated", inputs, arch) for arch in ("sm_75", "sm_120a"))
    for name in old:
        assert_same(as_type(new[name], np.float32), as_type(old[name], np.float32), name)


def test_the_math_library_keeps_its_documented_accuracy():
    inputs = samples(np.float32)
    a, b, _ = inputs.astype(np.float64)
    others = {"rsqrt": lambda x: 1 / np.sqrt(x), "erf": np.vectorize(math.erf)}
    for name, words in evaluate("floats.cu", "library", inputs).items():
        base, _, double = name.partition("_")
        function, dtype = (
            others.get(base) or getattr(np, base),
            np.float64 if double else np.float32,
        )
        expected = function(a, b) if base in ("arctan2", "power", "fmod") else function(a)
        info = np.finfo(dtype)
        # Four units in the last place is the loosest bound that CUDA gives any of these.
        tolerance = {"rtol": 4 * info.eps, "atol": 4 * info.smallest_subnormal}
        np.testing.assert_allclose(
            as_type(words, dtype), expected.astype(dtype), **tolerance, err_msg=name
        )
