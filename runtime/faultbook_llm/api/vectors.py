"""Gets an encoder's result for each of many passages."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import NonFiniteLogits

from ..engine.engine import Requests
from ..engine.sequence import Sequence
from ..request.encoded import Passage

# The most that one caller has queued. It fills the steps, and lets other callers take turns.
_WINDOW = 256


class Window:
    """Keeps some passages queued, and gives their results in order."""

    def __init__(self, engine: Requests, passages: Iterable[Passage]) -> None:
        self._engine, self._remaining = engine, iter(passages)
        self._taken = 0
        self.queued: deque[Sequence] = deque()
        # A supervised model calls this, on its own thread, when a result has come.
        self.listener: Callable[[], object] | None = None

    @property
    def ready(self) -> bool:
        """Whether there is nothing to wait for."""
        return not self.queued or self.queued[0].done

    def fill(self) -> None:
        """Submit passages until the window is full, or none is left."""
        for passage in itertools.islice(self._remaining, _WINDOW - len(self.queued)):
            self.queued.append(sequence := self._engine.submit_for_logits(passage))
            sequence.listener = self.listener

    def take(self) -> NDArray[np.float32]:
        """Wait for the result of the oldest passage."""
        self._engine.wait(self.queued[0])
        sequence = self.queued.popleft()
        if isinstance(sequence.error, NonFiniteLogits):
            raise NonFiniteLogits.InText(self._taken)
        if sequence.error:
            raise sequence.error
        self._taken += 1
        (row,) = sequence.logits or []
        return row

    def close(self) -> None:
        self._remaining = iter(())
        for sequence in list(self.queued):
            self._engine.cancel(sequence)


def results(engine: Requests, passages: Iterable[Passage]) -> Iterator[NDArray[np.float32]]:
    """In the passages' order, and in steady memory however many there are."""
    with closing(Window(engine, passages)) as window:
        window.fill()
        while window.queued:
            yield window.take()
            window.fill()
