"""Puts a kernel's statements together as a C function."""

from dataclasses import dataclass

from ..errors import InvalidPtx, Unsupported
from ..ptx.syntax import Function, Instruction, Module
from . import collectives, comparisons, control, conversions, liveness, memory  # noqa: F401
from .operands import Register, Target
from .program import Program, Step, flatten
from .statement import TRANSLATORS, Statement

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
    steps: list[Step] = []
    labels: dict[str, int] = {}
    for item in program.steps:
        if isinstance(item, Target):
            labels[item.label] = len(steps)
        else:
            steps.append(item)
    statements = _translate_steps(steps, labels)

    registers = {register for s in statements for register in s.reads | s.writes}
    saved, unset = liveness.analyze(statements, labels, registers)
    fields = sorted(saved, key=lambda register: (-register.bits, register.number))
    lines = [
        '#include "kernel.h"',
        f"#define DYNAMIC_OFFSET {program.dynamic_offset}",
        "typedef struct {",
        *(f"{_declaration(register)};" for register in fields),
        "u8 end; } Registers;",
        *(f"#define {register} saved->{register}" for register in fields),
        "EXPORT u32 sim_kernel(Thread* t, Registers* restrict saved) {",
        *(f"{_declaration(register)};" for register in sorted(registers - saved, key=str)),
        "switch (t->resume) {",
        *(f"case {s.site}: goto resume{s.site};" for s in statements if s.waits),
        "}",
        *(f"{register} = 0;" for register in sorted(unset, key=str)),
        *_body(statements, labels),
        "return EXITED; }\n",
    ]
    size = sum(-(-register.bits // 8) for register in saved) // 16 * 16 + 16
    granule = min((s.shared_width for s in statements if s.shared_width), default=16)
    return Translation(program, "\n".join(lines), [step.origin for step in steps], size, granule)


def _declaration(register: Register) -> str:
    return f"u{max(8, register.bits)} {register}"


def _translate_steps(steps: list[Step], labels: dict[str, int]) -> list[Statement]:
    in_loop = [False] * len(steps)
    for i, step in enumerate(steps):
        if step.operands and isinstance(target := step.operands[0], Target):
            start = labels[target.label]
            in_loop[start : i + 1] = [True] * (i + 1 - start)

    statements = []
    missing: dict[str, None] = {}
    for i, step in enumerate(steps):
        s = Statement(step, i + 1, labels, in_loop=in_loop[i], inline=len(steps) <= _INLINE_LIMIT)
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
    for label in sorted({label for s in statements for label in s.jumps}):
        lines[labels[label]] = f"{label}:; {lines[labels[label]]}"
    return lines
