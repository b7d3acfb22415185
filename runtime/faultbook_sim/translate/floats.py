"""Floating-point arithmetic. The approximate instructions are computed to full precision."""

from collections.abc import Callable

from ..errors import Unsupported
from ..ptx.syntax import type_bits
from .integers import integer_arithmetic
from .packed import PACKED, packed_arithmetic
from .statement import FLOATS, HALVES, INTEGERS, ROUNDINGS, Statement, translates

# Each as rounded to nearest, and as operation and operands for the other roundings.
_ROUNDED = {
    "add": ("{0} + {1}", "ADD", "{0}, {1}, 0"),
    "sub": ("{0} - {1}", "ADD", "{0}, -{1}, 0"),
    "mul": ("{0} * {1}", "MUL", "{0}, {1}, 0"),
    "div": ("{0} / {1}", "DIV", "{0}, {1}, 0"),
    "rcp": ("1 / {0}", "DIV", "1, {0}, 0"),
    "sqrt": ("__builtin_sqrt{f}({0})", "SQRT", "{0}, 0, 0"),
    "fma": ("__builtin_fma{f}({0}, {1}, {2})", "FMA", "{0}, {1}, {2}"),
    "mad": ("__builtin_fma{f}({0}, {1}, {2})", "FMA", "{0}, {1}, {2}"),
}
_UNROUNDED = {
    "neg": "-{0}",
    "abs": "__builtin_fabs{f}({0})",
    "copysign": "__builtin_copysign{f}({1}, {0})",
    "rsqrt": "1 / __builtin_sqrt{f}({0})",
    "ex2": "__builtin_exp2{f}({0})",
    "lg2": "__builtin_log2{f}({0})",
    "sin": "__builtin_sin{f}({0})",
    "cos": "__builtin_cos{f}({0})",
    "tanh": "__builtin_tanh{f}({0})",
}
# Each half-precision operation as a * b + c. Adding minus zero changes nothing, not even a zero.
_FUSED = {
    "add": "{0}, {one}, {1}",
    "sub": "{0}, {one}, {1} ^ 0x8000",
    "mul": "{0}, {1}, 0x8000",
    "fma": "{0}, {1}, {2}",
}
HALF_ONE = {"f16": 0x3C00, "bf16": 0x3F80}
_CLASSES = {
    "finite": "__builtin_isfinite({0})",
    "infinite": "__builtin_isinf({0})",
    "number": "{0} == {0}",
    "notanumber": "{0} != {0}",
    "normal": "__builtin_isnormal({0}) || {0} == 0",
    "subnormal": "__builtin_isfinite({0}) && !__builtin_isnormal({0}) && {0} != 0",
}


def narrowing_flags(s: Statement, *allowed: str) -> str:
    return " | ".join(flag.upper() for flag in allowed if s.take(flag)) or "0"


def half_lanes(s: Statement, type_: str, count: int) -> list[list[str]]:
    """For each half of the result, the bits of that half of the first `count` sources."""
    values = [s.read(operand, type_) for operand in s.operands[1 : 1 + count]]
    shifts = range(0, type_bits(type_), 16)
    lanes = [[f"(u16)({value} >> {shift})" for value in values] for shift in shifts]
    if s.has("ftz"):
        return [[f"flush_{type_.removesuffix('x2')}({x})" for x in lane] for lane in lanes]
    return lanes


def pack(parts: list[str], bits: int) -> str:
    """Joins values, the first lowest."""
    wide = "u128" if bits * len(parts) > 64 else "u64"
    return " | ".join(f"({wide})({part}) << {bits * i}" for i, part in enumerate(parts))


@translates(*_ROUNDED, *_UNROUNDED, "min", "max", "rem", "sad")
def _arithmetic(s: Statement) -> None:
    if s.has(*INTEGERS):
        integer_arithmetic(s)
    elif s.has(*PACKED):
        packed_arithmetic(s)
    elif type_ := s.take(*HALVES):
        _half(s, type_)
    elif s.take("f32x2"):
        pairs = s.sources(*["b64"] * (len(s.operands) - 1))
        compute = _full(s, "f32")
        lanes = [compute([f"as_f32({pair} >> {shift})" for pair in pairs]) for shift in (0, 32)]
        s.result("b64", pack([f"f32_bits({lane})" for lane in lanes], 32))
    else:
        type_ = s.need(*FLOATS)
        s.result(type_, _full(s, type_)(s.sources(*[type_] * (len(s.operands) - 1))))


def _formula(s: Statement, type_: str) -> str:
    if s.opcode in ("min", "max"):
        return _extreme(s, type_)
    if s.opcode in _UNROUNDED:
        s.take("approx")
        return _UNROUNDED[s.opcode]
    if s.opcode not in _ROUNDED:
        raise Unsupported
    nearest, operation, operands = _ROUNDED[s.opcode]
    rounding = s.take(*ROUNDINGS, "approx", "full")
    if rounding in ("rz", "rm", "rp"):
        return f"sim_directed_{type_}({operation}, {rounding.upper()}, {operands})"
    if (s.opcode, rounding) == ("div", "approx"):
        # It multiplies by a reciprocal, which underflows for the largest divisors.
        return "__builtin_fabsf({1}) > 0x1p126f ? {0} * (1 / {1} * 0) : {0} / {1}"
    return nearest


def _extreme(s: Statement, type_: str) -> str:
    inputs = [f"{{{i}}}" for i in range(len(s.operands) - 1)]
    formula = inputs[0]
    for other in inputs[1:]:
        formula = f"{s.opcode}_{type_}({formula}, {other})"
    if s.take("NaN"):
        any_nan = " || ".join(f"{x} != {x}" for x in inputs)
        return f"{any_nan} ? as_f32(0x7fffffff) : {formula}"
    return formula


def _full(s: Statement, type_: str) -> Callable[[list[str]], str]:
    formula, flushes, saturates = _formula(s, type_), s.take("ftz"), s.take("sat")

    def compute(inputs: list[str]) -> str:
        if flushes:
            inputs = [f"flush_{type_}({x})" for x in inputs]
        value = formula.format(*inputs, f="f" if type_ == "f32" else "")
        value = f"saturate({value})" if saturates else value
        return f"flush_{type_}({value})" if flushes else value

    return compute


def _half(s: Statement, type_: str) -> None:
    half = type_.removesuffix("x2")
    lanes = half_lanes(s, type_, len(s.operands) - 1)
    flags = narrowing_flags(s, "ftz", "sat", "relu")
    if s.opcode in _FUSED:
        s.take("rn")
        operands = (_FUSED[s.opcode].format(*lane, one=HALF_ONE[half]) for lane in lanes)
        results = [f"sim_half_fma({x}, {half.upper()}, {flags})" for x in operands]
    else:
        formula = _formula(s, "f32")
        values = (formula.format(*(f"widen_{half}({x})" for x in lane), f="f") for lane in lanes)
        results = [f"sim_narrow({x}, {half.upper()}, RN, {flags})" for x in values]
    s.result(type_, pack(results, 16))


@translates("testp")
def _classify(s: Statement) -> None:
    s.result("pred", f"!!({_CLASSES[s.need(*_CLASSES)].format(*s.sources(s.need(*FLOATS)))})")
