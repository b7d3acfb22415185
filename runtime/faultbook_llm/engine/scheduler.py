"""Decides which tokens each step runs: continuous batching, chunked prefill and preemption."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from ..kernels.arguments import PAGE
from ..models.forward import LoadedDecoder
from .sequence import Sequence
from .state import SequenceStates


class Chunk(NamedTuple):
    """Tokens of a sequence from `start` on, of which the last `outputs` need logits."""

    sequence: Sequence
    start: int
    ids: list[int]
    outputs: int
    # How many of the last ids are only a draft.
    drafted: int = 0

    @property
    def end(self) -> int:
        return self.start + len(self.ids)


class Scheduler:
    """First come, first served. The oldest sequence is never preempted, so it always ends."""

    def __init__(
        self, states: SequenceStates, max_tokens: int, max_outputs: int, max_sequences: int
    ) -> None:
        self.states = states
        self.waiting: deque[Sequence] = deque()
        self.running: list[Sequence] = []
        self.preemptions = 0
        self.max_tokens = max_tokens
        self._max_outputs = max_outputs
        self._rows = list(reversed(range(max_sequences)))

    def reap(self) -> None:
        for sequence in self.running[::-1]:
            if sequence.done:
                self._evict(sequence)
            elif self.states.is_stale(sequence):
                self._requeue(sequence)
        while self.waiting and self.waiting[0].done:
            self.waiting.popleft()

    def schedule(self) -> list[Chunk]:
        self.reap()
        if self.waiting:
            self._overtake_slow_grammars()
            self._admit()
        chunks, tokens, outputs = [], self.max_tokens, self._max_outputs
        # Sequences that are decoding go first, so that a long prompt does not stall them.
        for sequence in sorted(self.running, key=lambda s: min(len(s.tokens) - s.computed, PAGE)):
            if sequence.row >= 0 and sequence.constraint and not sequence.constraint.ready:
                continue
            start, scores = sequence.computed, sequence.scores_prompt
            end = min(len(sequence.tokens), start + (min(tokens, outputs) if scores else tokens))
            if end > start and outputs and (end := self._reserve(sequence, end)):
                wanted = end - start if scores else int(end == len(sequence.tokens))
                chunks.append(Chunk(sequence, start, sequence.tokens[start:end], wanted))
                tokens, outputs = tokens - (end - start), outputs - wanted
        return [chunk for chunk in chunks if chunk.sequence.row >= 0]

    def extend(self, chunks: list[Chunk], drafts: Mapping[Sequence, list[int]]) -> list[Chunk]:
        """Append as much of each draft as there is room for. No one is preempted for a draft."""
        room = min(
            self.max_tokens - sum(len(chunk.ids) for chunk in chunks),
            self._max_outputs - sum(chunk.outputs for chunk in chunks),
        )
        extended = []
        for sequence, start, ids, outputs, _ in chunks:
            end, draft = start + len(ids), drafts.get(sequence, [])[: room * (outputs == 1)]
            if draft:
                draft = draft[: self.states.reserve(sequence, start, end + len(draft)) - end]
            extended.append(Chunk(sequence, start, ids + draft, outputs + len(draft), len(draft)))
            room -= len(draft)
        return extended

    def following(self, chunk: Chunk, token: int) -> Chunk | None:
        """One more token for a step that runs before this chunk is committed, if there is room."""
        sequence, start = chunk.sequence, chunk.end
        if self.states.reserve(sequence, start, start + 1) <= start:
            return None
        return Chunk(sequence, start, [token], 1)

    def again(self, chunks: list[Chunk]) -> list[Chunk] | None:
        """The next step, without its ids, if each of these will most likely decode in it."""
        if self.waiting or len(chunks) != len(self.running):
            return None
        for sequence, _, ids, outputs, _ in chunks:
            decodes = len(ids) == outputs == 1 and not sequence.scores_prompt
            if sequence.done or not decodes or len(sequence.tokens) + 1 >= sequence.limit:
                return None
        later = [found for chunk in chunks if (found := self.following(chunk, 0))]
        return later if len(later) == len(chunks) else None

    def commit(self, chunk: Chunk, length: int) -> None:
        self.states.commit(chunk.sequence, length, chunk.end - chunk.drafted)

    def _reserve(self, sequence: Sequence, end: int) -> int:
        """Preempt the youngest until a token fits. Gives the end, or 0 if this one went."""
        start = sequence.computed
        while sequence.row >= 0:
            if (reached := self.states.reserve(sequence, start, end)) > start:
                return reached
            self._requeue(self.running[-1])
            self.preemptions += 1
        return 0

    def _overtake_slow_grammars(self) -> None:
        """While others wait, sequences that sit idle for their masks keep a quarter of the rows."""
        slow = list(filter(_is_slow, self.running))
        others = (s for s in self.waiting if not (s.done or _is_slow(s)))
        if slow and (first := next(others, None)):
            if not self._rows and 4 * len(slow) > len(self.running):
                self._requeue(slow[-1])
            self.waiting.remove(first)
            self.waiting.appendleft(first)

    def _admit(self) -> None:
        # With a step's worth of prompt under way, a newcomer gains nothing by starting, and by
        # waiting it may find its prefix cached.
        overtakes = not _is_slow(self.waiting[0])
        ahead = (s for s in self.running if not (overtakes and _is_slow(s)))
        backlog = sum(len(s.tokens) - s.computed for s in ahead)
        while self.waiting and self._rows and backlog < self.max_tokens:
            sequence = self.waiting[0]
            if not sequence.done:
                if not self.states.start(sequence, self.running):
                    return
                if len(sequence.tokens) == sequence.prompt_length:
                    sequence.reused, sequence.prompt_logprobs = sequence.computed, []
                if sequence.logits:
                    sequence.logits.clear()
                sequence.row = self._rows.pop()
                self.running.append(sequence)
                backlog += len(sequence.tokens) - sequence.computed
            self.waiting.popleft()

    def _requeue(self, sequence: Sequence) -> None:
        self._evict(sequence)
        self.waiting.appendleft(sequence)

    def _evict(self, sequence: Sequence) -> None:
        self.running.remove(sequence)
        self.states.release(sequence)
        if sequence.constraint:
            sequence.constraint.release()
        self._rows.append(sequence.row)
        sequence.row = -1


def _is_slow(sequence: Sequence) -> bool:
    return sequence.constraint is not None and sequence.constraint.is_slow


def scheduler_for(decoder: LoadedDecoder, retained_bytes: int) -> Scheduler:
    spec = decoder.spec
    short_context = max((rope.short_context for rope in spec.ropes), default=0)
    states = SequenceStates(spec.state, decoder.states.size, retained_bytes, short_context)
    return Scheduler(
        states, decoder.step_tokens, decoder.max_outputs, decoder.states.size.sequences
    )
