"""Keeps the state of each running sequence, whatever kinds of it the model's blocks declare."""

import hashlib
from array import array
from collections.abc import Iterator
from itertools import accumulate

from ..kernels.arguments import PAGE
from ..models.state import StateSize
from .holdings import Holding, KvPages, Slots
from .pages import PagePool
from .sequence import Sequence


class SequenceStates:
    def __init__(self, size: StateSize, short_context: int = 0) -> None:
        """With long RoPE, a sequence that grows past `short_context` is computed again."""
        self.pools = {window: PagePool(total) for window, total in size.pages.items()}
        self.slots = PagePool(size.slots) if size.slots else None
        self._short_context = short_context

    @property
    def pages_held(self) -> int:
        return sum(pool.held for pool in self.pools.values())

    def start(self, sequence: Sequence, others: list[Sequence]) -> bool:
        """Take up its longest cached prefix, unless it and the others would not all fit."""
        holdings: list[Holding] = [KvPages(pool, window) for window, pool in self.pools.items()]
        holdings += [Slots(self.slots)] if self.slots else []
        self._choose_rope(sequence)
        # The last token always runs, as its logits are not kept.
        most = 0 if sequence.scores_prompt else (len(sequence.tokens) - 1) // PAGE
        digests = _digests(sequence, most)[:most]
        pages = max(set.intersection({*range(most + 1)}, *(_starts(h, digests) for h in holdings)))
        cached = [[h.pool.cached[digests[i]] for i in h.wanted(pages)] for h in holdings]
        for kind, (holding, its) in enumerate(zip(holdings, cached, strict=True)):
            needed = holding.lacks(len(sequence.tokens)) - sum(map(holding.pool.is_held, its))
            # Room for each of the others to go on keeps the newcomer from being preempted at once.
            needed += sum(s.holdings[kind].lacks(len(s.tokens) + PAGE) for s in others)
            if needed > holding.pool.available:
                return False
        for holding, its in zip(holdings, cached, strict=True):
            for page in its:
                holding.pool.share(page)
            holding.resume(pages * PAGE, its)
        sequence.holdings, sequence.computed = holdings, pages * PAGE
        return True

    def gains_by_waiting(self, sequence: Sequence, other: Sequence) -> bool:
        """Whether the next page that the other will compute is one of this sequence's too."""
        pages = other.computed // PAGE + 1
        if sequence.scores_prompt or min(len(sequence.tokens), len(other.tokens)) <= pages * PAGE:
            return False
        self._choose_rope(sequence)
        return _digests(sequence, pages)[pages - 1] == _digests(other, pages)[pages - 1]

    def _choose_rope(self, sequence: Sequence) -> None:
        if sequence.short != (len(sequence.tokens) <= self._short_context):
            sequence.short, sequence.digests = not sequence.short, []

    def is_stale(self, sequence: Sequence) -> bool:
        return sequence.short and len(sequence.tokens) > self._short_context

    def reserve(self, sequence: Sequence, start: int, end: int) -> int:
        """Make room for the tokens from `start` towards `end`, and say how far that goes."""
        for holding in sequence.holdings:
            end = min(end, holding.reach(start))
        if sequence.short:
            end = min(end, self._short_context)
        # Recurrent state can be cached only where a step ends, so a prompt's steps end on pages.
        if self.slots and len(sequence.tokens) - start > PAGE:
            aligned = min(end, len(sequence.tokens) - 1) // PAGE * PAGE
            # One ends at the last picture, for other questions about it.
            shown = sequence.spans[-1].end // PAGE * PAGE if sequence.spans else 0
            aligned = shown if start < shown < aligned else aligned
            end = aligned if aligned > start else end
        end = sequence.uncut(end)[0]
        if end > start:
            for holding in sequence.holdings:
                holding.reserve(start, end)
        return end

    def usable(self, draft: list[int], start: int) -> list[int]:
        """With recurrent state, a step must end on each page, or the answer could not be cached.

        The next step ends one token after the last guess that is accepted.
        """
        return draft[: PAGE - 1 - start % PAGE] if self.slots else draft

    def commit(self, sequence: Sequence, length: int, known: int) -> None:
        """Keep a step's tokens up to `length`. Its draft, if it had one, began at `known`."""
        if self.slots:
            # Recurrent state exists only for the start of the step and for `known`. Tokens between
            # the one that is kept and `length` are run again.
            if length < known:
                return
            length = known
        digests = _digests(sequence, length // PAGE)
        for holding in sequence.holdings:
            holding.commit(length, digests, length > sequence.prompt_length)
        sequence.computed = length

    def release(self, sequence: Sequence) -> None:
        for holding in sequence.holdings:
            holding.pool.release(holding.held)
        sequence.holdings, sequence.embeddings = [], {}
        sequence.computed = sequence.scored = 0


def _digests(sequence: Sequence, pages: int) -> list[bytes]:
    """For each page, of everything that decides the state at its end."""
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
    return hashlib.sha256(bytes([sequence.short]) + sequence.scope).digest()


def _starts(holding: Holding, digests: list[bytes]) -> Iterator[int]:
    """The numbers of pages after which a sequence could start."""
    missing = [0, *accumulate(digest not in holding.pool.cached for digest in digests)]
    return (n for n, so_far in enumerate(missing) if so_far == missing[holding.wanted(n).start])
