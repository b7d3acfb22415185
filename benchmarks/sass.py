"""Finds a CUDA kernel's hot loop in its machine code. It needs no GPU and no driver.

Counts are static, for one thread and one pass of the loop. Both sides of a branch count, as do
predicated instructions.
"""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cuda.pathfinder import find_nvidia_binary_utility

_INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]+\*/\s+(@\S+)?\s*([\w.]+)(.*);")
_INTEGER = re.compile(
    r"U?(I\w+|VI\w+|LOP3?|PLOP3|SHF|LEA|MOV|PRMT|SEL|SGXT|BMSK|BREV|FLO|POPC|F2[FI]\w*"
    r"|[FHD](SET|SEL|MNMX)\w*)|MUFU|CS2R|P2R|R2P"
)


@dataclass
class Instruction:
    guard: str | None
    opcode: str
    modifiers: list[str]
    operands: str
    # Whether a branch jumps over it, but over no MMA.
    skipped: bool = False

    @property
    def is_mma(self) -> bool:
        return self.opcode.endswith("MMA")

    @property
    def is_integer(self) -> bool:
        """With moves, comparisons and conversions, which run at the same half rate."""
        moves_constant = self.opcode == "HFMA2" and "-RZ, RZ" in self.operands
        return moves_constant or bool(_INTEGER.fullmatch(self.opcode))

    @property
    def reads_shared(self) -> bool:
        return self.opcode in ("LDS", "LDSM") and self.guard != "@!PT"

    @property
    def bytes_loaded(self) -> int:
        widths = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16, "256": 32}
        width = next((widths[m] for m in self.modifiers if m in widths), 4)
        return width if self.opcode in ("LDG", "LD") else 0

    @property
    def streams(self) -> bool:
        """Weights, keys and values are what is loaded past the first-level cache."""
        return self.opcode == "LDG" and "NA" in self.modifiers

    @property
    def falls_through(self) -> bool:
        return bool(self.guard or "," in self.operands) or self.opcode not in ("BRA", "EXIT")


def disassemble(cubin: bytes, kernel: str) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        tool = find_nvidia_binary_utility("nvdisasm") or "nvdisasm"
        listing = subprocess.check_output([tool, "-c", file.name], text=True)
    return listing.partition(f"\n.text.{kernel}:\n")[2].partition(".section")[0]


def hot_loop(listing: str) -> list[Instruction]:
    """The shortest of the loops with the most MMAs."""
    code: list[Instruction] = []
    labels = {}
    for line in listing.splitlines():
        if line.endswith(":"):
            labels[line[:-1]] = len(code)
        elif found := _INSTRUCTION.match(line):
            opcode, *modifiers = found[2].split(".")
            code.append(Instruction(found[1], opcode, modifiers, found[3]))
    targets = {
        index: labels[found[1]]
        for index, instruction in enumerate(code)
        if instruction.opcode == "BRA" and (found := re.search(r"`\((.+)\)", instruction.operands))
    }

    for index, target in targets.items():
        if code[index].guard and not any(i.is_mma for i in code[index:target]):
            for instruction in code[index + 1 : target]:
                instruction.skipped = True

    def comes_round(start: int, end: int) -> bool:
        """A slow path placed after the kernel also branches backward, but only to rejoin it."""
        reached = {start}
        for index in range(start, end):
            if index in reached:
                reached.add(targets.get(index, index))
                if code[index].falls_through:
                    reached.add(index + 1)
        return end in reached

    # Of several branches back to one place, the last ends the loop.
    ends = {start: end for end, start in targets.items() if start < end and comes_round(start, end)}
    loops = [code[start : end + 1] for start, end in ends.items()]
    return max(loops, key=lambda loop: (sum(i.is_mma for i in loop), -len(loop)))
