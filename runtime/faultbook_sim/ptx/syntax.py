"""The parts of a PTX module."""

from dataclasses import dataclass, field
from typing import NamedTuple


class SourceLine(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


# Where an instruction came from: the innermost line first, then those it was inlined at.
Trace = tuple[SourceLine, ...]


def type_bits(name: str) -> int:
    """The width of a type such as `u32`, `bf16` or `f16x2`."""
    if name == "pred":
        return 1
    width, _, count = name.lstrip("bfsut").partition("x")
    return int(width) * int(count or 1)


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    space: str
    type: str
    size: int  # in bytes; 0 for an array of no stated size
    alignment: int
    initializer: tuple[str, ...] = ()
    external: bool = False
    count: int | None = None  # `%r<8>` declares eight registers
    components: int = 1  # of a vector


@dataclass(frozen=True)
class Label:
    name: str


@dataclass(frozen=True)
class Instruction:
    name: str  # with its modifiers, as in `ld.global.u32`
    operands: tuple[str, ...]
    guard: str | None
    line: int
    trace: Trace

    def __str__(self) -> str:
        return f"{self.name} {', '.join(self.operands)}".rstrip()


@dataclass
class Scope:
    statements: list["Instruction | Label | Variable | Scope"] = field(default_factory=list)


@dataclass(eq=False)
class Function:
    name: str
    is_kernel: bool
    results: list[Variable]
    parameters: list[Variable]
    directives: dict[str, tuple[int, ...]]  # `.maxntid 128, 1, 1` and the like
    body: str  # parsed only when a kernel needs it
    line: int


@dataclass
class Module:
    version: tuple[int, int]
    target: str
    variables: dict[str, Variable]
    functions: dict[str, Function]
    files: dict[int, str]
