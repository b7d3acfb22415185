"""Puts a kernel's statements together as a C function."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ..errors import InvalidPtx, Unsupported
from ..ptx.syntax import Function, Instruction, Module
from . import (  # noqa: F401
    asynchronous,
    collectives,
    comparisons,
    control,
    conversions,
    liveness,
    wgmma,
    wmma,
)
from .flatten import flatten
from .operands import Address, Group, Negated, Operand, Register, Sum, Target
from .program import FlatInstruction, Program
from .statement import TRANSLATORS, Context, Statement

# Inlined bounds checks run faster and compile slower, so they are kept for
# kernels of up to this many instructions.
_INLINE_LIMIT = 3000


@dataclass(frozen=True)
class Translation:
    program: Program
    source: str
    sites: list[Instruction]  # by the number that the engine reports, less one
    register_size: int
    shared_granule: int


def translate(module: Module, kernel: Function) -> Translation:
    program = flatten(module, kernel)
    steps: list[FlatInstruction] = []
    labels: dict[str, int] = {}
    for item in program.steps:
        if isinstance(item, Target):
            labels[item.label] = len(steps)
        else:
            steps += [step for part in wmma.expand(item) for step in wgmma.expand(part)]
    statements = _translate_steps(steps, labels)

    registers = {register for s in statements for register in s.reads | s.writes}
    registers -= {register for register in registers if register.frame_offset is not None}
    saved, unset = liveness.analyze(statements, labels, registers)
    fields = sorted(saved, key=lambda register: (-register.bits, register.number))
    lines = [
        '#include "kernel.h"',
        *['#include "order.h"'] * any(s.orders for s in statements),
        f"#define DYNAMIC_OFFSET {program.dynamic_offset}",
        *(f"#define FRAME_{i} {size}" for i, size in enumerate(program.frame_sizes)),
        f"#define LARGEST_FRAME {max(program.frame_sizes[1:], default=0)}",
        "typedef struct {",
        *(f"{_declaration(register)};" for register in fields),
        "u8 end; } Registers;",
        *(f"#define {register} saved->{register}" for register in fields),
        "EXPORT u32 sim_kernel(Thread* t, Registers* restrict saved) {",
        *(f"{_declaration(register)};" for register in sorted(registers - saved, key=str)),
        "dispatch: switch (t->resume) {",
        *(f"case {s.site}: goto resume{s.site};" for s in statements if s.waits),
        "}",
        # On a GPU these hold whatever was left in them. All ones is a NaN, which shows when used.
        *(f"{r} = {'~0ull' if r.bits > 1 else 0};" for r in sorted(unset, key=str)),
        *_body(statements, labels),
        "return EXITED; }\n",
    ]
    size = sum(-(-register.bits // 8) for register in saved) // 16 * 16 + 16
    granule = min((s.shared_width for s in statements if s.shared_width), default=16)
    return Translation(program, "\n".join(lines), [step.origin for step in steps], size, granule)


def _declaration(register: Register) -> str:
    return f"u{max(8, register.bits)} {register}"


def _leaves(operand: Operand) -> Iterator[Operand]:
    match operand:
        case Group(items):
            for item in items:
                yield from _leaves(item)
        case Address(inner) | Sum(inner) | Negated(inner):
            yield inner
        case _:
            yield operand


def _context(steps: list[FlatInstruction], labels: dict[str, int]) -> Context:
    in_loop = [False] * len(steps)
    for i, step in enumerate(steps):
        if step.name.startswith("bra") and isinstance(target := step.operands[0], Target):
            start = labels[target.label]
            in_loop[start : i + 1] = [True] * (i + 1 - start)
        # A subroutine may be called from a loop.
        in_loop[i] |= step.routine > 0
    counts = Counter(leaf for step in steps for leaf in _leaves(Group(step.operands)))
    reused = {operand for operand, count in counts.items() if count > 1}
    return Context(labels, in_loop, reused, len(steps) <= _INLINE_LIMIT)


def _translate_steps(steps: list[FlatInstruction], labels: dict[str, int]) -> list[Statement]:
    context = _context(steps, labels)
    statements = []
    missing: dict[str, None] = {}
    for i, step in enumerate(steps):
        s = Statement(step, i + 1, context)
        try:
            if s.opcode not in TRANSLATORS:
                raise Unsupported
            TRANSLATORS[s.opcode](s)
            if s.modifiers:
                raise Unsupported
        except Unsupported:
            called = step.name.removeprefix("call.")
            missing[f"the {'function' if s.opcode == 'call' else 'instruction'} {called}"] = None
        except (InvalidPtx, IndexError, ValueError) as error:
            raise InvalidPtx(f"line {step.origin.line}, `{step.origin}`: {error}") from error
        statements.append(s)
    if missing:
        raise Unsupported(", ".join(missing))
    return statements


def _body(statements: list[Statement], labels: dict[str, int]) -> list[str]:
    lines = [f"{f'if ({s.guard}) ' if s.guard else ''}{{ {' '.join(s.code)} }}" for s in statements]
    lines.append("")
    for label in labels:
        lines[labels[label]] = f"{label}:; {lines[labels[label]]}"
    return lines
