"""Finds the registers that must outlive a return to the scheduler."""

from .operands import Register
from .statement import Statement


def _bits(registers: set[Register]) -> int:
    # The carry flag is register -1.
    return sum(1 << register.number + 1 for register in registers)


def analyze(
    statements: list[Statement], labels: dict[str, int], registers: set[Register]
) -> tuple[set[Register], set[Register]]:
    """The registers that are live across some wait, and those read before any write."""
    reads = [_bits(s.reads) for s in statements]
    kept = [~0 if s.guard else ~_bits(s.writes) for s in statements]
    successors = [
        [labels[label] for label in s.jumps] + ([i + 1] if s.falls_through or s.guard else [])
        for i, s in enumerate(statements)
    ]
    live, saved, changed = [0] * (len(statements) + 1), 0, True
    while changed:
        changed = False
        for i in reversed(range(len(statements))):
            through = 0
            for successor in successors[i]:
                through |= live[successor]
            through &= kept[i]
            before = through | reads[i]
            if statements[i].waits:
                saved |= before if statements[i].reads_after_waiting else through
            changed |= before != live[i]
            live[i] = before

    def among(bits: int) -> set[Register]:
        return {register for register in registers if bits >> register.number + 1 & 1}

    return among(saved), among(live[0])
