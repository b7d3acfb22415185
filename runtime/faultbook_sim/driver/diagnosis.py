"""Puts the engine's record of a fault into words."""

import re
from collections.abc import Sequence

from ..engine.structures import READ, SITE_SHIFT, SPACES, WRITE, FaultKind, RawFault, RawLaunch
from ..ptx.syntax import SourceLine, Trace
from ..records import Dim3, Fault
from ..translate.program import REGION_SHIFT
from .allocations import AddressSpace, Allocation
from .history import History
from .images import Function
from .status import Status

_STATUSES = {
    "out-of-bounds": Status.ILLEGAL_ADDRESS,
    "use-after-free": Status.ILLEGAL_ADDRESS,
    "stack-overflow": Status.ILLEGAL_ADDRESS,
    "misaligned": Status.MISALIGNED_ADDRESS,
    "assert": Status.ASSERT,
    "timeout": Status.LAUNCH_TIMEOUT,
}
_NO_EVENT = "has no event between it and a {other_verb} by {other} on another stream"
_REPORTS = {
    FaultKind.OUT_OF_BOUNDS: ("out-of-bounds", "{access} {place}"),
    FaultKind.MISALIGNED: ("misaligned", "{access} {place}"),
    FaultKind.UNINITIALIZED: ("uninitialized", "{access} finds nothing written {place}"),
    FaultKind.RACE: (
        "race",
        "{access} {place} has no barrier between it and {other}'s {other_verb}",
    ),
    FaultKind.GLOBAL_RACE: ("race", "{access} {place} is not ordered with {other}'s {other_verb}"),
    FaultKind.STREAM_RACE: ("race", "{access} {place} " + _NO_EVENT),
    FaultKind.TOO_LONG: ("timeout", "the launch is too long to be checked for global races"),
    FaultKind.COPY_IN_FLIGHT: (
        "race",
        "{access} {place} comes before {other} has waited for its cp.async",
    ),
    FaultKind.BARRIER_SKIPPED: (
        "divergent-barrier",
        "{other} exited without reaching this barrier",
    ),
    FaultKind.BARRIER_SPLIT: ("divergent-barrier", "{other} waits at a different barrier"),
    FaultKind.BAD_BARRIER: (
        "divergent-barrier",
        "the barrier's number or thread count is invalid, or differs between warps",
    ),
    FaultKind.DEADLOCK: ("deadlock", "this thread and {other} wait for threads that cannot arrive"),
    FaultKind.NOT_IN_MASK: ("divergent-warp", "the mask {mask:#010x} leaves out the calling lane"),
    FaultKind.ABSENT_LANE: (
        "divergent-warp",
        "the shuffle reads lane {other_lane}, which has exited or is not in the mask {mask:#010x}",
    ),
    FaultKind.PARTIAL_WARP: (
        "divergent-warp",
        "all 32 lanes must execute this together, and lane {other_lane} does not",
    ),
    FaultKind.ASSERTION: ("assert", "`{assertion}` failed"),
    FaultKind.TRAP: ("trap", "the kernel trapped"),
    FaultKind.STACK_OVERFLOW: ("stack-overflow", "calls are nested too deeply"),
    FaultKind.STOPPED: ("timeout", "the kernel was still running here when --timeout ran out"),
}
# Code that works on a GPU can trip these, so their reports name the check.
_STRICTER_THAN_HARDWARE = {
    FaultKind.UNINITIALIZED: "uninitialized",
    FaultKind.BARRIER_SKIPPED: "barriers",
    FaultKind.ABSENT_LANE: "shuffles",
    FaultKind.GLOBAL_RACE: "global-races",
    FaultKind.TOO_LONG: "global-races",
}
_TOOLKIT_HEADER = re.compile(r"/(nvidia|cuda[^/]*)/(.+/)?include/|__nv_nvrtc_builtin_header")


def user_line(trace: Trace) -> SourceLine | None:
    """The innermost line that is not in one of CUDA's headers."""
    return next(
        (line for line in trace if not _TOOLKIT_HEADER.search(line.file)),
        trace[0] if trace else None,
    )


def _verb(access: int) -> str:
    if access & READ and access & WRITE:
        return "atomic update"
    return "read" if access & READ else "write"


def _readable(symbol: str) -> str:
    """The last name in a mangled one: `tile` for `_ZZ4gemmE4tile`."""
    for found in re.finditer(r"E(\d+)", symbol if symbol.startswith("_Z") else ""):
        rest, length = symbol[found.end() :], int(found[1])
        if len(rest) >= length and re.fullmatch(r"(_+\d+_?)?", rest[length:]):
            return rest[:length]
    return symbol


def _within(offset: int, what: str) -> str:
    return (
        f"{-offset} bytes before the {what}" if offset < 0 else f"at offset {offset} of the {what}"
    )


def _unravel(index: int, shape: Sequence[int]) -> Dim3:
    x, y, _ = shape
    return (index % x, index // x % y, index // x // y)


def _trace(function: Function, access: int) -> Trace:
    site = access >> SITE_SHIFT
    return function.module.image.trace(function.translation.sites[site - 1]) if site else ()


def _where(function: Function, access: int) -> list[str]:
    if not (site := access >> SITE_SHIFT):
        return []
    instruction, trace = function.translation.sites[site - 1], _trace(function, access)
    lines = [f"{'inlined at' if i else 'at'} {line}" for i, line in enumerate(trace)]
    lines = lines or ["at an unknown line (compile with -lineinfo)"]
    return [*lines, f"PTX line {instruction.line}: {instruction}"]


def _rival(fault: RawFault, history: History) -> tuple[str, list[str]]:
    function = history.rival_at(fault.other_tick).function
    if not isinstance(function, Function):
        return "a copy or fill", []
    return f"kernel {function.name}", _where(function, fault.other_access)


def _was(other: str, lines: list[str]) -> list[str]:
    return [f"{other} was", *(f"  {line}" for line in lines)] if lines else []


class _Scene:
    def __init__(self, launch: RawLaunch, function: Function, memory: AddressSpace) -> None:
        self.launch, self.fault, self.function, self.memory = launch, launch.fault, function, memory

    def other(self) -> tuple[str, list[str]]:
        """The other party of a race or a divergence, and where it was."""
        fault = self.fault
        if fault.kind == FaultKind.STREAM_RACE:
            return _rival(fault, self.function.context.history)
        other = f"thread {_unravel(fault.other_thread, self.launch.block)}"
        if fault.kind == FaultKind.GLOBAL_RACE:
            other = f"block {_unravel(fault.other_block, self.launch.grid)}, {other}"
        return other, _where(self.function, fault.other_access)

    def place(self) -> str:
        address, space = self.fault.address, SPACES[self.fault.space]
        if space == "global":
            return self._global_place(address)
        if space == "shared":
            return self._shared_place(address)
        if space == "local":
            return f"at offset {address} of the {self.launch.local_size} bytes of local memory"
        return f"at offset {address} of the {self.launch.param_size} bytes of parameters"

    def _global_place(self, address: int) -> str:
        allocation = self.memory.containing(address) or self.memory.nearest(address)
        if allocation is None:
            hint = "a null pointer" if address < 1 << 20 else "neither device nor pinned memory"
            return f"at {address:#x}, which is {hint}"
        place = _within(address - allocation.address, allocation.describe())
        if allocation.native is None:
            return f"{place}, which was freed"
        if allocation.context is not self.function.context:
            return f"{place}, which belongs to another context"
        return place

    def _shared_place(self, address: int) -> str:
        program = self.function.translation.program
        region = (address + (1 << REGION_SHIFT - 1)) >> REGION_SHIFT
        offset = address - (region << REGION_SHIFT)
        if region == 1:
            what = f"{self.launch.dynamic_shared} bytes of dynamic shared memory"
            return _within(offset - program.dynamic_offset, what)
        if 0 <= region - 2 < len(program.shared):
            variable, start = program.shared[region - 2]
            what = f"shared variable {_readable(variable.name)} of {variable.size} bytes"
            return _within(offset - start, what)
        return f"at {address:#x}, which is not in shared memory"


def diagnose(launch: RawLaunch, function: Function, memory: AddressSpace) -> Fault:
    scene, raw = _Scene(launch, function, memory), launch.fault
    kind, template = _REPORTS[FaultKind(raw.kind)]
    file, _, assertion = raw.text.decode(errors="replace").partition("\n")
    other, elsewhere = scene.other() if "{other}" in template else ("", [])
    message = template.format(
        access=f"a {_verb(raw.access)} of {raw.access & 0xFF} bytes".replace("a a", "an a"),
        place=scene.place(),
        other=other,
        other_verb=_verb(raw.other_access),
        other_lane=raw.other_thread % 32,
        mask=raw.address,
        assertion=assertion,
    )
    source, where = user_line(_trace(function, raw.access)), _where(function, raw.access)
    if kind == "assert":
        source = SourceLine(file, raw.address)
        where = [f"at {source}"]
    elif kind == "out-of-bounds" and SPACES[raw.space] == "global":
        allocation = memory.nearest(raw.address)
        kind = "use-after-free" if allocation and allocation.native is None else kind
    where += _was(other, elsewhere)
    if check := _STRICTER_THAN_HARDWARE.get(FaultKind(raw.kind)):
        where.append(f"if this is intended, leave `{check}` out of --checks")
    status = _STATUSES.get(kind, Status.LAUNCH_FAILED)
    if raw.kind == FaultKind.NOT_IN_MASK:
        status = Status.ILLEGAL_INSTRUCTION
    block, thread = (raw.block[0], raw.block[1], raw.block[2]), _unravel(raw.thread, launch.block)
    return Fault(
        kind=kind,
        status=int(status),
        message=message,
        kernel=function.name,
        block=block,
        thread=thread,
        file=source.file if source else None,
        line=source.line if source else None,
        details=(f"in kernel {function.name}, block {block}, thread {thread}", *where),
    )


def diagnose_copy(raw: RawFault, allocation: Allocation, history: History) -> Fault:
    other, elsewhere = _rival(raw, history)
    place = _within(raw.address - allocation.address, allocation.describe())
    ending = _NO_EVENT.format(other=other, other_verb=_verb(raw.other_access))
    return Fault(
        kind="race",
        status=int(Status.LAUNCH_FAILED),
        message=f"a {_verb(raw.access)} by a copy or fill {place} {ending}",
        details=tuple(_was(other, elsewhere)),
    )
