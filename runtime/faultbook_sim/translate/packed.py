"""Integer instructions that treat a word as two halves or four bytes."""

from ..errors import Unsupported
from .statement import Statement, translates

PACKED = ("u16x2", "s16x2")
_FORMULAS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "absdiff": "__builtin_abs({0} - {1})",
    "avrg": "({0} + {1} + ({0} + {1} >= 0)) >> 1",
}


def _elementwise(operation: str, words: list[str], signs: list[str], bits: int) -> list[str]:
    if operation not in _FORMULAS:
        raise Unsupported
    elements = [
        [f"({sign}{bits})({word} >> {shift})" for word, sign in zip(words, signs, strict=True)]
        for shift in range(0, 32, bits)
    ]
    return [f"({_FORMULAS[operation].format(*pair)})" for pair in elements]


def _joined(values: list[str], bits: int) -> str:
    return " | ".join(f"(u32)(u{bits}){value} << {bits * i}" for i, value in enumerate(values))


def packed_arithmetic(s: Statement) -> None:
    sign = s.need(*PACKED)[0]
    values = _elementwise(s.opcode, s.sources("b32", "b32"), [sign, sign], 16)
    if s.take("relu"):
        values = [f"clamp({value}, 0, 0x7fff)" for value in values]
    s.result("b32", _joined(values, 16))


@translates(*(f"v{operation}{count}" for operation in _FORMULAS for count in (2, 4)))
def _video(s: Statement) -> None:
    result_sign, *signs = (s.need("u32", "s32")[0] for _ in range(3))
    *words, total = s.sources("b32", "b32", "b32")
    bits = 32 // int(s.opcode[-1])
    values = _elementwise(s.opcode[1:-1], words, signs, bits)
    if s.take("add"):
        s.result("b32", " + ".join([total, *values]))
        return
    if s.take("sat"):
        low = -(1 << bits - 1) if result_sign == "s" else 0
        values = [f"clamp({value}, {low}, {low + (1 << bits) - 1})" for value in values]
    s.result("b32", _joined(values, bits))


@translates("vshl", "vshr")
def _video_shift(s: Statement) -> None:
    result, type_, _ = s.need("u32", "s32"), s.need("u32", "s32"), s.need("u32")
    second = s.take("add", "min", "max")
    a, count, *c = s.sources(type_, "u32", *([result] if second else []))
    wraps = s.need("wrap", "clamp") == "wrap"
    count = f"({count} & 31)" if wraps else f"({count} < 32 ? {count} : 32)"
    shifted = f"(s64){a} {'<<' if s.opcode == 'vshl' else '>>'} {count}"
    s.emit(f"s64 value = (s64)((u64)({shifted}) << 30) >> 30;")  # the intermediate has 34 bits
    if s.take("sat"):
        limits = "-0x80000000ll, 0x7fffffff" if result == "s32" else "0, 0xffffffff"
        s.emit(f"value = clamp(value, {limits});")
    s.result(result, _FORMULAS[second].format("value", *c) if second else "value")
