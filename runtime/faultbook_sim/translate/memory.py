"""Loads, stores, atomics, fences and address conversion."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InvalidPtx, Unsupported
from ..ptx.syntax import type_bits
from .floats import HALF_ONE, pack
from .operands import Address, Operand, Symbol
from .statement import (
    FLOATS,
    HALVES,
    INTEGERS,
    Statement,
    c_type,
    from_bits,
    items_of,
    to_bits,
    translates,
)

_SPACES = {
    "global": "global",
    "const": "global",
    "shared": "shared",
    "shared::cta": "shared",
    "shared::cluster": "shared",  # every cluster is one block
    "local": "local",
    "param": "param",
    "param::entry": "param",
    "param::func": "param",
}
_WINDOWS = {"shared": "SHARED_SLOT", "local": "LOCAL_SLOT", "param": "PARAM_SLOT"}
_CACHE_HINTS = (
    *("nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt", "weak", "L1::no_allocate"),
    *(f"L2::{size}B" for size in (64, 128, 256)),
    *(f"L{n}::evict_{when}" for n in (1, 2) for when in ("normal", "unchanged", "first", "last")),
)
_SCOPES = ("cta", "cluster", "gpu", "sys")
_ORDERS = ("volatile", "relaxed", "acquire", "release", "acq_rel", "sc")
_VECTORS = ("v2", "v4", "v8")
_RELEASING, _ACQUIRING = ("release", "acq_rel", "sc"), ("acquire", "acq_rel", "sc")
_UPDATES = {
    "add": "old + value",
    "and": "old & value",
    "or": "old | value",
    "xor": "old ^ value",
    "min": "old < value ? old : value",
    "max": "old > value ? old : value",
    "inc": "old >= value ? 0 : old + 1",
    "dec": "old == 0 || old > value ? value : old - 1",
    "exch": "value",
    "cas": "old == value ? swap : old",
}


def take_space(s: Statement) -> str:
    return _SPACES.get(s.take(*_SPACES) or "", "generic")


def take_hints(s: Statement) -> None:
    s.ignore(*_CACHE_HINTS)
    if s.take("L2::cache_hint"):
        s.operands = s.operands[:-1]


def _manner(s: Statement, *flags: str) -> str:
    """The flags of order.h, with the instruction's scope. Every cluster is one block."""
    s.orders = True
    return " | ".join(["0" if s.has("cta", "cluster") else "DEVICE_SCOPE", *flags])


@contextmanager
def _ordered(s: Statement, order: str | None, *flags: str) -> Iterator[None]:
    """Surrounds an access with what its order and scope ask for."""
    if order in _RELEASING:
        s.emit(f"sim_order(t, {_manner(s, 'RELEASES')});")
    if order and not s.has("shared", "shared::cta", "shared::cluster", "local"):
        s.emit(f"sim_strong(t, {_manner(s, *flags)});")
    yield
    if order in _ACQUIRING:
        s.emit(f"sim_order(t, {_manner(s, 'ACQUIRES')});")
    s.ignore(*_SCOPES)


def _generic(address: str, space: str) -> str:
    return f"(SLOT_BASE({_WINDOWS[space]}) + (u32){address})" if space in _WINDOWS else address


def address_of(s: Statement, operand: Operand, space: str, *, generic: bool = False) -> str:
    """The address within `space`, or on request as a generic one."""
    if not isinstance(operand, Address):
        raise InvalidPtx("an operand is not an address")
    address = f"({s.read(operand.base, 'u64')} + {operand.offset}ll)"
    if isinstance(operand.base, Symbol) and space == "generic":
        return _generic(address, operand.base.space)
    return _generic(address, space) if generic else address


def _reach(s: Statement, operand: Operand, space: str, flags: str, size: int) -> str:
    """A checked pointer to the bytes."""
    if space == "param" and isinstance(operand, Address) and isinstance(operand.base, Symbol):
        symbol = operand.base
        space = symbol.space  # a device function's parameters are in local memory
        if 0 <= operand.offset <= symbol.size - size:
            area = "t->local" if space == "local" else "(u8*)t->place->params"
            return f"{area} + {symbol.expression} + {operand.offset}"
    if space in ("shared", "generic"):
        s.shared_width = size
    prefix = "inline" if s.context.inline and space in ("global", "generic", "param") else "sim"
    return (
        f"{prefix}_{space}(t, {address_of(s, operand, space)}, ACCESS({s.site}, {flags}, {size}))"
    )


@translates("ld", "ldu", "st")
def _load_or_store(s: Statement) -> None:
    take_hints(s)
    order, type_ = s.take(*_ORDERS), s.need("b128", *INTEGERS, *FLOATS)
    s.take(*_VECTORS)
    stores = s.opcode == "st"
    values, address = reversed(s.operands) if stores else s.operands
    items = items_of(values)
    flags = ("WRITE" if stores else "READ") + (" | STRONG" if order else "")
    if order and not stores and s.in_loop:
        s.pause()
    width = type_bits(type_) // 8
    used = [i for i, item in enumerate(items) if stores or item in s.context.reused]
    if 0 < len(used) < len(items):
        s.emit(f"t->wanted = {sum((1 << width) - 1 << width * i for i in used)}u;")
        flags += " | PARTIAL"
    element = ("volatile " if order else "") + c_type(type_)
    with _ordered(s, order, *([] if stores else ["OBSERVES"])):
        pointer = _reach(s, address, take_space(s), flags, width * len(items))
        s.emit(f"{element}* p = (void*)({pointer});")
        for i, item in enumerate(items):
            if stores:
                s.emit(f"p[{i}] = {s.read(item, type_)};")
            else:
                s.write(item, type_, f"p[{i}]")


def _update(s: Statement, operation: str, type_: str) -> str:
    if type_ in INTEGERS or (operation, type_) == ("add", "f64"):
        return _UPDATES[operation]
    if (operation, type_) == ("add", "f32"):
        return "flush_f32(flush_f32(old) + flush_f32(value))" if s.has("global") else "old + value"
    if operation != "add":
        raise Unsupported
    s.take("noftz")
    half = type_.removesuffix("x2")
    format_, one = half.upper(), HALF_ONE[half]
    sums = [
        f"sim_half_fma((u16)(old >> {shift}), {one}, (u16)(value >> {shift}), {format_}, 0)"
        for shift in range(0, type_bits(type_), 16)
    ]
    return pack(sums, 16)


@translates("atom", "red")
def _atomic(s: Statement) -> None:
    take_hints(s)
    s.take(*_VECTORS)
    order = s.take(*_ORDERS) or "relaxed"
    operation, type_ = s.need(*_UPDATES), s.need(*INTEGERS, *FLOATS, *HALVES)
    update = _update(s, operation, type_)
    returns = s.opcode == "atom"
    address, values, *swap = s.operands[returns:]
    items, word = items_of(values), f"u{type_bits(type_)}"
    if returns and s.in_loop:
        s.pause()
    flags = "WRITE | STRONG" if operation == "exch" else "READ | WRITE | STRONG"
    with _ordered(s, order, "UPDATES", *["OBSERVES"] * returns):
        pointer = _reach(s, address, take_space(s), flags, type_bits(type_) // 8 * len(items))
        s.emit(f"{word}* p = (void*)({pointer});")
        for i, item in enumerate(items):
            s.emit(f"{{ {c_type(type_)} old, value = {s.read(item, type_)};")
            if swap:
                s.emit(f"{c_type(type_)} swap = {s.read(swap[0], type_)};")
            s.emit(f"{word} seen = __atomic_load_n(p + {i}, __ATOMIC_RELAXED);")
            s.emit(f"do old = {from_bits('seen', type_)};")
            s.emit(f"while (!SWAP_IF_SEEN(p + {i}, &seen, {to_bits(update, type_)}));")
            if returns:
                s.write(items_of(s.operands[0])[i], type_, "old")
            s.emit("}")


@translates("membar", "fence")
def _fence(s: Statement) -> None:
    order = s.take(*_ORDERS) or ("sc" if s.opcode == "membar" else "acq_rel")
    if s.take("proxy"):
        s.need("async")
        take_space(s)
        s.emit("sim_fence(t);")
    elif s.take("mbarrier_init"):
        s.emit("sim_fence(t);")
    else:
        flags = []
        if order in _RELEASING:
            flags.append("RELEASES")
        if order in _ACQUIRING:
            flags.append("ACQUIRES")
        if order == "sc":
            flags.append("SEQUENTIAL")
        s.emit(f"sim_order(t, {_manner(s, *flags)});")
    s.ignore("gl", *_SCOPES)


@translates("prefetch", "prefetchu")
def _prefetch(s: Statement) -> None:
    s.ignore("L1", "L2", *_SPACES, *_CACHE_HINTS)


@translates("createpolicy")
def _cache_policy(s: Statement) -> None:
    s.ignore("fractional", "range", "global", *_CACHE_HINTS)
    s.result(s.need("b64"), "0")


@translates("cvta")
def _convert_address(s: Statement) -> None:
    to_space, space, type_ = s.take("to"), take_space(s), s.need("u64")
    (address,) = s.sources(type_)
    if not to_space:
        s.result(type_, _generic(address, space))
    else:
        s.result(type_, f"(u32){address}" if space in _WINDOWS else address)


@translates("isspacep")
def _test_space(s: Statement) -> None:
    space = _SPACES[s.need("global", "shared", "shared::cta", "shared::cluster", "local", "param")]
    (address,) = s.sources("u64")
    window = _WINDOWS.get(space)
    s.result("pred", f"in_window({address}, {window})" if window else f"is_global({address})")
