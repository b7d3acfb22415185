"""Comparison and selection."""

from ..ptx.syntax import type_bits
from .floats import half_lanes, pack
from .statement import FLOATS, HALVES, INTEGERS, Statement, items_of, translates

_TESTS = {
    "eq": "{0} == {1}",
    "ne": "{0} < {1} || {0} > {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "gt": "{0} > {1}",
    "ge": "{0} >= {1}",
    "lo": "{0} < {1}",
    "ls": "{0} <= {1}",
    "hi": "{0} > {1}",
    "hs": "{0} >= {1}",
    "equ": "!({0} < {1} || {0} > {1})",
    "neu": "{0} != {1}",
    "ltu": "!({0} >= {1})",
    "leu": "!({0} > {1})",
    "gtu": "!({0} <= {1})",
    "geu": "!({0} < {1})",
    "num": "{0} == {0} && {1} == {1}",
    "nan": "{0} != {0} || {1} != {1}",
}
_COMBINERS = {"and": "&", "or": "|", "xor": "^"}
_TRUE = {"u": "~0u", "s": "~0u", "f32": "0x3f800000", "f16": "0x3c00", "bf16": "0x3f80"}
_TYPES = INTEGERS + FLOATS + HALVES


def _compare(s: Statement, type_: str) -> list[str]:
    """The outcome for each half of a packed type; for any other, the outcome and its opposite."""
    test = s.need(*_TESTS)
    formula = _TESTS["neu" if test == "ne" and type_ in INTEGERS else test]
    if type_ in HALVES:
        widen = f"widen_{type_.removesuffix('x2')}"
        lanes = [[f"{widen}({x})" for x in lane] for lane in half_lanes(s, type_, 2)]
        s.take("ftz")
    else:
        lanes = [[s.read(operand, type_) for operand in s.operands[1:3]]]
        if s.take("ftz") and type_ == "f32":
            lanes = [[f"flush_f32({x})" for x in lanes[0]]]
    outcomes = [f"({formula.format(*lane)})" for lane in lanes]
    if len(outcomes) == 1:
        outcomes.append(f"(!{outcomes[0]})")
    if combiner := s.take(*_COMBINERS):
        other = s.read(s.operands[3], "pred")
        return [f"({outcome} {_COMBINERS[combiner]} {other})" for outcome in outcomes]
    return outcomes


@translates("setp")
def _set_predicate(s: Statement) -> None:
    first, second = _compare(s, s.need(*_TYPES))
    results = items_of(s.operands[0])
    if len(results) == 2:
        s.emit(f"u8 second = {second};")
    for result, outcome in zip(results, (first, "second"), strict=False):
        s.write(result, "pred", outcome)


@translates("set")
def _set(s: Statement) -> None:
    result, source = s.need(*_TYPES), s.need(*_TYPES)
    outcomes = _compare(s, source)
    true = _TRUE.get(result.removesuffix("x2")) or _TRUE[result[0]]
    if source.endswith("x2"):
        s.result("b32", pack([f"{outcome} ? (u16){true} : 0" for outcome in outcomes], 16))
    else:
        s.result(f"b{type_bits(result)}", f"{outcomes[0]} ? {true} : 0")


@translates("selp")
def _select(s: Statement) -> None:
    type_ = s.need(*INTEGERS, *FLOATS)
    s.result(type_, "{2} ? {0} : {1}".format(*s.sources(type_, type_, "pred")))


@translates("slct")
def _select_by_sign(s: Statement) -> None:
    type_ = s.need(*INTEGERS, *FLOATS)
    a, b, sign = s.sources(type_, type_, s.need("s32", "f32"))
    s.result(type_, f"{f'flush_f32({sign})' if s.take('ftz') else sign} >= 0 ? {a} : {b}")
