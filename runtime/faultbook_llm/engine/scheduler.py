"""Decides which tokens each step runs: continuous batching, chunked prefill and preemption."""

from collections import Counter, deque
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from ..kernels.arguments import PAGE
from ..models.forward import LoadedDecoder
from .sequence import Sequence
from .state import SequenceStates

# A waiting sequence may go ahead of so many others.
LOOK_AHEAD = 256
# With a step's worth of tokens in so many prompts under way, only short ones may join them.
_MOST_PROMPTS = 8


class Chunk(NamedTuple):
    """Tokens of a sequence from `start` on. The last `outputs` before its `tail` need logits."""

    sequence: Sequence
    start: int
    ids: list[int]
    outputs: int
    # How many of the last ids are only a draft.
    drafted: int = 0
    # The rest of a span that is too long to get all its logits at once, and so runs several times.
    tail: int = 0

    @property
    def end(self) -> int:
        return self.start + len(self.ids)

    @property
    def wanted(self) -> range:
        """The positions of the outputs."""
        return range(self.end - self.tail - self.outputs, self.end - self.tail)


class Scheduler:
    """Shares each step among requests. The oldest sequence is never preempted, so it ends."""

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
        self._admit()
        chunks, tokens, outputs = [], self.max_tokens, self._max_outputs
        # Those with the least left to do go first, so that a long prompt stalls no one. The oldest
        # prompt still gets a quarter of the step, or short ones could put it off for ever.
        ready = [s for s in self.running if not s.constraint or s.constraint.ready]
        oldest = next((s for s in ready if _left(s) > PAGE), None)
        kept = 0
        if oldest:
            share = min(_left(oldest), self.max_tokens // 4)
            kept = oldest.uncut(oldest.computed + share)[1] - oldest.computed
        for sequence in sorted(ready, key=_left):
            if sequence is oldest:
                kept = 0
            room = tokens if _left(sequence) == 1 else tokens - kept
            if outputs and (chunk := self._chunk(sequence, room, outputs)):
                chunks.append(chunk)
                tokens, outputs = tokens - len(chunk.ids), outputs - chunk.outputs
        return [chunk for chunk in chunks if chunk.sequence.row >= 0]

    def _chunk(self, sequence: Sequence, room: int, outputs: int) -> Chunk | None:
        """As many of its next tokens as fit in so many tokens and outputs."""
        start, length = sequence.computed, len(sequence.tokens)
        end, first = sequence.uncut(min(length, start + room))[0], max(start, sequence.scored)
        if sequence.scores_prompt:
            end = min(end, sequence.uncut(first + outputs)[1])
        if end <= start or not (end := self._reserve(sequence, end)):
            return None
        ids = sequence.tokens[start:end]
        if not sequence.scores_prompt:
            return Chunk(sequence, start, ids, int(end == length))
        outputs = min(outputs, end - first)
        return Chunk(sequence, start, ids, outputs, tail=end - first - outputs)

    def extend(self, chunks: list[Chunk], drafts: Mapping[Sequence, list[int]]) -> list[Chunk]:
        """Append as much of each draft as there is room for. No one is preempted for a draft."""
        room = min(
            self.max_tokens - sum(len(chunk.ids) for chunk in chunks),
            self._max_outputs - sum(chunk.outputs for chunk in chunks),
        )
        extended = []
        for sequence, start, ids, outputs, _, tail in chunks:
            end, draft = start + len(ids), drafts.get(sequence, [])[: room * (outputs == 1)]
            if draft := self.states.usable(draft, end):
                draft = draft[: self.states.reserve(sequence, start, end + len(draft)) - end]
            outputs += len(draft)
            extended.append(Chunk(sequence, start, ids + draft, outputs, len(draft), tail))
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
        for sequence, _, ids, outputs, *_ in chunks:
            decodes = len(ids) == outputs == 1 and not sequence.scores_prompt
            if sequence.done or not decodes or len(sequence.tokens) + 1 >= sequence.limit:
                return None
        later = [found for chunk in chunks if (found := self.following(chunk, 0))]
        return later if len(later) == len(chunks) else None

    def commit(self, chunk: Chunk, length: int) -> None:
        if chunk.tail:
            chunk.sequence.scored = chunk.wanted.stop
            length = chunk.sequence.uncut(chunk.wanted.stop)[0]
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

    def _admit(self) -> None:
        while self.waiting and (self._rows or self._can_spare_a_row()):
            if not (sequence := self._next_waiting()):
                return
            if not self._rows and not self._free_a_row_for(sequence):
                return
            if not self.states.start(sequence, self.running):
                return
            if len(sequence.tokens) == sequence.prompt_length:
                sequence.reused, sequence.prompt_logprobs = sequence.computed, []
            if sequence.logits:
                sequence.logits.clear()
            self.waiting.remove(sequence)
            sequence.row = self._rows.pop()
            self.running.append(sequence)

    def _next_waiting(self) -> Sequence | None:
        """The first of those whose request has the fewest sequences running."""
        counts = Counter(s.request for s in self.running)
        prompts = [s for s in self.running if _left(s) > PAGE and not _is_slow(s)]
        crowded = len(prompts) >= _MOST_PROMPTS and sum(map(_left, prompts)) >= self.max_tokens
        best, least = None, (True, len(self.running) + 1)
        # Other threads may add to the queue meanwhile.
        for sequence in list(islice(self.waiting, LOOK_AHEAD)):
            rank = _is_slow(sequence), counts[sequence.request]
            if sequence.done or rank >= least:
                continue
            if crowded and len(sequence.tokens) > self.max_tokens // 4:
                continue
            if not any(self.states.gains_by_waiting(sequence, other) for other in prompts):
                best, least = sequence, rank
                if rank == (False, 0):
                    break
        return best

    def _can_spare_a_row(self) -> bool:
        requests = {s.request for s in self.running}
        return len(requests) < len(self.running) or any(map(_is_slow, self.running))

    def _free_a_row_for(self, sequence: Sequence) -> bool:
        """From sequences that sit idle for their masks, or else from the request with the most."""
        if _is_slow(sequence):
            return False
        others = list(filter(_is_slow, self.running))
        if 4 * len(others) <= len(self.running):
            counts = Counter(s.request for s in self.running)
            ((request, count),) = counts.most_common(1)
            if count < counts[sequence.request] + 2:
                return False
            others = [s for s in self.running if s.request == request]
        self._requeue(others[-1])
        return True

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


def _left(sequence: Sequence) -> int:
    return len(sequence.tokens) - sequence.computed


def _is_slow(sequence: Sequence) -> bool:
    return sequence.constraint is not None and sequence.constraint.is_slow


def scheduler_for(decoder: LoadedDecoder) -> Scheduler:
    spec = decoder.spec
    short_context = max((rope.short_context for rope in spec.ropes), default=0)
    states = SequenceStates(decoder.states.size, short_context)
    return Scheduler(
        states, decoder.step_tokens, decoder.max_outputs, decoder.states.size.sequences
    )
