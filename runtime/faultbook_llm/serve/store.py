"""Keeps one API key's responses in memory, for later requests to refer to."""

import threading
from typing import NamedTuple

# Roughly what Python keeps for an entry, besides its text.
_ENTRY_BYTES = 300


class Stored(NamedTuple):
    """All as JSON text, which is compact and whose size is known."""

    response: bytes
    # The whole conversation, so that it outlives the responses that it went on from.
    conversation: bytes
    # The response's output, by each item's id.
    items: dict[str, bytes]

    @property
    def nbytes(self) -> int:
        texts = self.response, self.conversation, *self.items.values()
        return sum(len(text) + _ENTRY_BYTES for text in texts)


class Store:
    """When it is full, the response that was used least recently goes."""

    def __init__(self, limit: int) -> None:
        self.total = 0
        self._limit = limit
        self._responses: dict[str, Stored] = {}
        self._owners: dict[str, str] = {}
        self._lock = threading.RLock()

    def put(self, name: str, stored: Stored) -> bool:
        """Whether it is small enough to be kept."""
        if stored.nbytes > self._limit:
            return False
        with self._lock:
            while self.total + stored.nbytes > self._limit:
                self.remove(next(iter(self._responses)))
            self._responses[name] = stored
            self._owners |= dict.fromkeys(stored.items, name)
            self.total += stored.nbytes
        return True

    def get(self, name: str) -> Stored | None:
        with self._lock:
            if stored := self._responses.pop(name, None):
                self._responses[name] = stored
            return stored

    def item(self, name: str) -> bytes | None:
        with self._lock:
            stored = self.get(self._owners.get(name, ""))
            return stored.items[name] if stored else None

    def remove(self, name: str) -> Stored | None:
        with self._lock:
            if stored := self._responses.pop(name, None):
                self.total -= stored.nbytes
                for item in stored.items:
                    del self._owners[item]
            return stored
