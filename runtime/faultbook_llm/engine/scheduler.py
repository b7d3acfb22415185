"""Decides which tokens each step runs.

A step is one forward pass over a limited number of tokens. Each running sequence may put one chunk
into it: a part of its prompt, or the one token that it generated last. The engine calls `schedule`
before a step, and `commit` for each chunk after it.
"""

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
    # How many of the last ids are a draft: guesses, which the step checks and may reject.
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

    def with_draft(self, draft: list[int]) -> "Chunk":
        """Each guessed token needs logits too, to check the one after it."""
        outputs = self.outputs + len(draft)
        return Chunk(self.sequence, self.start, self.ids + draft, outputs, len(draft), self.tail)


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
        # The most tokens of one step that can be given logits.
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
        ready = [s for s in self.running if not s.constraint or s.constraint.ready]
        # Those with the least left to do go first, so that a long prompt stalls no one. Some room
        # is kept for the oldest prompt, or short ones could put it off for ever.
        oldest = next(filter(_is_prefilling, ready), None)
        kept_for_oldest = self._guaranteed_tokens(oldest) if oldest else 0
        free_tokens, free_outputs = self.max_tokens, self._max_outputs
        chunks = []
        for sequence in sorted(ready, key=_tokens_left):
            # Making room for an earlier chunk may have preempted the oldest prompt.
            if oldest and (sequence is oldest or not oldest.is_running):
                kept_for_oldest = 0
            is_decoding = _tokens_left(sequence) == 1
            room = free_tokens if is_decoding else free_tokens - kept_for_oldest
            if free_outputs and (chunk := self._next_chunk(sequence, room, free_outputs)):
                chunks.append(chunk)
                free_tokens -= len(chunk.ids)
                free_outputs -= chunk.outputs
        # Making room for a later chunk may have preempted the sequence of an earlier one.
        return [chunk for chunk in chunks if chunk.sequence.is_running]

    def _guaranteed_tokens(self, prompt: Sequence) -> int:
        """A quarter of a step, or more if that would end inside a picture that cannot be cut."""
        share = min(_tokens_left(prompt), self.max_tokens // 4)
        return prompt.cut_after(prompt.computed + share) - prompt.computed

    def _next_chunk(self, sequence: Sequence, max_tokens: int, max_outputs: int) -> Chunk | None:
        """As many of the sequence's next tokens as fit within both limits."""
        start, length = sequence.computed, len(sequence.tokens)
        end = sequence.cut_before(min(length, start + max_tokens))
        first_output = max(start, sequence.scored)
        if sequence.scores_prompt:
            end = min(end, sequence.cut_after(first_output + max_outputs))
        if end <= start:
            return None
        end = self._reserve(sequence, end)
        if not sequence.is_running:
            return None
        ids = sequence.tokens[start:end]
        if not sequence.scores_prompt:
            # Only the last token's logits are needed, to choose the next token.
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
        for chunk in chunks:
            draft = drafts.get(chunk.sequence, [])[:room] if chunk.outputs == 1 else []
            if draft := self.states.trim_draft(draft, chunk.end):
                reached = self.states.reserve(chunk.sequence, chunk.start, chunk.end + len(draft))
                draft = draft[: reached - chunk.end]
            extended.append(chunk.with_draft(draft))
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
        if not all(map(_will_decode_again, chunks)):
            return None
        later = [found for chunk in chunks if (found := self.chunk_after(chunk, token=0))]
        return later if len(later) == len(chunks) else None

    def commit(self, chunk: Chunk, length: int) -> None:
        """Keep what the step computed for the first `length` tokens of the chunk's sequence."""
        # A picture with logits still to give is not kept, so that the next step runs it again.
        if chunk.tail:
            chunk.sequence.scored = chunk.output_positions.stop
            length = chunk.sequence.cut_before(chunk.output_positions.stop)
        self.states.commit(chunk.sequence, length, chunk.end - chunk.drafted)

    def _reserve(self, sequence: Sequence, end: int) -> int:
        """Reserve state up to `end`, preempting the youngest sequences until a token fits.

        Returns the position that was reached, or 0 if this sequence was itself preempted.
        """
        start = sequence.computed
        while sequence.is_running:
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
            # A sequence that was preempted before its first token starts its results afresh.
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
        running_choices = Counter(s.request for s in self.running)
        prompts = [s for s in self.running if _is_prefilling(s) and not _has_slow_grammar(s)]
        prompts_fill_a_step = sum(map(_tokens_left, prompts)) >= self.max_tokens
        only_short = prompts_fill_a_step and len(prompts) >= _MOST_PROMPTS
        # The lowest rank wins. This first one is worse than any sequence's.
        best, best_rank = None, (True, len(self.running) + 1)
        # The queue is copied, since other threads may add to it meanwhile.
        for sequence in list(islice(self.waiting, LOOK_AHEAD)):
            rank = _has_slow_grammar(sequence), running_choices[sequence.request]
            if sequence.done or rank >= best_rank:
                continue
            if only_short and len(sequence.tokens) > self.max_tokens // 4:
                continue
            if any(self.states.gains_by_waiting(sequence, other) for other in prompts):
                continue
            best, best_rank = sequence, rank
            if rank == (False, 0):
                break  # No other can rank lower.
        return best

    def _can_spare_a_row(self) -> bool:
        """A quick test of whether `_free_a_row_for` could succeed for any sequence."""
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
        """Take a sequence out of the batch, and give back its row, pages and grammar's process."""
        self.running.remove(sequence)
        self.states.release(sequence)
        if sequence.constraint:
            sequence.constraint.release()
        self._free_rows.append(sequence.row)
        sequence.row = -1


def _tokens_left(sequence: Sequence) -> int:
    """How many of its tokens the model has yet to run. That is one while it is decoding."""
    return len(sequence.tokens) - sequence.computed


def _is_prefilling(sequence: Sequence) -> bool:
    return _tokens_left(sequence) > PAGE


def _will_decode_again(chunk: Chunk) -> bool:
    """Whether the chunk generates one token, which its limit does not make the last."""
    sequence = chunk.sequence
    is_decoding = len(chunk.ids) == chunk.outputs == 1 and not sequence.scores_prompt
    return is_decoding and not sequence.done and len(sequence.tokens) + 1 < sequence.limit


def _has_slow_grammar(sequence: Sequence) -> bool:
    return sequence.constraint is not None and sequence.constraint.is_slow


def scheduler_for(decoder: LoadedDecoder) -> Scheduler:
    spec = decoder.spec
    short_context = max((rope.short_context for rope in spec.ropes), default=0)
    states = SequenceStates(decoder.states.size, short_context)
    return Scheduler(
        states, decoder.step_tokens, decoder.max_outputs, decoder.states.size.sequences
    )
