"""Keeps the state of each running sequence, whatever kinds of it the model's blocks declare."""

import hashlib
from array import array
from collections.abc import Iterator
from itertools import accumulate

from ..kernels.arguments import PAGE
from ..models.state import StateSize
from .allocations import Allocation, KvPages, RecurrentSlots
from .pages import PagePool
from .sequence import Sequence


class SequenceStates:
    """Has a pool of K/V pages for each size of window, and one of slots for recurrent state."""

    def __init__(self, size: StateSize, short_context: int = 0) -> None:
        """With long RoPE, a sequence that grows past `short_context` is computed again."""
        self.pools = {window: PagePool(total) for window, total in size.pages.items()}
        self.slots = PagePool(size.slots) if size.slots else None
        self._short_context = short_context

    @property
    def pages_held(self) -> int:
        return sum(pool.held for pool in self.pools.values())

    def start(self, sequence: Sequence, others: list[Sequence]) -> bool:
        """Start a sequence after its longest cached prefix, if it fits beside the others."""
        allocations: list[Allocation] = [
            KvPages(pool, window) for window, pool in self.pools.items()
        ]
        if self.slots:
            allocations.append(RecurrentSlots(self.slots))
        self._choose_rope(sequence)
        # The last token always runs, as its logits are not kept.
        most_pages = 0 if sequence.scores_prompt else (len(sequence.tokens) - 1) // PAGE
        digests = _digests(sequence, most_pages)[:most_pages]
        # A prefix is of use only if every pool has its part of it.
        prefixes = set(range(most_pages + 1))
        for allocation in allocations:
            prefixes.intersection_update(_cached_prefixes(allocation, digests))
        prefix_pages = max(prefixes)
        cached = [
            [allocation.pool.cached[digests[i]] for i in allocation.needed_to_resume(prefix_pages)]
            for allocation in allocations
        ]
        for kind, (allocation, pages) in enumerate(zip(allocations, cached, strict=True)):
            already_held = sum(map(allocation.pool.is_held, pages))
            needed = allocation.shortfall(len(sequence.tokens)) - already_held
            # Room for each of the others to go on keeps the newcomer from being preempted at once.
            needed += sum(s.allocations[kind].shortfall(len(s.tokens) + PAGE) for s in others)
            if needed > allocation.pool.available:
                return False
        for allocation, pages in zip(allocations, cached, strict=True):
            for page in pages:
                allocation.pool.share(page)
            allocation.resume(prefix_pages * PAGE, pages)
        sequence.allocations, sequence.computed = allocations, prefix_pages * PAGE
        return True

    def gains_by_waiting(self, sequence: Sequence, other: Sequence) -> bool:
        """Whether the next page that the other will compute is one of this sequence's too."""
        pages = other.computed // PAGE + 1
        if sequence.scores_prompt or min(len(sequence.tokens), len(other.tokens)) <= pages * PAGE:
            return False
        self._choose_rope(sequence)
        return _digests(sequence, pages)[pages - 1] == _digests(other, pages)[pages - 1]

    def _choose_rope(self, sequence: Sequence) -> None:
        if sequence.short_rope != (len(sequence.tokens) <= self._short_context):
            sequence.short_rope, sequence.digests = not sequence.short_rope, []

    def is_stale(self, sequence: Sequence) -> bool:
        """Whether it has outgrown the RoPE frequencies that its state was computed with."""
        return sequence.short_rope and len(sequence.tokens) > self._short_context

    def reserve(self, sequence: Sequence, start: int, end: int) -> int:
        """Make room for the tokens from `start` towards `end`, and say how far that goes."""
        for allocation in sequence.allocations:
            end = min(end, allocation.furthest_end(start))
        if sequence.short_rope:
            end = min(end, self._short_context)
        # Recurrent state can be cached only where a step ends, so a prompt's steps end on pages.
        if self.slots and len(sequence.tokens) - start > PAGE:
            aligned = min(end, len(sequence.tokens) - 1) // PAGE * PAGE
            # A step also ends at the last picture, so that other questions about it start there.
            pictures_end = sequence.spans[-1].end // PAGE * PAGE if sequence.spans else 0
            if start < pictures_end < aligned:
                aligned = pictures_end
            if aligned > start:
                end = aligned
        end = sequence.cut_before(end)
        if end > start:
            for allocation in sequence.allocations:
                allocation.reserve(start, end)
        return end

    def trim_draft(self, draft: list[int], start: int) -> list[int]:
        """Cut a draft so that it does not carry recurrent state past the end of a page.

        That state can be cached only if a step ends there, and the next step ends one token after
        the last guess that is accepted.
        """
        return draft[: PAGE - 1 - start % PAGE] if self.slots else draft

    def commit(self, sequence: Sequence, length: int, draft_start: int) -> None:
        """Keep a step's tokens up to `length`. Those from `draft_start` on were guesses."""
        if self.slots:
            # Recurrent state is saved only before the step and before the first draft token. The
            # later of those that is within `length` is kept, and the tokens after it run again.
            if length < draft_start:
                return
            length = draft_start
        digests = _digests(sequence, length // PAGE)
        for allocation in sequence.allocations:
            allocation.commit(length, digests, length > sequence.prompt_length)
        sequence.computed = length

    def release(self, sequence: Sequence) -> None:
        for allocation in sequence.allocations:
            allocation.pool.release(allocation.held)
        sequence.allocations, sequence.embeddings = [], {}
        sequence.computed = sequence.scored = 0


def _digests(sequence: Sequence, pages: int) -> list[bytes]:
    """A digest for each of at least `pages` pages, of all that decides the state at its end."""
    digests = sequence.digests
    for start in range(len(digests) * PAGE, pages * PAGE, PAGE):
        digest = hashlib.sha256(digests[-1] if digests else _root(sequence))
        digest.update(array("i", sequence.tokens[start : start + PAGE]))
        # Every picture has the same tokens, so its pixels must tell it from another.
        for span in sequence.spans:
            if span.start < start + PAGE and span.end > start:
                digest.update(span.tile.digest)
        digests.append(digest.digest())
    return digests


def _root(sequence: Sequence) -> bytes:
    return hashlib.sha256(bytes([sequence.short_rope]) + sequence.scope).digest()


def _cached_prefixes(allocation: Allocation, digests: list[bytes]) -> Iterator[int]:
    """The length, in pages, of each prefix that this allocation's pool could resume from."""
    # Entry n counts the pages before page n that are not cached.
    missing = [0, *accumulate(digest not in allocation.pool.cached for digest in digests)]
    for pages in range(len(missing)):
        if missing[pages] == missing[allocation.needed_to_resume(pages).start]:
            yield pages
