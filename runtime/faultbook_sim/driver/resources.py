"""Devices, contexts, and the base of everything else that has a handle."""

import itertools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from .history import History
from .status import Status, require

if TYPE_CHECKING:
    from .work import Stream

# Never reused, even by a later simulation, so that a stale handle is always refused.
_handles = itertools.count(0x5100_0000_0000, 16)


@dataclass(eq=False)
class Device:
    ordinal: int
    capacity: int
    used: int = 0
    sticky: int = 0
    primary: "Context | None" = None


@dataclass(eq=False)
class Context:
    device: Device
    handle: int = field(default_factory=_handles.__next__)
    references: int = 0
    active: bool = False
    flags: int = 0
    # The sizes of the stack, the printf buffer and the heap. They are only remembered.
    limits: dict[int, int] = field(default_factory=lambda: {0: 1024, 1: 1 << 20, 2: 8 << 20})
    legacy: "Stream | None" = None
    streams: "list[Stream]" = field(default_factory=list)
    history: History = field(default_factory=History)

    def check(self) -> None:
        require(not self.device.sticky, "the device has faulted", self.device.sticky)
        require(self.active, "the context was destroyed", Status.CONTEXT_IS_DESTROYED)

    def clear(self) -> None:
        self.active, self.legacy, self.streams = False, None, []

    def describe(self) -> str:
        if self is not self.device.primary:
            return f"context on device {self.device.ordinal}"
        return f"primary context of device {self.device.ordinal} (retain count {self.references})"


class Resource:
    noun: ClassVar[str]

    def __init__(self, context: Context | None, *, owned: bool = True) -> None:
        """What is not `owned` is part of something else, and the program need not destroy it."""
        self.context = context
        self.owned = owned
        self.handle = next(_handles)

    def describe(self) -> str:
        return self.noun

    def release(self) -> None:
        """The program is done with it."""

    def abandon(self) -> None:
        """Its context, or the simulation, has ended first."""
        self.release()
