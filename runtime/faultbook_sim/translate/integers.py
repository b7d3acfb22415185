"""Integer and bitwise instructions."""

from ..errors import Unsupported
from ..ptx.syntax import type_bits
from .operands import Register
from .statement import BITS, INTEGERS, SIGNED, Statement, translates

# The condition code of add.cc and its kin.
_CARRY = Register(-1, 1)
_FORMULAS = {
    "min": "{0} < {1} ? {0} : {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "neg": "-(u64){0}",
    "abs": "{0} < 0 ? -(u64){0} : (u64){0}",
    "sad": "({0} < {1} ? (u64){1} - {0} : (u64){0} - {1}) + {2}",
}
_LOGIC = {"and": "{} & {}", "or": "{} | {}", "xor": "{} ^ {}", "not": "~{}", "cnot": "!{}"}
# For each mode of prmt, the byte selectors that the low two bits of its operand stand for.
_PERMUTATIONS = {
    "f4e": 0x6543_5432_4321_3210,
    "b4e": 0x0123_7012_6701_5670,
    "rc8": 0x3333_2222_1111_0000,
    "ecl": 0x3333_3222_3211_3210,
    "ecr": 0x3210_2210_1110_0000,
    "rc16": 0x3232_1010_3232_1010,
}


def _doubled(type_: str) -> str:
    return f"{type_[0]}{2 * type_bits(type_)}"


def _modular(type_: str) -> str:
    return "u64" if type_bits(type_) == 64 else "u32"


def integer_arithmetic(s: Statement) -> None:
    type_ = s.need(*INTEGERS)
    if s.opcode in ("add", "sub"):
        _sum(s, type_, *s.sources(type_, type_))
    elif s.opcode in ("mul", "mad"):
        _multiply(s, type_)
    elif s.opcode in ("div", "rem"):
        _divide(s, type_)
    elif formula := _FORMULAS.get(s.opcode):
        arity = sum(f"{{{i}}}" in formula for i in range(3))
        value = formula.format(*s.sources(*[type_] * arity))
        s.result(type_, f"({value}) < 0 ? 0 : ({value})" if s.take("relu") else value)
    else:
        raise Unsupported


def _sum(s: Statement, type_: str, a: str, b: str) -> None:
    sign = "-" if s.opcode.startswith("sub") else "+"
    takes_carry = s.opcode in ("addc", "subc", "madc")
    if s.take("sat"):
        s.result(type_, f"clamp((s64){a} {sign} {b}, -0x80000000ll, 0x7fffffff)")
    elif takes_carry or s.has("cc"):
        # Hardware subtracts by adding ~b and a carry, so after sub.cc the flag means "no borrow".
        b, carry = (f"~{b}", "1") if sign == "-" else (b, "0")
        carry, bits = s.read(_CARRY, "pred") if takes_carry else carry, type_bits(type_)
        s.emit(f"u128 sum = (u128)(u{bits}){a} + (u{bits}){b} + {carry};")
        s.result(type_, "sum")
        if s.take("cc"):
            s.write(_CARRY, "pred", f"sum >> {bits} & 1")
    else:
        s.result(type_, f"({_modular(type_)}){a} {sign} {b}")


@translates("addc", "subc")
def _add_with_carry(s: Statement) -> None:
    type_ = s.need(*INTEGERS)
    _sum(s, type_, *s.sources(type_, type_))


@translates("madc", "mul24", "mad24")
def _other_products(s: Statement) -> None:
    _multiply(s, s.need(*INTEGERS))


def _multiply(s: Statement, type_: str) -> None:
    part, wide = s.need("lo", "hi", "wide"), _doubled(type_)
    result = wide if part == "wide" else type_
    a, b, *addend = s.sources(type_, type_, *[result] * s.opcode.startswith("mad"))
    shift = type_bits(type_)
    if s.opcode.endswith("24"):
        a, b = (f"(({type_})((u32){x} << 8) >> 8)" for x in (a, b))
        shift = 16
    product = f"({_modular(type_)}){a} * {b}" if part == "lo" else f"({wide}){a} * {b}"
    if part == "hi":
        product += f" >> {shift}"
    if addend:
        _sum(s, result, f"(({result})({product}))", addend[0])
    else:
        s.result(result, product)


def _divide(s: Statement, type_: str) -> None:
    # Neither dividing by zero nor overflow traps on a GPU; both would on the host.
    a, b = s.sources(type_, type_)
    value = f"{a} {'/' if s.opcode == 'div' else '%'} {b}"
    if type_ in SIGNED:
        value = f"{b} == -1 ? ({type_}){f'-(u64){a}' if s.opcode == 'div' else 0} : {value}"
    s.result(type_, f"!{b} ? ({type_})-1 : {value}")


@translates(*_LOGIC)
def _logic(s: Statement) -> None:
    type_ = s.need("pred", *BITS)
    formula = _LOGIC["cnot" if (s.opcode, type_) == ("not", "pred") else s.opcode]
    s.result(type_, formula.format(*s.sources(*[type_] * formula.count("{}"))))


@translates("lop3")
def _lookup_logic(s: Statement) -> None:
    a, b, c, _ = s.sources(*[s.need("b32")] * 4)
    table = s.constant(s.operands[4])
    terms = [
        " & ".join(x if row & bit else f"~{x}" for x, bit in ((a, 4), (b, 2), (c, 1)))
        for row in range(8)
        if table >> row & 1
    ]
    s.result("b32", " | ".join(f"({term})" for term in terms) or "0")


@translates("shl", "shr")
def _shift(s: Statement) -> None:
    type_ = s.need(*INTEGERS)
    value, count = s.sources(type_, "u32")
    bits = type_bits(type_)
    if s.opcode == "shr" and type_ in SIGNED:
        s.result(type_, f"{value} >> ({count} < {bits} ? {count} : {bits - 1})")
    else:
        shifted = f"({_modular(type_)}){value} {'<<' if s.opcode == 'shl' else '>>'} {count}"
        s.result(type_, f"{count} < {bits} ? {shifted} : 0")


def _limited(s: Statement, *counts: str) -> list[str]:
    wraps = s.need("wrap", "clamp") == "wrap"
    return [f"({n} & 31)" if wraps else f"({n} < 32 ? {n} : 32)" for n in counts]


@translates("shf")
def _funnel_shift(s: Statement) -> None:
    low, high, count = s.sources(*[s.need("b32")] * 3)
    (count,) = _limited(s, count)
    pair = f"((u64){high} << 32 | {low})"
    s.result("b32", f"{pair} << {count} >> 32" if s.need("l", "r") == "l" else f"{pair} >> {count}")


@translates("bmsk")
def _bit_mask(s: Statement) -> None:
    start, length = _limited(s, *s.sources(s.need("b32"), "b32"))
    s.result("b32", f"low_bits({length}) << {start}")


@translates("szext")
def _extend(s: Statement) -> None:
    type_ = s.need("u32", "s32")
    value, length = s.sources("u32", "u32")
    s.result(
        type_, f"extract_bits({value}, 0, {_limited(s, length)[0]}, 32, {int(type_ in SIGNED)})"
    )


@translates("bfe")
def _extract(s: Statement) -> None:
    type_ = s.need(*INTEGERS)
    arguments = ", ".join(s.sources(type_, "u32", "u32"))
    s.result(type_, f"extract_bits({arguments}, {type_bits(type_)}, {int(type_ in SIGNED)})")


@translates("bfi")
def _insert(s: Statement) -> None:
    type_ = s.need(*BITS)
    s.result(type_, f"insert_bits({', '.join(s.sources(type_, type_, 'u32', 'u32'))})")


@translates("popc", "clz", "brev")
def _count_bits(s: Statement) -> None:
    type_ = s.need("b32", "b64")
    (x,), bits = s.sources(type_), type_bits(type_)
    if s.opcode == "popc":
        s.result("u32", f"__builtin_popcountll({x})")
    elif s.opcode == "clz":
        s.result("u32", f"{x} ? __builtin_clzll({x}) - {64 - bits} : {bits}")
    else:
        s.result(type_, f"sim_reverse_bits({x}) >> {64 - bits}")


@translates("bfind")
def _find_top_bit(s: Statement) -> None:
    type_ = s.need(*INTEGERS)
    (x,) = s.sources(type_)
    s.emit(f"u64 bits = {x} < 0 ? ~{x} : {x};")
    position = "63 - __builtin_clzll(bits)"
    if s.take("shiftamt"):
        position = f"{type_bits(type_) - 1} - ({position})"
    s.result("u32", f"bits ? {position} : -1")


@translates("fns")
def _find_nth_bit(s: Statement) -> None:
    s.result("b32", f"sim_nth_set_bit({', '.join(s.sources(s.need('b32'), 'u32', 's32'))})")


@translates("prmt")
def _permute(s: Statement) -> None:
    a, b, selectors = s.sources(*[s.need("b32")] * 3)
    if mode := s.take(*_PERMUTATIONS):
        selectors = f"{_PERMUTATIONS[mode]:#x}ull >> 16 * ({selectors} & 3)"
    s.result("b32", f"permute({a}, {b}, {selectors})")


@translates("dp4a", "dp2a")
def _dot_product(s: Statement) -> None:
    a_sign, b_sign = s.need("u32", "s32")[0], s.need("u32", "s32")[0]
    a, b, c = s.sources("u32", "u32", "u32")
    a_bits = 8 if s.opcode == "dp4a" else 16
    first = 2 if s.opcode == "dp2a" and s.need("lo", "hi") == "hi" else 0
    terms = (
        f"({a_sign}{a_bits})({a} >> {a_bits * i}) * ({b_sign}8)({b} >> {8 * (first + i)})"
        for i in range(32 // a_bits)
    )
    s.result("u32", " + ".join([c, *terms]))
