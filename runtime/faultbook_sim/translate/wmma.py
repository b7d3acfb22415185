"""The wmma instructions, for 16-bit and 8-bit elements, in terms of mma's tiles.

A fragment's layout is opaque to programs. Here it is a series of the fragments that mma takes.
"""

import re
from collections.abc import Iterator

from ..errors import Unsupported
from ..ptx.syntax import type_bits
from .floats import pack
from .memory import address_of, take_space
from .operands import Group
from .program import FlatInstruction
from .statement import Statement, items_of, translates

_SHAPES = ("m16n16k16", "m32n8k16", "m8n32k16")
_DEPTH = 16


def _dimensions(shape: str) -> tuple[int, int, int]:
    """The rows and columns of the result, and the rows of each of its tiles."""
    rows, columns, _ = map(int, re.findall(r"\d+", shape))
    return rows, columns, min(rows, 16)


def expand(step: FlatInstruction) -> list[FlatInstruction]:
    """Replaces wmma.mma by an mma for each tile of its result."""
    words = step.name.split(".")
    shape = next((word for word in words if word in _SHAPES), None)
    if words[:2] != ["wmma", "mma"] or shape is None:
        return [step]
    types = [word for word in words if re.fullmatch(r"b?[fsu]\d+", word)]
    d_type, a_type, b_type, c_type = (
        types if len(types) == 4 else (types[0], "f16", "f16", types[-1])
    )
    rows, columns, height = _dimensions(shape)
    name = f"mma.sync.aligned.m{height}n8k16.row.col.{d_type}.{a_type}.{b_type}.{c_type}"

    def part(operand: int, index: int, elements: int, type_: str) -> Group:
        count = elements * type_bits(type_) // 32 // 32
        return Group(items_of(step.operands[operand])[index * count : (index + 1) * count])

    tiles = [(down, across) for down in range(rows // height) for across in range(columns // 8)]
    return [
        step._replace(
            name=name + ".satfinite" * ("satfinite" in words),
            operands=(
                part(0, i, height * 8, d_type),
                part(1, down, height * _DEPTH, a_type),
                part(2, across, 8 * _DEPTH, b_type),
                part(3, i, height * 8, c_type),
            ),
        )
        for i, (down, across) in enumerate(tiles)
    ]


def _elements(matrix: str, shape: str, bits: int) -> Iterator[tuple[str, str]]:
    """The row and column of each element that a lane holds, as C expressions."""
    rows, columns, height = _dimensions(shape)
    run = 32 // bits if matrix in "ab" else 2
    steps = range(0, _DEPTH, 4 * run)
    if matrix == "a":
        corners = [
            (top + half, k)
            for top in range(0, rows, height)
            for k in steps
            for half in range(0, height, 8)
        ]
    elif matrix == "b":
        corners = [(left, k) for left in range(0, columns, 8) for k in steps]
    else:
        tops, lefts = range(0, rows, height), range(0, columns, 8)
        corners = [
            (top + half, left) for top in tops for left in lefts for half in range(0, height, 8)
        ]
    for outer, inner in corners:
        for i in range(run):
            place = f"(lane / 4 + {outer})", f"(lane % 4 * {run} + {inner + i})"
            yield (place[1], place[0]) if matrix == "b" else place


@translates("wmma")
def _transfer(s: Statement) -> None:
    loads, matrix = s.need("load", "store") == "load", s.need("a", "b", "c", "d")
    s.ignore("sync", "aligned")
    by_rows, shape = s.need("row", "col") == "row", s.need(*_SHAPES)
    bits = type_bits(s.need("f16", "bf16", "s8", "u8", "f32", "s32"))
    if len(s.operands) != 3:
        raise Unsupported
    base = address_of(s, s.operands[loads], take_space(s), generic=True)
    registers, size = items_of(s.operands[not loads]), bits // 8
    s.shared_width = size
    s.emit(f"u64 base = {base}, stride = {s.read(s.operands[2], 'u32')}, lane = t->index % 32;")
    # The matrix must start on 32 bytes, and each of its rows on 16.
    s.emit(f"u64 pitch = stride * {size};")
    s.emit(f"if (base % 32 || pitch % 16) sim_misaligned(t, {s.site}, base, pitch);")
    access = f"ACCESS({s.site}, {'READ' if loads else 'WRITE'}, {size})"
    indices = (
        f"{row} * stride + {column}" if by_rows else f"{column} * stride + {row}"
        for row, column in _elements(matrix, shape, bits)
    )
    places = [
        f"*(u{bits}*)sim_generic(t, base + ({index}) * {size}, {access})" for index in indices
    ]
    per_word = 32 // bits
    words = [places[i : i + per_word] for i in range(0, len(places), per_word)]
    for i, register in enumerate(registers):
        if not loads:
            word = s.read(register, "b32")
            s.code += [f"{place} = {word} >> {bits * j};" for j, place in enumerate(words[i])]
        elif i < len(words):
            s.write(register, "b32", pack(words[i], bits))
        else:  # f16 operands have room for their elements several times over
            s.write(register, "b32", s.read(registers[i % len(words)], "b32"))
