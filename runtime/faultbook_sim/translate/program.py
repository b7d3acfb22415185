"""A kernel as one list of steps, with the layout of its memory."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..ptx.syntax import Instruction, Module, Variable
from .operands import (
    Operand,
    Target,
)

REGION_SHIFT = 20
FRAME_ALIGNMENT = 16
_STACK_FRAMES = 256


class FlatInstruction(NamedTuple):
    name: str
    operands: tuple[Operand, ...]
    guard: Operand | None
    origin: Instruction
    routine: int  # 0 for the kernel itself


class Placed(NamedTuple):
    variable: Variable
    offset: int

    @property
    def end(self) -> int:
        return self.offset + self.variable.size


@dataclass
class Program:
    steps: list[FlatInstruction | Target] = field(default_factory=list)
    parameters: list[Placed] = field(default_factory=list)
    shared: list[Placed] = field(default_factory=list)  # region 0 is the dynamic one; these follow
    frames: list[list[Placed]] = field(default_factory=lambda: [[]])  # the kernel's is first
    symbols: list[str] = field(default_factory=list)  # the module's variables that it uses
    dynamic_alignment: int = 16

    @property
    def frame_sizes(self) -> list[int]:
        return [_align(end_of(frame), FRAME_ALIGNMENT) for frame in self.frames]

    @property
    def local_size(self) -> int:
        own, *others = self.frame_sizes
        return own + _STACK_FRAMES * max(others) if others else end_of(self.frames[0])

    @property
    def dynamic_offset(self) -> int:
        return _align(end_of(self.shared), self.dynamic_alignment)


def end_of(area: list[Placed]) -> int:
    return area[-1].end if area else 0


def _align(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def place(area: list[Placed], variable: Variable) -> int:
    area.append(Placed(variable, _align(end_of(area), variable.alignment)))
    return area[-1].offset


def function_address(module: Module, name: str) -> int:
    return FRAME_ALIGNMENT * (1 + list(module.functions).index(name))


def argument_offsets(sizes: Iterable[int]) -> list[int]:
    """Where in a subroutine's frame its results and parameters are."""
    slots = (_align(size, FRAME_ALIGNMENT) for size in sizes)
    return list(itertools.accumulate(slots, initial=FRAME_ALIGNMENT))[:-1]
