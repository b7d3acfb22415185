"""wgmma with A in registers and B in 128-byte swizzled rows, in terms of ldmatrix and mma.

Each warp does its own 16 rows at once, so there is never anything to wait for.
"""

import re

from .operands import Address, Group, Literal, Operand, Register
from .program import REGION_SHIFT, FlatInstruction
from .statement import Statement, items_of, translates

_NAME = re.compile(r"wgmma\.mma_async\.sync\.aligned\.m64n\d+k16\.f32\.(b?f16)\.\1")
# Add to the sums, negate neither operand, and do not transpose B.
_PLAIN = tuple(map(Literal, "1110"))
# No kernel has this many registers of its own.
_ROW, *_B = (Register(10**7 + i, 32) for i in range(5))


def expand(step: FlatInstruction) -> list[FlatInstruction]:
    """Replaces wgmma.mma_async by a load and an mma for each eight columns of its result."""
    match = _NAME.fullmatch(step.name)
    if not (match and isinstance(step.operands[1], Group) and step.operands[3:] == _PLAIN):
        return [step]
    sums, a, descriptor = items_of(step.operands[0]), *step.operands[1:3]
    mma, steps = f"mma.sync.aligned.m16n8k16.row.col.f32.{match[1]}.{match[1]}.f32", []

    def add(name: str, *operands: Operand) -> None:
        steps.append(step._replace(name=name, operands=operands))

    for octet in range(len(sums) // 4):
        if octet % 2 == 0:
            count = min(len(sums) // 2 - 2 * octet, 4)
            add("wgmma.row", _ROW, descriptor, Literal(str(octet)))
            load = f"ldmatrix.sync.aligned.m8n8.x{count}.shared.b16"
            add(load, Group(tuple(_B[:count])), Address(_ROW, 0))
        own, b = Group(sums[4 * octet :][:4]), Group(tuple(_B[octet % 2 * 2 :][:2]))
        add(mma, own, a, b, own)
    return steps


@translates("wgmma")
def _row_or_order(s: Statement) -> None:
    if not s.take("row"):
        s.need("fence", "commit_group", "wait_group")
        s.ignore("sync", "aligned")
        return
    descriptor, octet = s.sources("u64", "u32")
    s.emit(f"u64 d = {descriptor}, lane = t->index % 32;")
    s.emit(f"if (d >> 49 != 1 << 13) sim_trap(t, {s.site});")
    s.emit(f"u32 at = 16 * (d % 16384 + (d >> 32) % 16384 * ({octet} + lane / 16));")
    s.emit("at += lane % 8 * 128 + lane / 8 % 2 * 16;")
    # A descriptor has no room for the region, so it is taken to be the dynamic one.
    s.result("u32", f"{1 << REGION_SHIFT} + (at ^ (at >> 3 & 0x70))")
