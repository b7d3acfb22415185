"""Contexts, their streams and events, and the work queued on those.

Nothing runs until the host waits for it, and then only what that wait depends on. This is the
latest schedule that CUDA allows, so a host that reads too early gets stale data.
"""

import itertools
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from .history import History, Position
from .status import Refusal, Status, require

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


Action = Callable[[], None]

# A real queue fills up too, and then the host waits.
_QUEUE_DEPTH = 4096


@dataclass(eq=False)
class Operation(Position):
    context: Context
    action: Action | None
    after: list["Operation"]
    done: bool = False
    polled: bool = False

    def __post_init__(self) -> None:
        for other in self.after:
            if not other.done:
                self.follow(other)


def in_order(last: Iterable[Operation], shuffler: random.Random | None) -> Iterator[Operation]:
    """The unfinished operations and all they wait for. Of unordered ones, the newest goes first."""
    seen: set[Operation] = set()

    def entries(operations: Iterable[Operation]) -> list[tuple[Operation, bool]]:
        pending = [(operation, False) for operation in operations if not operation.done]
        pending.sort(key=lambda entry: entry[0].number)
        if shuffler:
            shuffler.shuffle(pending)
        return pending

    stack = entries(last)
    while stack:
        operation, ready = stack.pop()
        if ready:
            yield operation
        elif operation not in seen:
            seen.add(operation)
            stack.append((operation, True))
            stack += entries(operation.after)


def finish(last: Iterable[Operation], shuffler: random.Random | None) -> None:
    for operation in in_order(last, shuffler):
        operation.context.check()
        action, operation.action, operation.after, operation.done = operation.action, None, [], True
        if action:
            operation.context.history.run(operation, action)
        if not any(stream.busy for stream in operation.context.streams):
            operation.context.history.clear()


def poll(last: list[Operation], shuffler: random.Random | None) -> None:
    """Work is not ready when first asked after, and is the next time, so that polling ends."""
    fresh = [operation for operation in last if not operation.done and not operation.polled]
    for operation in fresh:
        operation.polled = True
    require(not fresh, "work is still queued", Status.NOT_READY)
    finish(last, shuffler)


class Graph(Resource):
    noun = "graph"

    def __init__(self) -> None:
        """It belongs to its capture at first, and to the program once that has ended well."""
        super().__init__(None, owned=False)
        self.nodes: list[Operation] = []
        self.held: Counter[int] = Counter()  # references to user objects


@dataclass(eq=False)
class Capture:
    origin: "Stream"
    mode: int
    thread: int = field(default_factory=threading.get_ident)
    graph: Graph = field(default_factory=Graph)
    # The streams taking part, each with the nodes that its next one will follow.
    frontiers: dict["Stream", list[Operation]] = field(default_factory=dict)
    spoilt: bool = False
    lent: object = None  # an array that the program was given a pointer to

    @property
    def began_on_this_thread(self) -> bool:
        return self.thread == threading.get_ident()

    def spoil(self, status: Status, reason: str) -> Refusal:
        self.spoilt = True
        return Refusal(status, reason)

    def check(self) -> None:
        require(
            not self.spoilt, "an earlier call spoilt the capture", Status.STREAM_CAPTURE_INVALIDATED
        )


class Stream(Resource):
    noun = "stream"
    context: Context

    def __init__(
        self, context: Context, flags: int = 0, priority: int = 0, *, legacy: bool = False
    ) -> None:
        super().__init__(context)
        self.flags, self.priority, self.is_legacy = flags, priority, legacy
        self.last: Operation | None = None
        self.capture: Capture | None = None
        self.destroyed = False
        self._depth = 0
        context.streams.append(self)

    @property
    def blocking(self) -> bool:
        return not self.flags & 1

    @property
    def busy(self) -> bool:
        return self.last is not None and not self.last.done

    def check_legacy_use(self) -> None:
        for other in self.context.streams if self.is_legacy else ():
            if other.capture and other.blocking:
                reason = "the legacy stream would wait for a stream that is being captured"
                raise other.capture.spoil(Status.STREAM_CAPTURE_IMPLICIT, reason)

    def outstanding(self) -> list[Operation]:
        """What new work must follow. The legacy and the blocking streams wait for each other."""
        self.check_legacy_use()
        if self.is_legacy:
            streams = [stream for stream in self.context.streams if stream.blocking]
        else:
            streams = (
                [self, self.context.legacy] if self.blocking and self.context.legacy else [self]
            )
        return [stream.last for stream in streams if stream.last and not stream.last.done]

    def submit(self, action: Action | None, after: Iterable[Operation] = ()) -> Operation:
        if capture := self.capture:
            capture.check()
            node = Operation(
                self.context, action, [*capture.frontiers[self], *after], stream=self.handle
            )
            capture.graph.nodes.append(node)
            capture.frontiers[self] = [node]
            return node
        self._depth = self._depth + 1 if self.busy else 0
        if self._depth >= _QUEUE_DEPTH:
            self._depth = 0
            finish(self.outstanding(), None)
        self.last = Operation(
            self.context, action, [*self.outstanding(), *after], stream=self.handle
        )
        return self.last

    def release(self) -> None:
        # A destroyed stream's work still runs, so the stream stays listed until that is done.
        self.destroyed = True
        self.context.streams = [
            stream for stream in self.context.streams if not stream.destroyed or stream.busy
        ]


class Event(Resource):
    noun = "event"
    context: Context

    def __init__(self, context: Context, *, timed: bool) -> None:
        super().__init__(context)
        self.timed = timed
        self.marker: Operation | None = None
        self.time: list[float] = []  # filled when the latest marker runs
        self.capture: Capture | None = None
        self.frontier: list[Operation] = []


def finish_context(context: Context, shuffler: random.Random | None) -> None:
    finish([stream.last for stream in context.streams if stream.last], shuffler)
