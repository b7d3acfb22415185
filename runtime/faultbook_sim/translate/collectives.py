"""Instructions that threads execute together. The engine computes their results."""

import re

from ..errors import Unsupported
from .memory import address_of, take_space
from .operands import Operand
from .statement import Statement, items_of, translates

_WHOLE_WARP = "~0u"
_MMA_ELEMENTS = {"f16": 16, "bf16": 16, "tf32": 32, "e4m3": 8, "e5m2": 8}
_MMA_ELEMENTS |= {"s8": 8, "u8": 8, "s4": 4, "u4": 4}


def _receive(s: Statement, *types: str) -> None:
    for i, (operand, type_) in enumerate(zip(items_of(s.operands[0]), types, strict=False)):
        s.write(operand, type_, f"t->out[{i}]")


def _words(s: Statement, *operands: Operand) -> list[str]:
    return [s.read(item, "b32") for operand in operands for item in items_of(operand)]


def _split(value: str) -> list[str]:
    return [value, f"(u64){value} >> 32"]


@translates("bar", "barrier")
def _barrier(s: Statement) -> None:
    if s.take("warp"):
        s.need("sync")
        s.wait("SYNC_WARP", mask=s.read(s.operands[0], "b32"))
        return
    s.take("cta")
    aligned = " | BARRIER_ALIGNED" if s.take("aligned") or s.opcode == "bar" else ""
    kind, operands, vote = s.need("sync", "arrive", "red"), s.operands, []
    if kind == "red":
        kind, operands = s.need("popc", "and", "or"), s.operands[1:-1]
        vote = [s.read(s.operands[-1], "pred")]
    barrier, count = [*_words(s, *operands), "0"][:2]
    s.wait(f"WAIT(BARRIER, (BARRIER_{kind.upper()}{aligned}))", [barrier, count, *vote])
    if vote:
        _receive(s, s.need("u32", "pred"))


@translates("shfl")
def _shuffle(s: Statement) -> None:
    s.need("sync")
    mode = s.need("up", "down", "bfly", "idx")
    *inputs, mask = s.sources(*[s.need("b32")] * 4)
    s.wait(f"WAIT(SHUFFLE, SHUFFLE_{mode.upper()})", inputs, mask)
    _receive(s, "b32", "pred")


@translates("vote")
def _vote(s: Statement) -> None:
    s.need("sync")
    vote, mask = s.sources("pred", "b32")
    s.wait(f"WAIT(VOTE, VOTE_{s.need('all', 'any', 'uni', 'ballot').upper()})", [vote], mask)
    _receive(s, s.need("pred", "b32"))


@translates("match")
def _match(s: Statement) -> None:
    s.need("sync")
    value, mask = s.sources(s.need("b32", "b64"), "b32")
    s.wait(f"WAIT(MATCH, MATCH_{s.need('any', 'all').upper()})", _split(value), mask)
    _receive(s, "b32", "pred")


@translates("redux")
def _reduce(s: Statement) -> None:
    s.need("sync")
    operation = s.need("add", "min", "max", "and", "or", "xor").upper()
    signed = " | REDUCE_SIGNED" if s.need("u32", "s32", "b32") == "s32" else ""
    value, mask = s.sources("b32", "b32")
    s.wait(f"WAIT(REDUCE, (REDUCE_{operation}{signed}))", [value], mask)
    _receive(s, "b32")


@translates("activemask")
def _active_mask(s: Statement) -> None:
    s.wait("ACTIVE_MASK", mask=str(s.site))
    _receive(s, s.need("b32"))


@translates("elect")
def _elect(s: Statement) -> None:
    s.need("sync")
    s.wait("ELECT", mask=s.sources("b32")[0])
    _receive(s, "b32")
    s.write(items_of(s.operands[0])[1], "pred", "t->out[0] == t->index % 32")


@translates("ldmatrix", "stmatrix", "movmatrix")
def _transfer_matrix(s: Statement) -> None:
    for modifier in ("sync", "aligned", "m8n8", "b16"):
        s.need(modifier)
    transposed = " | MATRIX_TRANSPOSED" if s.take("trans") else ""
    if s.opcode == "movmatrix":
        s.wait("MOVE_MATRIX", s.sources("b32"), _WHOLE_WARP)
        _receive(s, "b32")
        return
    count, loads = int(s.need("x1", "x2", "x4")[1]), s.opcode == "ldmatrix"
    s.shared_width = 16
    row = _split(address_of(s, s.operands[loads], take_space(s), generic=True))
    if loads:
        s.wait(f"WAIT(LOAD_MATRIX, ({count}{transposed}))", row, _WHOLE_WARP)
        _receive(s, *["b32"] * count)
    else:
        inputs = row + _words(s, s.operands[1])
        s.wait(f"WAIT(STORE_MATRIX, ({count}{transposed}))", inputs, _WHOLE_WARP)


@translates("mma")
def _multiply_matrices(s: Statement) -> None:
    for modifier in ("sync", "aligned", "row", "col"):
        s.need(modifier)
    shape = s.need(*(word for word in s.modifiers if re.fullmatch(r"m(8|16)n8k\d+", word)))
    rows, _, depth = map(int, re.findall(r"\d+", shape))
    d, a, b, c = (s.need("f32", "s32", *_MMA_ELEMENTS) for _ in range(4))
    if a not in _MMA_ELEMENTS or depth * _MMA_ELEMENTS[a] not in (128, 256):
        raise Unsupported
    b_count = depth * _MMA_ELEMENTS[a] // 128
    variant = [a.upper(), b.upper(), b_count * rows // 8, b_count]
    variant += [int(c == "f16"), int(d == "f16"), int(bool(s.take("satfinite")))]
    what = f"WAIT(MULTIPLY_MATRIX, MMA({', '.join(map(str, variant))}))"
    s.wait(what, _words(s, *s.operands[1:4]), _WHOLE_WARP)
    _receive(s, *["b32"] * 4)
