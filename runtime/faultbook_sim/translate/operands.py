"""Operands with their names resolved."""

import ast
import operator
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass

from ..errors import InvalidPtx, Unsupported
from ..ptx.syntax import type_bits


@dataclass(frozen=True)
class Register:
    number: int
    bits: int
    frame_offset: int | None = None  # a subroutine's registers are on the stack

    def __str__(self) -> str:
        if self.frame_offset is not None:
            return f"(*(u{max(8, self.bits)}*)(t->local + t->frame + {self.frame_offset}))"
        return f"r{self.number + 1}"


@dataclass(frozen=True)
class Literal:
    text: str


@dataclass(frozen=True)
class Special:
    """A read-only register such as %tid.x."""

    expression: str


@dataclass(frozen=True)
class Symbol:
    """A variable, standing for its address within its state space."""

    space: str
    base: str
    size: int
    offset: int = 0

    @property
    def expression(self) -> str:
        return f"({self.base} + {self.offset}ll)"


@dataclass(frozen=True)
class Address:
    base: "Operand"
    offset: int


@dataclass(frozen=True)
class Sum:
    """`register+1`."""

    register: Register
    offset: int


@dataclass(frozen=True)
class Group:
    """A vector `{a, b}`, a list `(a, b)` or a pair of results `a|b`."""

    items: tuple["Operand", ...]


@dataclass(frozen=True)
class Negated:
    predicate: "Operand"


@dataclass(frozen=True)
class Target:
    label: str
    address: int = 0  # of a subroutine, as a function pointer


@dataclass(frozen=True)
class Sink:
    """`_`: a result that is not wanted."""


Operand = Register | Literal | Special | Symbol | Address | Sum | Group | Negated | Target | Sink

_LANE = "(t->index % 32)"
SPECIAL_REGISTERS = {
    **{f"%tid.{axis}": f"t->tid[{i}]" for i, axis in enumerate("xyz")},
    **{
        f"%{name}.{axis}": f"t->place->{name}[{i}]"
        for name in ("ntid", "ctaid", "nctaid")
        for i, axis in enumerate("xyz")
    },
    "%laneid": _LANE,
    "%warpid": "(t->index / 32)",
    "%nwarpid": "64",
    "%smid": "0",
    "%lanemask_eq": f"(1u << {_LANE})",
    "%lanemask_lt": f"((1u << {_LANE}) - 1)",
    "%lanemask_le": f"((2u << {_LANE}) - 1)",
    "%lanemask_ge": f"(~0u << {_LANE})",
    "%lanemask_gt": f"(~1u << {_LANE})",
    "%dynamic_smem_size": "t->place->dynamic_shared",
    "%total_smem_size": "t->place->total_shared",
    **dict.fromkeys(("%clock", "%clock64", "%globaltimer", "%globaltimer_lo"), "sim_nanoseconds()"),
    "WARP_SZ": "32",
}

_OPERATORS: dict[type[ast.AST], Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.LShift: lambda x, count: x << min(count, 64),
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    ast.Invert: operator.invert,
}
_FLOAT_LAYOUTS = {"f32": "<f", "f64": "<d"}


def parse_integer(text: str) -> int:
    digits = text.removesuffix("U")
    try:
        return int(digits, 8 if re.fullmatch(r"-?0\d+", digits) else 0)
    except ValueError:
        raise InvalidPtx(f"{text!r} is not an integer") from None


def evaluate(expression: str) -> int:
    """The value of an integer expression, such as a table for lop3."""

    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(operand))
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
        raise ValueError

    try:
        return value(ast.parse(expression.replace("U", ""), mode="eval").body)
    except (SyntaxError, ValueError):
        raise Unsupported(f"the constant expression {expression}") from None


def literal_bits(text: str, type_: str) -> int:
    """The bits of a constant when it is used as `type_`."""
    value: float
    if found := re.fullmatch(r"(-?)0[fFdD]([0-9a-fA-F]{8}|[0-9a-fA-F]{16})", text):
        width = 4 * len(found[2])
        bits = int(found[2], 16) ^ bool(found[1]) << (width - 1)
        if width == type_bits(type_):
            return bits
        (value,) = struct.unpack(_FLOAT_LAYOUTS[f"f{width}"], bits.to_bytes(width // 8, "little"))
    elif re.fullmatch(r"-?(\d+\.\d*|\d*\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?", text):
        value = float(text)
    elif type_ in _FLOAT_LAYOUTS:
        value = parse_integer(text)
    elif type_ == "pred":
        return int(parse_integer(text) != 0)
    else:
        return parse_integer(text) % (1 << type_bits(type_))
    layout = _FLOAT_LAYOUTS.get(f"f{type_bits(type_)}")
    if layout is None:
        raise InvalidPtx(f"{text} cannot be a .{type_}")
    return int.from_bytes(struct.pack(layout, value), "little")
