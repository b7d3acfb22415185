"""Hands out K/V pages, counts who holds them, and keeps full ones for prompts that start alike."""

import itertools
from collections import Counter
from typing import NamedTuple

# The name of the page before, and this page's contents. Keys are compared whole, so unlike a
# hash they cannot collide.
Key = tuple[int, tuple[object, ...]]


class Cached(NamedTuple):
    page: int
    # Never reused, so a page that has been evicted takes its successors out of reach.
    name: int


class PagePool:
    def __init__(self, total: int, retain: int) -> None:
        """Idle cached pages beyond `retain` are reused before untouched memory is."""
        self.total = total
        self._retain = retain
        self._untouched = 0
        self._free: list[int] = []
        self._holders: Counter[int] = Counter()
        self._cached: dict[Key, Cached] = {}
        self._keys: dict[int, Key] = {}
        # Cached pages that no one holds, least recently used first.
        self._idle: dict[int, None] = {}
        self._names = itertools.count(1)

    @property
    def held(self) -> int:
        return len(self._holders)

    @property
    def available(self) -> int:
        return self.total - len(self._holders)

    def take(self) -> int:
        """A page to write to. One must be `available`."""
        if self._free:
            page = self._free.pop()
        elif len(self._idle) > self._retain or self._untouched == self.total:
            page = next(iter(self._idle))
            del self._idle[page], self._cached[self._keys.pop(page)]
        else:
            page, self._untouched = self._untouched, self._untouched + 1
        self._holders[page] = 1
        return page

    def find(self, key: Key) -> Cached | None:
        return self._cached.get(key)

    def is_held(self, page: int) -> bool:
        return page in self._holders

    def share(self, page: int) -> None:
        self._idle.pop(page, None)
        self._holders[page] += 1

    def publish(self, key: Key, page: int) -> int:
        """Offer a full page for reuse, and return the name that the next page's key starts with."""
        if key not in self._cached:
            self._cached[key] = Cached(page, next(self._names))
            self._keys[page] = key
        return self._cached[key].name

    def release(self, pages: list[int]) -> None:
        # Last first, so that a prefix outlives what follows it.
        for page in reversed(pages):
            self._holders[page] -= 1
            if not self._holders[page]:
                del self._holders[page]
                if page in self._keys:
                    self._idle[page] = None
                else:
                    self._free.append(page)
