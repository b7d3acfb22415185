"""What one sequence holds of each pool of state: K/V pages, or slots of recurrent state.

A step writes only to what has been reserved for it. Until it is committed, the sequence still
stands where it stood, so the step can be run again, or kept in part.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ..kernels.arguments import PAGE
from ..models.state import pages_needed
from ..ops.library import ceil_div
from .pages import PagePool


class Allocation(ABC):
    """One sequence's share of one pool."""

    def __init__(self, pool: PagePool) -> None:
        self.pool = pool
        # How many tokens have been committed.
        self.length = 0

    @abstractmethod
    def needed_to_resume(self, pages: int) -> range:
        """Which pages must be cached, for a sequence to start after a prefix of this many."""

    @abstractmethod
    def resume(self, length: int, cached: list[int]) -> None:
        """Start after `length` tokens, with what the pool had cached for them."""

    @abstractmethod
    def shortfall(self, length: int) -> int:
        """The fewest pages or slots that it must still take to reach this length and decode."""

    @abstractmethod
    def furthest_end(self, start: int) -> int:
        """How far a step from `start` could go with all that is available."""

    @abstractmethod
    def reserve(self, start: int, end: int) -> None:
        """Take what a step needs to write the tokens from `start` to `end`."""

    @abstractmethod
    def commit(self, length: int, digests: Sequence[bytes], generated: bool) -> None:
        """Keep the state up to `length`, and offer each finished page to the prefix cache.

        `generated` says whether `length` is past the prompt.
        """

    @property
    @abstractmethod
    def held(self) -> list[int]:
        """The pages or slots to give back when the sequence stops running."""


class KvPages(Allocation):
    """Pages of keys and values. Those that slide out of the window are given back."""

    def __init__(self, pool: PagePool, window: int | None) -> None:
        super().__init__(pool)
        self._window = window
        # The sequence's row of the page table. Those before `_first` have been given back.
        self.pages: list[int] = []
        self._first = 0

    def _first_page_in_window(self, position: int) -> int:
        return max(position + 1 - self._window, 0) // PAGE if self._window else 0

    def needed_to_resume(self, pages: int) -> range:
        return range(self._first_page_in_window(pages * PAGE), pages)

    def resume(self, length: int, cached: list[int]) -> None:
        self.length, self._first = length, self._first_page_in_window(length)
        self.pages = [0] * self._first + cached

    def shortfall(self, length: int) -> int:
        return max(pages_needed(self._window, length) - len(self.pages) + self._first, 0)

    def furthest_end(self, start: int) -> int:
        return (len(self.pages) + self.pool.available) * PAGE

    def reserve(self, start: int, end: int) -> None:
        for _ in range(len(self.pages), ceil_div(end, PAGE)):
            self.pages.append(self.pool.take())

    def commit(self, length: int, digests: Sequence[bytes], generated: bool) -> None:
        for index in range(self.length // PAGE, length // PAGE):
            self.pool.publish(digests[index], self.pages[index])
        self.length, first = length, self._first_page_in_window(length)
        if first > self._first:
            self.pool.release(self.pages[self._first : first])
            self._first = first

    @property
    def held(self) -> list[int]:
        return self.pages[self._first :]


class RecurrentSlots(Allocation):
    """A slot holds the recurrent state after some token. Those at a page's end are cached."""

    def __init__(self, pool: PagePool) -> None:
        super().__init__(pool)
        # The first slot has the committed state, and is -1 before any token. Each step that is
        # under way writes to one more.
        self._slots = [-1]
        # The digest under which the answer's latest state is cached.
        self._latest = b""

    def needed_to_resume(self, pages: int) -> range:
        return range(max(pages - 1, 0), pages)

    def resume(self, length: int, cached: list[int]) -> None:
        self.length, self._slots = length, cached or [-1]

    def shortfall(self, length: int) -> int:
        return max(2 - len(self.held), 0)

    def furthest_end(self, start: int) -> int:
        has_target = self.pool.available or len(self._slots) > start - self.length + 1
        return 1 << 31 if has_target else start

    def reserve(self, start: int, end: int) -> None:
        if len(self._slots) <= start - self.length + 1:
            self._slots.append(self.pool.take())

    def source_and_target(self, start: int) -> list[int]:
        """The slots that a step reads and writes. Each earlier step under way has one token."""
        return self._slots[start - self.length : start - self.length + 2]

    def commit(self, length: int, digests: Sequence[bytes], generated: bool) -> None:
        previous, *slots = self._slots
        unused = slots[2:]
        self.pool.release([previous, *unused] if previous >= 0 else unused)
        self.length, self._slots = length, slots[:2]
        if length % PAGE == 0:
            # A slot is large, and only the end of an answer is likely to be wanted again.
            self.pool.forget(self._latest)
            self._latest = digests[length // PAGE - 1] if generated else b""
            self.pool.publish(digests[length // PAGE - 1], slots[0])

    @property
    def held(self) -> list[int]:
        return [slot for slot in self._slots if slot >= 0]
