"""mov and cvt."""

from ..errors import Unsupported
from ..ptx.syntax import type_bits
from .floats import narrowing_flags, pack
from .operands import Group
from .statement import (
    FLOATS,
    HALVES,
    INTEGERS,
    ROUNDINGS,
    SIGNED,
    Statement,
    c_type,
    items_of,
    translates,
)

# Pairs, and the bits that each element takes up.
_PAIRS = {
    "f16x2": 16,
    "bf16x2": 16,
    "e4m3x2": 8,
    "e5m2x2": 8,
    "e2m3x2": 8,
    "e3m2x2": 8,
    "e2m1x2": 4,
}
_TYPES = (*INTEGERS, *FLOATS, "f16", "bf16", "tf32", *_PAIRS)
_TO_INTEGER = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_PRECISION = {"f64": 53, "f32": 24, "f16": 11, "bf16": 8}


@translates("mov")
def _move(s: Statement) -> None:
    type_ = s.need("pred", "b128", *INTEGERS, *FLOATS, *HALVES)
    to, source = s.operands
    if s.take("v2", "v4", "v8"):
        # All are read before any is written, as the two may share registers.
        values = [s.read(item, type_) for item in items_of(source)]
        s.emit(f"{c_type(type_)} values[] = {{{', '.join(values)}}};")
        for i, item in zip(range(len(values)), items_of(to), strict=True):
            s.write(item, type_, f"values[{i}]")
    elif isinstance(source, Group):
        bits = type_bits(type_) // len(source.items)
        parts = [s.read(item, f"b{bits}") for item in source.items]
        s.result(f"b{type_bits(type_)}", pack(parts, bits))
    elif isinstance(to, Group):
        bits = type_bits(type_) // len(to.items)
        whole = s.read(source, f"b{type_bits(type_)}")
        for i, item in enumerate(to.items):
            s.write(item, f"b{bits}", f"{whole} >> {bits * i}")
    else:
        s.result(type_, s.read(source, type_))


def _limits(type_: str) -> str:
    bits = int(type_[1:])
    if type_[0] == "s":
        return f"-((s128)1 << {bits - 1}), ((s128)1 << {bits - 1}) - 1"
    return f"0, ((s128)1 << {bits}) - 1"


@translates("cvt")
def _convert(s: Statement) -> None:
    if s.take("pack"):
        _pack_saturated(s)
        return
    to, source = s.need(*_TYPES), s.need(*_TYPES)
    if source not in INTEGERS:
        _from_float(s, to, source)
        return
    (value,) = s.sources(source)
    if to in INTEGERS:
        s.result(to, f"clamp({value}, {_limits(to)})" if s.take("sat") else value)
        return
    rounding = (s.take(*ROUNDINGS) or "rn").upper()
    if to not in _PRECISION:
        raise Unsupported
    if rounding != "RN" or to not in FLOATS:
        value = f"sim_round_integer({value}, {_PRECISION[to]}, {rounding})"
    if to in FLOATS:
        s.take("ftz")  # no integer is subnormal
        s.result(to, f"saturate({value})" if s.take("sat") else value)
    else:
        s.result(to, f"sim_narrow({value}, {to.upper()}, {rounding}, {narrowing_flags(s, 'sat')})")


def _widened(code: str, format_: str) -> str:
    if format_ in ("f16", "bf16"):
        return f"widen_{format_}({code})"
    return f"sim_widen({code}, {format_.upper()})"


def _float_sources(s: Statement, source: str) -> list[str]:
    """The values to convert, the lowest element of the result first."""
    if source in FLOATS:
        values = [s.read(operand, source) for operand in reversed(s.operands[1:])]
        return [f"flush_f32({x})" for x in values] if source == "f32" and s.has("ftz") else values
    if source not in _PAIRS:
        return [_widened(s.sources("b16")[0], source)]
    bits = _PAIRS[source]
    (pair,) = s.sources(f"b{2 * bits}")
    codes = (f"{pair} >> {shift} & {(1 << bits) - 1}" for shift in (0, bits))
    return [_widened(code, source.removesuffix("x2")) for code in codes]


def _from_float(s: Statement, to: str, source: str) -> None:
    values = _float_sources(s, source)
    flushes = s.take("ftz") and to == "f32"
    if len(values) != (2 if to in _PAIRS else 1):
        raise Unsupported
    if whole := s.take(*_TO_INTEGER):
        values = [f"__builtin_{_TO_INTEGER[whole]}({values[0]})"]
    if to in INTEGERS:
        s.take("sat")  # it saturates either way
        bits = type_bits(to)
        nan = 1 << (bits - 1) if source == "f64" or bits == 64 else 0
        s.result(to, f"to_{'' if to in SIGNED else 'un'}signed({values[0]}, {bits}, {nan}ull)")
        return
    rounding = (s.take(*ROUNDINGS, "rna") or "rn").upper()
    if to in FLOATS:
        (value,) = values
        if rounding != "RN" and to == "f32":
            value = f"as_f32(sim_narrow({value}, F32, {rounding}, 0))"
        value = f"saturate({value})" if s.take("sat") else value
        s.result(to, f"flush_f32({value})" if flushes else value)
        return
    flags = narrowing_flags(s, "sat", "relu", "satfinite")
    format_ = to.removesuffix("x2").upper()
    codes = [f"sim_narrow({value}, {format_}, {rounding}, {flags})" for value in values]
    s.result("b32", pack(codes, _PAIRS.get(to, 0)))


def _pack_saturated(s: Statement) -> None:
    s.need("sat")
    element = s.need("u16", "s16", "u8", "s8", "u4", "s4", "u2", "s2")
    high, low, *rest = s.sources(s.need("s32"), "s32", *(["b32"] if s.take("b32") else []))
    bits = int(element[1:])
    parts = [f"clamp({x}, {_limits(element)}) & {(1 << bits) - 1}" for x in (low, high)]
    s.result("b32", pack(parts + rest, bits))
