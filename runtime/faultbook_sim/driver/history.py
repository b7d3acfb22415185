"""Which of the kernels and copies that have run are not ordered before the one now running."""

import ctypes
import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from ..engine.native import engine

_numbers = itertools.count()


@dataclass(eq=False, kw_only=True)
class Position:
    """Where an operation stands among the others."""

    stream: int
    number: int = field(default_factory=_numbers.__next__)
    follows: dict[int, int] = field(default_factory=dict)  # the last number known of each stream

    def follow(self, other: "Position") -> None:
        for stream, number in (*other.follows.items(), (other.stream, other.number)):
            self.follows[stream] = max(number, self.follows.get(stream, number))


class Work(NamedTuple):
    ticks: range  # the engine's, which its stamps hold
    function: object  # None for a copy or fill


class _Entry(NamedTuple):
    queued: int
    ended: int
    work: Work


class History:
    def __init__(self) -> None:
        self._ended: dict[int, list[_Entry]] = {}
        # An operation and what ended beside it; then, within a graph, a node and its fellows.
        self._running: list[tuple[Position, dict[int, list[_Entry]]]] = []

    @property
    def in_graph(self) -> bool:
        return len(self._running) > 1

    def clear(self) -> None:
        self._ended.clear()

    def run(self, position: Position, action: Callable[[], None]) -> None:
        self._running.append((position, self._ended))
        self._ended = {}
        try:
            action()
        finally:
            self._ended = self._running.pop()[1]

    def rivals(self) -> Iterator[Work]:
        # Work runs only when the host waits for it, so it precedes all that is queued later.
        for position, ended in self._running:
            for stream, entries in ended.items():
                known = position.follows.get(stream, -1)
                for entry in reversed(entries):
                    if entry.queued <= known or entry.ended < position.number:
                        break
                    if entry.queued != position.number:
                        yield entry.work

    def rival_at(self, tick: int) -> Work:
        return next(work for work in self.rivals() if tick in work.ticks)

    @contextmanager
    def tracking(self, function: object) -> Iterator[None]:
        """Has the engine check the accesses within against the rivals', and then records them."""
        ticks = sorted(n for work in self.rivals() for n in (work.ticks.start, work.ticks.stop))
        edges = (ctypes.c_uint64 * len(ticks))(*ticks)
        first = engine().sim_begin_work(edges, len(edges))
        yield
        work, now = Work(range(first, engine().sim_end_work()), function), next(_numbers)
        for position, ended in self._running:
            ended.setdefault(position.stream, []).append(_Entry(position.number, now, work))
