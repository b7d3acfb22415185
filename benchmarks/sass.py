"""Finds a CUDA kernel's loops in its machine code. It needs no GPU and no driver.

Counts are static, for one thread and one pass of the loop. Both sides of a branch count, as do
predicated instructions.
"""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from cuda.pathfinder import find_nvidia_binary_utility

_INSTRUCTION = re.compile(r"\s*/\*[0-9a-f]+\*/\s+(@\S+)?\s*([\w.]+)(.*);")
_PLACE = re.compile(r'\s*//## File "(.+?)", line (\d+)')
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
    # The file and the line that it was compiled from, and those where that was inlined.
    places: list[tuple[str, int]]
    # Whether a branch jumps over it, but over no MMA.
    skipped: bool = False

    @property
    def is_mma(self) -> bool:
        return self.opcode.endswith("MMA")

    @property
    def is_integer(self) -> bool:
        """With moves, comparisons and conversions, which run at the same half rate."""
        moves_constant = self.opcode == "HFMA2" and "-RZ, RZ" in self.operands
        return self.runs and (moves_constant or bool(_INTEGER.fullmatch(self.opcode)))

    @property
    def runs(self) -> bool:
        """The compiler fills waits with instructions whose guard is never true."""
        return self.guard not in ("@!PT", "@!UPT")

    @property
    def reads_shared(self) -> bool:
        return self.opcode in ("LDS", "LDSM") and self.runs

    @property
    def bytes_loaded(self) -> int:
        widths = {"U8": 1, "S8": 1, "U16": 2, "S16": 2, "64": 8, "128": 16, "256": 32}
        width = next((widths[m] for m in self.modifiers if m in widths), 4)
        return width if self.opcode in ("LDG", "LD", "LDGSTS") else 0

    @property
    def streams(self) -> bool:
        """Keys and values are what is loaded past the first-level cache."""
        return self.opcode == "LDG" and "NA" in self.modifiers

    @property
    def falls_through(self) -> bool:
        return bool(self.guard or "," in self.operands) or self.opcode not in ("BRA", "EXIT")


def disassemble(cubin: bytes, kernel: str) -> str:
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        tool = find_nvidia_binary_utility("nvdisasm") or "nvdisasm"
        listing = subprocess.check_output([tool, "-c", "-gi", file.name], text=True)
    return listing.partition(f"\n.text.{kernel}:\n")[2].partition(".section")[0]


def loops(listing: str) -> list[list[Instruction]]:
    code: list[Instruction] = []
    labels, places = {}, []
    for before, line in pairwise(["", *listing.splitlines()]):
        if line.endswith(":"):
            labels[line[:-1]] = len(code)
        elif found := _PLACE.match(line):
            places = [*places * bool(_PLACE.match(before)), (Path(found[1]).name, int(found[2]))]
        elif found := _INSTRUCTION.match(line):
            opcode, *modifiers = found[2].split(".")
            code.append(Instruction(found[1], opcode, modifiers, found[3], places))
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
    return [code[start : end + 1] for start, end in ends.items()]
