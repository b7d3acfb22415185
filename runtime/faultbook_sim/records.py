"""What the simulator tells its user about a run."""

from dataclasses import dataclass
from typing import SupportsInt

Dim3 = tuple[int, int, int]


@dataclass(frozen=True, kw_only=True)
class Fault:
    """Something that a kernel, or a queued copy, did wrong. `str` gives the printed report."""

    kind: str
    status: int
    message: str
    kernel: str | None = None
    block: Dim3 | None = None
    thread: Dim3 | None = None
    file: str | None = None
    line: int | None = None
    details: tuple[str, ...] = ()

    def __str__(self) -> str:
        return "\n  ".join([f"{self.kind}: {self.message}", *self.details])


@dataclass(frozen=True, kw_only=True)
class Access:
    """The traffic of one instruction to one allocation, over a whole launch."""

    instruction: str
    file: str | None
    line: int | None
    space: str  # global, shared or local
    reads: bool
    writes: bool
    width: int  # bytes per thread
    allocation: int | None  # the address of the global allocation
    requests: int  # executions by a warp
    bytes: int
    sectors: int  # the 32-byte sectors of global memory that each request touched, summed
    bank_conflicts: int  # passes over shared memory beyond the fewest possible
    worst_bank_conflict: int  # 1 is none, 2 is two-way


@dataclass(frozen=True)
class Counters:
    """A launch's memory traffic. Bytes, widths and sectors are those of global memory."""

    accesses: tuple[Access, ...]

    def of(self, allocation: SupportsInt) -> "Counters":
        """The traffic to the allocation that starts at this address."""
        return Counters(tuple(a for a in self.accesses if a.allocation == int(allocation)))

    def _global(self, *, writes: bool) -> list[Access]:
        return [
            a for a in self.accesses if a.space == "global" and (a.writes if writes else a.reads)
        ]

    @property
    def bytes_read(self) -> int:
        return sum(access.bytes for access in self._global(writes=False))

    @property
    def bytes_written(self) -> int:
        return sum(access.bytes for access in self._global(writes=True))

    @property
    def sectors_read(self) -> int:
        return sum(access.sectors for access in self._global(writes=False))

    @property
    def sectors_written(self) -> int:
        return sum(access.sectors for access in self._global(writes=True))

    @property
    def load_widths(self) -> dict[int, int]:
        """Bytes read, by the width of the loads that read them."""
        widths: dict[int, int] = {}
        for access in self._global(writes=False):
            widths[access.width] = widths.get(access.width, 0) + access.bytes
        return widths

    @property
    def bank_conflicts(self) -> int:
        return sum(access.bank_conflicts for access in self.accesses)

    @property
    def worst_bank_conflict(self) -> int:
        return max((access.worst_bank_conflict for access in self.accesses), default=1)


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A kernel that has run, directly or as part of a graph."""

    kernel: str
    grid: Dim3
    block: Dim3
    shared_bytes: int  # static and dynamic
    counters: Counters | None
