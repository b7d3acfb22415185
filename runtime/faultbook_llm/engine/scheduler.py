"""Decides which tokens each step runs: continuous batching, chunked prefill and preemption."""

from collections import Counter, deque
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from ..kernels.arguments import PAGE
from ..models.forward import LoadedDecoder
from .sequence import Sequence
from .state import SequenceStates

# The next sequence to start is chosen among this many at the head of the queue.
LOOK_AHEAD = 256
# Once this many prompts are under way and would fill a step, only short prompts may start.
_MOST_PROMPTS = 8


class Chunk(NamedTuple):
    """The tokens of one sequence that a step runs."""

    sequence: Sequence
    # The position of the first token in its sequence.
    start: int
    ids: list[int]
    # How many tokens need logits. They are the last ones before the `tail`.
    outputs: int
    # How many of the last ids are only a draft.
    drafted: int = 0
    # How many of the last ids get their logits in a later step. This happens when a picture that
    # cannot be cut needs more logits than one step gives, and so is run several times.
    tail: int = 0

    @property
    def end(self) -> int:
        return self.start + len(self.ids)

    @property
    def output_positions(self) -> range:
        return range(self.end - self.tail - self.outputs, self.end - self.tail)


class Scheduler:
    """Shares each step among sequences.

    A running sequence has a row of the page tables. When pages run out, the youngest is preempted:
    it gives up its row and pages, and waits to be computed again. The oldest always gets to end.
    """

    def __init__(
        self, states: SequenceStates, max_tokens: int, max_outputs: int, max_sequences: int
    ) -> None:
        self.states = states
        self.waiting: deque[Sequence] = deque()
        self.running: list[Sequence] = []
        self.preemptions = 0
        self.max_tokens = max_tokens
        self._max_outputs = max_outputs
        self._free_rows = list(reversed(range(max_sequences)))

    def reap(self) -> None:
        """Drop the sequences that are done, and requeue those that must be computed again."""
        for sequence in self.running[::-1]:
            if sequence.done:
                self._evict(sequence)
            elif self.states.is_stale(sequence):
                self._requeue(sequence)
        while self.waiting and self.waiting[0].done:
            self.waiting.popleft()

    def schedule(self) -> list[Chunk]:
        """The chunks of the next step, with state reserved for them."""
        self.reap()
        self._admit()
        chunks = []
        free_tokens, free_outputs = self.max_tokens, self._max_outputs
        # Those with the least left to do go first, so that a long prompt stalls no one. The oldest
        # prompt still gets a quarter of the step, or short ones could put it off for ever.
        ready = [s for s in self.running if not s.constraint or s.constraint.ready]
        oldest = next((s for s in ready if _uncomputed(s) > PAGE), None)
        kept_for_oldest = 0
        if oldest:
            share = min(_uncomputed(oldest), self.max_tokens // 4)
            kept_for_oldest = oldest.cut_after(oldest.computed + share) - oldest.computed
        for sequence in sorted(ready, key=_uncomputed):
            # Making room for an earlier chunk may have preempted the oldest prompt.
            if oldest and (sequence is oldest or oldest.row < 0):
                kept_for_oldest = 0
            is_decoding = _uncomputed(sequence) == 1
            room = free_tokens if is_decoding else free_tokens - kept_for_oldest
            if free_outputs and (chunk := self._chunk(sequence, room, free_outputs)):
                chunks.append(chunk)
                free_tokens -= len(chunk.ids)
                free_outputs -= chunk.outputs
        # Making room for a later chunk may have preempted the sequence of an earlier one.
        return [chunk for chunk in chunks if chunk.sequence.row >= 0]

    def _chunk(self, sequence: Sequence, max_tokens: int, max_outputs: int) -> Chunk | None:
        """As many of the sequence's next tokens as fit within both limits."""
        start, length = sequence.computed, len(sequence.tokens)
        end = sequence.cut_before(min(length, start + max_tokens))
        first_output = max(start, sequence.scored)
        if sequence.scores_prompt:
            end = min(end, sequence.cut_after(first_output + max_outputs))
        if end <= start or not (end := self._reserve(sequence, end)):
            return None
        ids = sequence.tokens[start:end]
        if not sequence.scores_prompt:
            return Chunk(sequence, start, ids, outputs=1 if end == length else 0)
        outputs = min(max_outputs, end - first_output)
        return Chunk(sequence, start, ids, outputs, tail=end - first_output - outputs)

    def append_drafts(
        self, chunks: list[Chunk], drafts: Mapping[Sequence, list[int]]
    ) -> list[Chunk]:
        """Append as much of each draft as there is room for. No one is preempted for a draft."""
        room = min(
            self.max_tokens - sum(len(chunk.ids) for chunk in chunks),
            self._max_outputs - sum(chunk.outputs for chunk in chunks),
        )
        extended = []
        for sequence, start, ids, outputs, _, tail in chunks:
            end = start + len(ids)
            draft = drafts.get(sequence, [])[:room] if outputs == 1 else []
            if draft := self.states.trim_draft(draft, end):
                reached = self.states.reserve(sequence, start, end + len(draft))
                draft = draft[: reached - end]
            outputs += len(draft)
            extended.append(Chunk(sequence, start, ids + draft, outputs, len(draft), tail))
            room -= len(draft)
        return extended

    def chunk_after(self, chunk: Chunk, token: int) -> Chunk | None:
        """A chunk of one token, to run before `chunk` is committed. None if there is no room."""
        sequence, start = chunk.sequence, chunk.end
        if self.states.reserve(sequence, start, start + 1) <= start:
            return None
        return Chunk(sequence, start, [token], 1)

    def schedule_ahead(self, chunks: list[Chunk]) -> list[Chunk] | None:
        """The step after this one, if the same batch will most likely decode in it.

        Its ids are placeholders, as they have not been chosen yet.
        """
        if self.waiting or len(chunks) != len(self.running):
            return None
        for sequence, _, ids, outputs, *_ in chunks:
            decodes = len(ids) == outputs == 1 and not sequence.scores_prompt
            if sequence.done or not decodes or len(sequence.tokens) + 1 >= sequence.limit:
                return None
        later = [found for chunk in chunks if (found := self.chunk_after(chunk, 0))]
        return later if len(later) == len(chunks) else None

    def commit(self, chunk: Chunk, length: int) -> None:
        """Keep what the step computed for the first `length` tokens of the chunk's sequence."""
        if chunk.tail:
            chunk.sequence.scored = chunk.output_positions.stop
            length = chunk.sequence.cut_before(chunk.output_positions.stop)
        self.states.commit(chunk.sequence, length, chunk.end - chunk.drafted)

    def _reserve(self, sequence: Sequence, end: int) -> int:
        """Reserve state up to `end`, preempting the youngest sequences until a token fits.

        Returns the position that was reached, or 0 if this sequence was itself preempted.
        """
        start = sequence.computed
        while sequence.row >= 0:
            if (reached := self.states.reserve(sequence, start, end)) > start:
                return reached
            self._requeue(self.running[-1])
            self.preemptions += 1
        return 0

    def _admit(self) -> None:
        """Start waiting sequences for as long as there are rows and pages for them."""
        while self.waiting and (self._free_rows or self._can_spare_a_row()):
            if not (sequence := self._next_waiting()):
                return
            if not self._free_rows and not self._free_a_row_for(sequence):
                return
            if not self.states.start(sequence, self.running):
                return
            if len(sequence.tokens) == sequence.prompt_length:
                sequence.reused, sequence.prompt_logprobs = sequence.computed, []
            if sequence.logits:
                sequence.logits.clear()
            self.waiting.remove(sequence)
            sequence.row = self._free_rows.pop()
            self.running.append(sequence)

    def _next_waiting(self) -> Sequence | None:
        """The first waiting sequence of the request that has the fewest running.

        One with a slow grammar comes last. One whose prefix another is computing waits for it.
        """
        counts = Counter(s.request for s in self.running)
        prompts = [s for s in self.running if _uncomputed(s) > PAGE and not _has_slow_grammar(s)]
        crowded = (
            len(prompts) >= _MOST_PROMPTS and sum(map(_uncomputed, prompts)) >= self.max_tokens
        )
        best, best_rank = None, (True, len(self.running) + 1)
        # Other threads may add to the queue meanwhile.
        for sequence in list(islice(self.waiting, LOOK_AHEAD)):
            rank = _has_slow_grammar(sequence), counts[sequence.request]
            if sequence.done or rank >= best_rank:
                continue
            if crowded and len(sequence.tokens) > self.max_tokens // 4:
                continue
            if not any(self.states.gains_by_waiting(sequence, other) for other in prompts):
                best, best_rank = sequence, rank
                if rank == (False, 0):
                    break
        return best

    def _can_spare_a_row(self) -> bool:
        requests = {s.request for s in self.running}
        return len(requests) < len(self.running) or any(map(_has_slow_grammar, self.running))

    def _free_a_row_for(self, sequence: Sequence) -> bool:
        """Requeue a running sequence to make way for this one, and say whether that was done.

        If over a quarter of the batch has slow grammars, one of those goes. Otherwise one goes from
        the request with the most running, if it has at least two more than this sequence's.
        """
        if _has_slow_grammar(sequence):
            return False
        candidates = list(filter(_has_slow_grammar, self.running))
        if 4 * len(candidates) <= len(self.running):
            counts = Counter(s.request for s in self.running)
            ((request, count),) = counts.most_common(1)
            if count < counts[sequence.request] + 2:
                return False
            candidates = [s for s in self.running if s.request == request]
        self._requeue(candidates[-1])
        return True

    def _requeue(self, sequence: Sequence) -> None:
        self._evict(sequence)
        self.waiting.appendleft(sequence)

    def _evict(self, sequence: Sequence) -> None:
        self.running.remove(sequence)
        self.states.release(sequence)
        if sequence.constraint:
            sequence.constraint.release()
        self._free_rows.append(sequence.row)
        sequence.row = -1


def _uncomputed(sequence: Sequence) -> int:
    return len(sequence.tokens) - sequence.computed


def _has_slow_grammar(sequence: Sequence) -> bool:
    return sequence.constraint is not None and sequence.constraint.is_slow


def scheduler_for(decoder: LoadedDecoder) -> Scheduler:
    spec = decoder.spec
    short_context = max((rope.short_context for rope in spec.ropes), default=0)
    states = SequenceStates(decoder.states.size, short_context)
    return Scheduler(
        states, decoder.step_tokens, decoder.max_outputs, decoder.states.size.sequences
    )
