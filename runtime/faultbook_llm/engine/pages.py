"""Hands out pages of state, counts who holds them, and keeps some for prompts that start alike."""

from collections import Counter


class PagePool:
    """A page is known by the digest of all the tokens up to its end."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.cached: dict[bytes, int] = {}
        self._untouched = 0
        self._free: list[int] = []
        self._holders: Counter[int] = Counter()
        self._digests: dict[int, bytes] = {}
        # Cached pages that no one holds, least recently used first.
        self._idle: dict[int, None] = {}

    @property
    def held(self) -> int:
        return len(self._holders)

    @property
    def available(self) -> int:
        return self.total - len(self._holders)

    def take(self) -> int:
        """A page to write to. One must be `available`."""
        if not self._free and self._untouched == self.total:
            self.forget(self._digests[next(iter(self._idle))])
        if self._free:
            page = self._free.pop()
        else:
            page, self._untouched = self._untouched, self._untouched + 1
        self._holders[page] = 1
        return page

    def is_held(self, page: int) -> bool:
        return page in self._holders

    def share(self, page: int) -> None:
        self._idle.pop(page, None)
        self._holders[page] += 1

    def publish(self, digest: bytes, page: int) -> None:
        """Offer a page for reuse. It must never be written again."""
        if digest not in self.cached:
            self.cached[digest], self._digests[page] = page, digest

    def forget(self, digest: bytes) -> None:
        if (page := self.cached.pop(digest, None)) is not None:
            del self._digests[page]
            if page in self._idle:
                del self._idle[page]
                self._free.append(page)

    def release(self, pages: list[int]) -> None:
        # The last page is released first, so that a prefix stays cached longer than what follows.
        for page in reversed(pages):
            self._holders[page] -= 1
            if not self._holders[page]:
                del self._holders[page]
                if page in self._digests:
                    self._idle[page] = None
                else:
                    self._free.append(page)
