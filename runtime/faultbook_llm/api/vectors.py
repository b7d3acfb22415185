"""Gets an encoder's result for each of many passages."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import NonFiniteLogits

from ..engine.engine import Requests
from ..engine.sequence import Sequence
from ..request.encoded import Passage

# The most that one caller has queued. It fills the steps, and lets other callers take turns.
_WINDOW = 256


def results(engine: Requests, passages: Iterable[Passage]) -> Iterator[NDArray[np.float32]]:
    """In the passages' order, and in steady memory however many there are."""
    queued: deque[tuple[int, Sequence]] = deque()

    def oldest() -> NDArray[np.float32]:
        index, sequence = queued[0]
        engine.wait(sequence)
        queued.popleft()
        if isinstance(sequence.error, NonFiniteLogits):
            raise NonFiniteLogits.InText(index)
        if sequence.error:
            raise sequence.error
        (row,) = sequence.logits or []
        return row

    try:
        for index, passage in enumerate(passages):
            queued.append((index, engine.submit_for_logits(passage)))
            if len(queued) == _WINDOW:
                yield oldest()
        while queued:
            yield oldest()
    finally:
        for _, sequence in queued:
            engine.cancel(sequence)
