"""Branches, subroutines, and calls to the functions that the driver provides."""

from collections.abc import Sequence

from ..errors import InvalidPtx, Unsupported
from .operands import Operand, Symbol, Target
from .program import argument_offsets
from .statement import Statement, items_of, translates


def _jump(s: Statement, target: Operand) -> str:
    if not isinstance(target, Target):
        raise InvalidPtx("a branch has no label to go to")
    s.jumps.append(target.label)
    s.falls_through = False
    if s.context.labels[target.label] < s.site:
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


def _symbols(operands: Sequence[Operand]) -> list[Symbol]:
    symbols = [operand for operand in operands if isinstance(operand, Symbol)]
    if len(symbols) < len(operands):
        raise Unsupported
    return symbols


@translates("invoke")
def _invoke(s: Statement) -> None:
    """The call of a subroutine: its address, the subroutines that it may be, and the arguments."""
    pointer, starts, *rest = s.operands
    arguments, frame = _symbols(rest), f"FRAME_{s.routine}"
    slots = [
        f"t->local + t->frame + {frame} + {at}"
        for at in argument_offsets(a.size for a in arguments)
    ]
    s.emit(f"if (UNLIKELY(t->place->stop)) sim_stopped(t, {s.site});")
    s.emit(
        f"if (t->frame + {frame} + LARGEST_FRAME > t->place->local_size) sim_overflow(t, {s.site});"
    )
    for slot, argument in zip(slots, arguments, strict=True):
        s.emit(f"__builtin_memcpy({slot}, t->local + {argument.expression}, {argument.size});")
    s.emit(f"*(u32*)(t->local + t->frame + {frame}) = {s.site};")
    s.emit(f"switch ({s.read(pointer, 'u64')}) {{")
    for start in items_of(starts):
        if isinstance(start, Target):
            s.emit(f"case {start.address}: t->frame += {frame}; goto {start.label};")
    s.emit(f"}} sim_trap(t, {s.site}); resume{s.site}: t->frame -= {frame};")
    s.waits = True
    for slot, argument in zip(slots, arguments, strict=True):
        s.emit(f"__builtin_memcpy(t->local + {argument.expression}, {slot}, {argument.size});")


@translates("return")
def _return(s: Statement) -> None:
    s.emit("t->resume = *(u32*)(t->local + t->frame); goto dispatch;")
    s.falls_through = False


def _arguments(s: Statement) -> list[str]:
    return [f"*(u{8 * a.size}*)(t->local + {a.expression})" for a in _symbols(s.operands)]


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
