"""One instruction on its way to C, and the table of the functions that translate them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..errors import InvalidPtx, Unsupported
from ..ptx.syntax import type_bits
from .operands import (
    Group,
    Literal,
    Negated,
    Operand,
    Register,
    Sink,
    Special,
    Sum,
    Symbol,
    literal_bits,
)
from .program import FlatInstruction

SIGNED = ("s8", "s16", "s32", "s64")
UNSIGNED = ("u8", "u16", "u32", "u64")
BITS = ("b8", "b16", "b32", "b64")
INTEGERS = SIGNED + UNSIGNED + BITS
FLOATS = ("f32", "f64")
HALVES = ("f16", "bf16", "f16x2", "bf16x2")
ROUNDINGS = ("rn", "rz", "rm", "rp")


def c_type(type_: str) -> str:
    """The C type that holds a value of a PTX type. Narrow floats are held as their bits."""
    return type_ if type_ in SIGNED + FLOATS else f"u{max(8, type_bits(type_))}"


def from_bits(expression: str, type_: str) -> str:
    return f"as_{type_}({expression})" if type_ in FLOATS else f"(({c_type(type_)}){expression})"


def to_bits(expression: str, type_: str) -> str:
    return f"{type_}_bits({expression})" if type_ in FLOATS else f"({c_type(type_)})({expression})"


def items_of(operand: Operand) -> tuple[Operand, ...]:
    return operand.items if isinstance(operand, Group) else (operand,)


class Context(NamedTuple):
    """What a statement needs to know of the whole kernel."""

    labels: dict[str, int]  # the index of the step that each stands before
    in_loop: list[bool]
    reused: set[Operand]  # those that appear more than once
    inline: bool  # whether to inline bounds checks


class Statement:
    """Collects the C for a step, and the registers that it reads and writes.

    A translator takes each modifier that it honours. One that is left over refuses the
    instruction, so that nothing is ever run with part of its meaning ignored.
    """

    def __init__(self, step: FlatInstruction, site: int, context: Context) -> None:
        self.opcode, *self.modifiers = step.name.split(".")
        self.operands = step.operands
        self.routine = step.routine
        self.site = site
        self.context = context
        self.in_loop = context.in_loop[site - 1]
        self.code: list[str] = []
        self.reads: set[Register] = set()
        self.writes: set[Register] = set()
        self.jumps: list[str] = []
        self.falls_through = True
        self.waits = False
        self.reads_after_waiting = False
        self.orders = False  # whether it needs order.h
        self.shared_width: int | None = None
        self.guard = self.read(step.guard, "pred") if step.guard else None

    def take(self, *choices: str) -> str | None:
        """Removes and returns the first modifier that is among the choices."""
        found = next((modifier for modifier in self.modifiers if modifier in choices), None)
        if found is not None:
            self.modifiers.remove(found)
        return found

    def need(self, *choices: str) -> str:
        found = self.take(*choices)
        if found is None:
            raise Unsupported
        return found

    def ignore(self, *choices: str) -> None:
        self.modifiers = [modifier for modifier in self.modifiers if modifier not in choices]

    def has(self, *choices: str) -> bool:
        return any(modifier in choices for modifier in self.modifiers)

    def emit(self, code: str) -> None:
        self.code.append(code)

    def read(self, operand: Operand, type_: str) -> str:
        match operand:
            case Register():
                self.reads.add(operand)
                return from_bits(str(operand), type_)
            case Literal():
                return from_bits(f"{literal_bits(operand.text, type_):#x}ull", type_)
            case Special() | Symbol():
                return from_bits(operand.expression, type_)
            case Sum() if type_ in INTEGERS:
                return from_bits(
                    f"({self.read(operand.register, 'u64')} + {operand.offset}ll)", type_
                )
            case Negated():
                return f"(!{self.read(operand.predicate, 'pred')})"
        raise InvalidPtx("an operand is not a value")

    def constant(self, operand: Operand) -> int:
        if not isinstance(operand, Literal):
            raise InvalidPtx("an operand is not a constant")
        return literal_bits(operand.text, "u32")

    def sources(self, *types: str) -> list[str]:
        """Reads the operands after the first."""
        if len(self.operands) != 1 + len(types):
            raise Unsupported
        return [self.read(*pair) for pair in zip(self.operands[1:], types, strict=True)]

    def write(self, operand: Operand, type_: str, expression: str) -> None:
        if isinstance(operand, Register):
            self.writes.add(operand)
            self.emit(f"{operand} = {to_bits(expression, type_)};")
        elif not isinstance(operand, Sink):
            raise InvalidPtx("a result is not a register")

    def result(self, type_: str, expression: str) -> None:
        self.write(self.operands[0], type_, expression)

    def wait(self, what: str, inputs: Sequence[str] = (), mask: str | None = None) -> None:
        """Returns to the scheduler. What is emitted next runs when the thread resumes."""
        self.code += [f"t->in[{i}] = {value};" for i, value in enumerate(inputs)]
        if mask is not None:
            self.emit(f"t->mask = {mask};")
        self.emit(f"t->resume = {self.site}; return {what}; resume{self.site}:;")
        self.waits = True

    def pause(self) -> None:
        """Lets other threads run, as this one may be spinning until one of them writes."""
        self.wait("PAUSED")
        self.reads_after_waiting = True


Translator = Callable[[Statement], None]
TRANSLATORS: dict[str, Translator] = {}


def translates(*opcodes: str) -> Callable[[Translator], Translator]:
    def register(translator: Translator) -> Translator:
        TRANSLATORS.update(dict.fromkeys(opcodes, translator))
        return translator

    return register
