"""Branches, and calls to the functions that the driver provides."""

from ..errors import InvalidPtx, Unsupported
from .operands import Operand, Symbol, Target
from .statement import Statement, items_of, translates


def _jump(s: Statement, target: Operand) -> str:
    if not isinstance(target, Target):
        raise InvalidPtx("a branch has no label to go to")
    s.jumps.append(target.label)
    s.falls_through = False
    if s.labels[target.label] < s.site:
        return f"{{ if (UNLIKELY(t->place->stop)) sim_stopped(t, {s.site}); goto {target.label}; }}"
    return f"goto {target.label};"


@translates("bra")
def _branch(s: Statement) -> None:
    s.take("uni")
    s.emit(_jump(s, s.operands[0]))


@translates("brx")
def _branch_by_index(s: Statement) -> None:
    s.ignore("idx", "uni")
    cases = (f"case {i}: {_jump(s, label)}" for i, label in enumerate(items_of(s.operands[1])))
    s.emit(f"switch ({s.read(s.operands[0], 'u32')}) {{ {' '.join(cases)} }}")
    s.emit(f"sim_trap(t, {s.site});")


@translates("exit", "trap", "brkpt")
def _end(s: Statement) -> None:
    s.emit("return EXITED;" if s.opcode == "exit" else f"sim_trap(t, {s.site});")
    s.falls_through = False


@translates("nanosleep")
def _sleep(s: Statement) -> None:
    s.need("u32")
    s.pause()


@translates("griddepcontrol")
def _order_grids(s: Statement) -> None:
    # Launches never overlap here, so there is nothing to wait for.
    s.need("wait", "launch_dependents")


def _arguments(s: Statement) -> list[str]:
    if not all(isinstance(operand, Symbol) for operand in s.operands):
        raise Unsupported
    return [
        f"*(u{8 * operand.size}*)(t->local + {operand.expression})"
        for operand in s.operands
        if isinstance(operand, Symbol)
    ]


@translates("call")
def _call(s: Statement) -> None:
    if s.take("vprintf"):
        result, format_, values = _arguments(s)
        s.emit(f"{result} = sim_printf(t, {s.site}, {format_}, {values});")
    elif s.take("__assertfail"):
        text, file, line, _function, _character_size = _arguments(s)
        s.emit(f"sim_assert(t, {s.site}, {text}, {file}, {line});")
        s.falls_through = False
    else:
        raise Unsupported
