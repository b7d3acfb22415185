"""Runs a request's texts through an encoder, for their vectors or their scores."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import RequestTooCostly

from ..api.vectors import Window
from ..request.encoded import Passage
from .served import Context
from .tasks import BYTES_PER_TOKEN, Task, Usage, chunks

MAX_TEXTS = 4096
Row = NDArray[np.float32]
_Item = TypeVar("_Item", bytes, float)
# Writing this many vectors as text takes about as long as a turn of a generation.
_TURN = 32


class Encoding(Task, Generic[_Item]):
    def __init__(
        self,
        context: Context,
        passages: Iterable[Passage],
        convert: Callable[[int, Row], _Item],
        write: Callable[[list[_Item], Usage], Iterable[bytes]],
    ) -> None:
        """`convert` gets each result with its index, and `write` makes the body of them all."""
        self.usage, limit = Usage(), context.settings.max_buffer
        # All are tokenized first, so that a text that is too long costs the model nothing.
        listed = []
        for passage in passages:
            listed.append(passage)
            self.usage.prompt += len(passage.ids)
            # A reranker repeats its query for each document, so a small body can ask for much.
            if self.usage.prompt * BYTES_PER_TOKEN > limit:
                raise RequestTooCostly(limit)
        self._window = Window(context.served.frontend.engine, listed)
        self._convert: Callable[[int, Row], _Item] = convert
        self._write: Callable[[list[_Item], Usage], Iterable[bytes]] = write
        self._items: list[_Item] = []
        # What it keeps for the answer.
        self.kept_bytes = 0

    @property
    def held_bytes(self) -> int:
        return self.usage.prompt * BYTES_PER_TOKEN + self.kept_bytes

    @property
    def ready(self) -> bool:
        return self._window.ready

    def start(self, wake: Callable[[], None]) -> list[bytes]:
        self._window.listener = wake
        self._window.fill()
        return []

    def advance(self) -> list[bytes]:
        window = self._window
        for _ in range(_TURN):
            if window.queued and window.ready:
                self._items.append(item := self._convert(len(self._items), window.take()))
                self.kept_bytes += len(item) if isinstance(item, bytes) else 0
        window.fill()
        self.done = not window.queued
        return chunks(self._write(self._items, self.usage)) if self.done else []

    def close(self) -> None:
        self._window.close()
