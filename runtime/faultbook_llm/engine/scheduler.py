"""Decides which tokens each step runs: continuous batching, chunked prefill and preemption."""

from collections import deque
from typing import NamedTuple

from ..kernels.arguments import PAGE
from ..ops.library import ceil_div
from .pages import Cached, PagePool
from .sequence import Sequence


class Chunk(NamedTuple):
    """The next `size` tokens of a sequence, of which the last `outputs` need logits."""

    sequence: Sequence
    size: int
    outputs: int


class Scheduler:
    """First come, first served. The oldest sequence is never preempted, so it always ends."""

    def __init__(self, pool: PagePool, max_tokens: int, max_sequences: int) -> None:
        self.pool = pool
        self.waiting: deque[Sequence] = deque()
        self.running: list[Sequence] = []
        self.preemptions = 0
        self._max_tokens = max_tokens
        self._max_outputs = max_sequences
        self._rows = list(reversed(range(max_sequences)))

    def reap(self) -> None:
        for sequence in list(self.running):
            if sequence.done:
                self._evict(sequence)
        while self.waiting and self.waiting[0].done:
            self.waiting.popleft()

    def schedule(self) -> list[Chunk]:
        self.reap()
        self._grow()
        if self.waiting:
            self._admit()
        chunks, tokens, outputs = [], self._max_tokens, self._max_outputs
        # Sequences that are decoding go first, so that a long prompt does not stall them.
        for sequence in sorted(self.running, key=lambda s: len(s.tokens) - s.computed > 1):
            left = len(sequence.tokens) - sequence.computed
            count = min(left, tokens, outputs) if sequence.scores_prompt else min(left, tokens)
            wanted = count if sequence.scores_prompt else int(count == left)
            if count and wanted <= outputs:
                chunks.append(Chunk(sequence, count, wanted))
                tokens, outputs = tokens - count, outputs - wanted
        return chunks

    def reserve_next(self, chunks: list[Chunk]) -> bool:
        """If each of these will most likely decode one more token next, give them the pages."""
        if self.waiting or len(chunks) != len(self.running):
            return False
        for sequence, size, outputs in chunks:
            decodes = size == outputs == 1 and not sequence.scores_prompt
            if sequence.done or not decodes or len(sequence.tokens) + 1 >= sequence.limit:
                return False
        short = [s for s in self.running if len(s.pages) * PAGE <= len(s.tokens)]
        if len(short) > self.pool.available:
            return False
        for sequence in short:
            sequence.pages.append(self.pool.take())
        return True

    def advance(self, sequence: Sequence, count: int) -> None:
        """Record that `count` more of the sequence's tokens are in its pages."""
        before, sequence.computed = sequence.computed, sequence.computed + count
        for index in range(before // PAGE, sequence.computed // PAGE):
            key = sequence.prefix, sequence.page_key(index, PAGE)
            sequence.prefix = self.pool.publish(key, sequence.pages[index])

    def _grow(self) -> None:
        """Give each running sequence a page for its newest token, at the youngest's expense."""
        for sequence in list(self.running):
            while sequence.row >= 0 and len(sequence.pages) * PAGE < len(sequence.tokens):
                if self.pool.available:
                    sequence.pages.append(self.pool.take())
                else:
                    self.waiting.appendleft(self.running[-1])
                    self._evict(self.running[-1])
                    self.preemptions += 1

    def _admit(self) -> None:
        # With a step's worth of prompt under way, a newcomer gains nothing by starting, and by
        # waiting it may find its prefix cached.
        backlog = sum(len(s.tokens) - s.computed for s in self.running)
        while self.waiting and self._rows and backlog < self._max_tokens:
            sequence = self.waiting[0]
            if not sequence.done:
                if not self._start(sequence):
                    return
                backlog += len(sequence.tokens) - sequence.computed
            self.waiting.popleft()

    def _start(self, sequence: Sequence) -> bool:
        cached = self._cached_prefix(sequence)
        needed = ceil_div(len(sequence.tokens), PAGE)
        # A spare page for each running sequence keeps the newcomer from being preempted at once.
        shared = sum(self.pool.is_held(entry.page) for entry in cached)
        if needed - shared + len(self.running) > self.pool.available:
            return False
        for entry in cached:
            self.pool.share(entry.page)
        sequence.pages = [entry.page for entry in cached]
        sequence.pages += [self.pool.take() for _ in range(needed - len(cached))]
        sequence.computed = len(cached) * PAGE
        sequence.prefix = cached[-1].name if cached else 0
        if len(sequence.tokens) == sequence.prompt_length:
            sequence.reused, sequence.prompt_logprobs = sequence.computed, []
        if sequence.logits:
            sequence.logits.clear()
        sequence.row = self._rows.pop()
        self.running.append(sequence)
        return True

    def _cached_prefix(self, sequence: Sequence) -> list[Cached]:
        # The last token always runs, as its logits are not kept.
        pages = 0 if sequence.scores_prompt else (len(sequence.tokens) - 1) // PAGE
        cached: list[Cached] = []
        for index in range(pages):
            key = cached[-1].name if cached else 0, sequence.page_key(index, PAGE)
            if (entry := self.pool.find(key)) is None:
                break
            cached.append(entry)
        return cached

    def _evict(self, sequence: Sequence) -> None:
        self.running.remove(sequence)
        self.pool.release(sequence.pages)
        self._rows.append(sequence.row)
        sequence.row, sequence.pages, sequence.computed = -1, [], 0
