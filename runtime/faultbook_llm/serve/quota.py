"""Counts what requests hold against a limit."""

import time
from collections.abc import Callable
from typing import Protocol

from faultbook_errors import FaultbookError


class Holder(Protocol):
    # Since when it has been waiting for its client to send or to read, if it is.
    waiting_since: float | None

    def drop(self, error: FaultbookError) -> None:
        """End with this error, and release everything at once."""


class Quota:
    """When it is full, requests that wait for their clients give way to those that do not.

    Otherwise a few stalled clients could have everyone refused until they time out.
    """

    def __init__(
        self, limit: int, refusal: Callable[[], FaultbookError], patience: float = 0
    ) -> None:
        """A holder is never dropped before it has waited for `patience` seconds."""
        self.limit = limit
        self.total = 0
        self._refusal = refusal
        self._patience = patience
        self._held: dict[Holder, int] = {}

    def hold(self, holder: Holder, amount: int) -> None:
        """Set the holder's whole share, or raise the refusal."""
        self.make_room(holder, amount)
        self.total += amount - self._held.get(holder, 0)
        self._held[holder] = amount

    def release(self, holder: Holder) -> None:
        self.total -= self._held.pop(holder, 0)

    def make_room(self, holder: Holder, amount: int) -> None:
        while self.total + amount - self._held.get(holder, 0) > self.limit:
            now = time.monotonic()
            # Weighing time by size spares both the small request and the large, quick one.
            costs = {
                other: held * (now - other.waiting_since)
                for other, held in (self._held | {holder: amount}).items()
                if other.waiting_since is not None and now - other.waiting_since >= self._patience
            }
            worst = max(costs, key=costs.__getitem__, default=holder)
            if worst is holder:
                raise self._refusal()
            worst.drop(self._refusal())
