"""Runs sequences of token ids to their end, many at a time."""

import threading
from collections.abc import Collection
from collections.abc import Sequence as SequenceOf
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidState, NonFiniteLogits

from ..models.forward import LoadedDecoder
from ..models.tower import Tower
from ..ops.library import Library
from ..request.encoded import Encoded
from ..request.sampling import Sampling, check_tokens
from .constraint import Constraints, wait_for_any
from .drafts import Drafter, Speculation
from .interrupts import DeferredInterrupt
from .limits import RequestLimits
from .runner import QueuedStep, Runner
from .scheduler import Chunk, scheduler_for
from .sequence import FinishReason, Sequence, Token, TokenLogprobs


class Occupancy(NamedTuple):
    running: int
    waiting: int
    pages_held: int
    preemptions: int
    # Tokens that a draft has proposed, and how many of them were right.
    drafted: int = 0
    accepted: int = 0


class _Result(NamedTuple):
    """What a step gave one chunk. `tokens` and `logprobs` have an entry for each output."""

    chunk: Chunk
    tokens: list[int]
    logprobs: list[TokenLogprobs | None]
    logits: NDArray[np.float32] | None
    fault: NonFiniteLogits | None


class Requests(Protocol):
    """An engine in this process, or the supervisor of one in another."""

    limits: RequestLimits
    # Whether sequences go on while no one waits for them.
    runs_by_itself: bool

    def submit(
        self, prompt: Encoded, sampling: Sampling, generated: SequenceOf[int] = ()
    ) -> Sequence: ...
    def submit_for_logits(self, prompt: Encoded) -> Sequence: ...
    def wait(self, sequence: Sequence) -> None: ...
    def cancel(self, sequence: Sequence) -> None: ...
    def occupancy(self) -> Occupancy: ...


class Engine:
    """There is no thread here: whoever wants a token takes a step, which serves everyone."""

    runs_by_itself = False

    def __init__(
        self,
        decoder: LoadedDecoder,
        tower: Tower | None,
        stop_ids: Collection[int],
        constraints: Constraints,
        drafter: Drafter | None = None,
    ) -> None:
        size = decoder.states.size
        self.limits = RequestLimits(
            decoder.spec.vocab, size.context, size.tokens, sum(size.pages.values())
        )
        self._device = decoder.library.device
        self._stop_ids = stop_ids
        self.constraints = constraints
        self._runner: Runner | None = Runner(decoder, tower)
        self._scheduler = scheduler_for(decoder)
        self._speculation = None
        if drafter:
            self._speculation = Speculation(drafter, self._device.kind, self.limits.vocab)
        self._lock = threading.Lock()
        # The next step, if a GPU has it queued already.
        self._ahead: QueuedStep | None = None

    @property
    def library(self) -> Library:
        """The runner's kernels. The engine keeps no reference, so closing frees their memory."""
        return self._open_runner().library

    def submit(
        self, prompt: Encoded, sampling: Sampling, generated: SequenceOf[int] = ()
    ) -> Sequence:
        """Queue a request. `generated` resumes one that another engine had begun."""
        self._open_runner()
        sequence = Sequence(prompt, sampling, self.limits.check(prompt.ids, sampling))
        check_tokens(generated, self.limits.vocab)
        sequence.tokens += generated
        if sampling._grammar:
            sequence.constraint = self.constraints.start(sampling._grammar)
            sequence.constraint.accept(generated)
        self._scheduler.waiting.append(sequence)
        return sequence

    def submit_for_logits(self, prompt: Encoded) -> Sequence:
        self._open_runner()
        self.limits.check_prompt(prompt.ids, 0)
        sequence = Sequence(prompt, Sampling(temperature=0), len(prompt.ids))
        sequence.logits = []
        self._scheduler.waiting.append(sequence)
        return sequence

    def wait(self, sequence: Sequence) -> None:
        """Step until the sequence has output or is done. A failure ends this sequence alone."""
        try:
            while not (sequence.output or sequence.done):
                self.step(unless=sequence)
        except BaseException:
            sequence.done = True
            raise

    def cancel(self, sequence: Sequence) -> None:
        sequence.done = True

    def step(self, unless: Sequence | None = None) -> list[Chunk]:
        """Run one batch, and return it. If it fails, none of its sequences has moved."""
        self._open_runner()
        with self._lock, DeferredInterrupt():
            runner = self._open_runner()
            # Another thread's step may have served this one while it waited for the lock.
            if unless is not None and (unless.output or unless.done):
                return []
            queued, self._ahead = self._ahead, None
            if queued is None or all(chunk.sequence.done for chunk in queued.chunks):
                if not (chunks := self._scheduler.schedule()):
                    wait_for_any(s.constraint for s in self._scheduler.running if s.constraint)
                    return []
                if self._speculation:
                    drafts = self._speculation.propose(chunks)
                    chunks = self._scheduler.append_drafts(chunks, drafts)
                queued = runner.start(chunks)
            ahead = self._start_ahead(runner, queued)
            # Reading can fail too, so it is all done before any sequence moves.
            results = _read_results(runner, queued)
            self._ahead = ahead
            served = []
            for result in results:
                # One that ended while its step was queued may have lost its pages already.
                if not result.chunk.sequence.done:
                    served.append(result.chunk)
                    self._commit(result)
            return served

    def occupancy(self) -> Occupancy:
        scheduler = self._scheduler
        with self._lock:
            scheduler.reap()
            waiting = sum(not sequence.done for sequence in list(scheduler.waiting))
            return Occupancy(
                running=len(scheduler.running),
                waiting=waiting,
                pages_held=scheduler.states.pages_held,
                preemptions=scheduler.preemptions,
                drafted=self._speculation.proposed if self._speculation else 0,
                accepted=self._speculation.accepted if self._speculation else 0,
            )

    def close(self) -> None:
        """Let go of the decoder, whose buffers return to the device with their last reference."""
        runner, self._runner = self._runner, None
        speculation, self._speculation = self._speculation, None
        if runner is not None and self._device.usable:
            with self._lock:
                runner.close()
                if speculation:
                    speculation.drafter.close()

    def _start_ahead(self, runner: Runner, queued: QueuedStep) -> QueuedStep | None:
        """Queue the same batch again, so that the GPU does not wait for the host between steps."""
        # Masks and drafts depend on the token that has not been read yet.
        if self._device.kind == "cpu" or queued.shape.masks or self._speculation:
            return None
        chunks = self._scheduler.schedule_ahead(queued.chunks)
        return runner.start(chunks, ahead=True) if chunks else None

    def _open_runner(self) -> Runner:
        if self._runner is None:
            raise InvalidState.Closed("model")
        self._device.check()
        return self._runner

    def _commit(self, result: _Result) -> None:
        """Accept a chunk's outputs for as long as they match its draft, and commit that much."""
        chunk, tokens, logprobs, logits, fault = result
        sequence, length = chunk.sequence, chunk.end
        if sequence.logits is not None and logits is not None:
            sequence.logits.append(logits)
        outputs = zip(chunk.output_positions, tokens, logprobs, strict=True)
        for position, token, token_logprobs in outputs:
            if token < 0:
                sequence.error, sequence.done = fault, True
                return
            is_new = position + 1 >= len(sequence.tokens)
            if is_new and sequence.constraint and sequence.constraint.declines(token):
                length = position
                break
            self._accept(sequence, position, token, token_logprobs)
            next_index = position + 1 - chunk.start
            was_guessed = next_index < len(chunk.ids) and chunk.ids[next_index] == token
            if sequence.done or (is_new and not was_guessed):
                length = position + 1
                break
        self._scheduler.commit(chunk, length)
        if chunk.drafted and self._speculation:
            draft_start = chunk.end - chunk.drafted
            self._speculation.record(chunk, accepted=max(length - draft_start, 0))

    def _accept(
        self, sequence: Sequence, position: int, token: int, logprobs: TokenLogprobs | None
    ) -> None:
        """Record the output at `position`: a scored token of the prompt, or a new token."""
        if sequence.logits is not None:
            sequence.done = position + 1 == sequence.limit
        elif position + 1 < sequence.prompt_length:
            # A token can be run twice, if its step was not kept.
            sequence.prompt_logprobs[position:] = [logprobs] if logprobs else []
        elif (constraint := sequence.constraint) and constraint.error:
            sequence.error, sequence.done = constraint.error, True
        else:
            sequence.tokens.append(token)
            reason: FinishReason | None = None
            # A grammar allows the end only once it is satisfied, and nothing after that.
            heeds_end = constraint or not sequence.sampling.ignore_eos
            if (token in self._stop_ids and heeds_end) or token in sequence.sampling.stop_token_ids:
                reason = "stop"
            elif len(sequence.tokens) >= sequence.limit:
                reason = "length"
            sequence.output.append(Token(token, logprobs, reason))
            if reason:
                sequence.done = True
            elif constraint:
                constraint.accept([token])


def _read_results(runner: Runner, queued: QueuedStep) -> list[_Result]:
    """Wait for a step, and divide its outputs among its chunks."""
    all_tokens, all_logprobs = queued.finish()
    results, first = [], 0
    for chunk in queued.chunks:
        sequence, end = chunk.sequence, first + chunk.outputs
        tokens = all_tokens[first:end]
        logits = fault = None
        if sequence.logits is not None:
            logits = runner.logits(first, chunk.outputs)
        if -1 in tokens and not sequence.done:
            fault = runner.explain(sequence, chunk.output_positions[tokens.index(-1)])
        results.append(_Result(chunk, tokens, all_logprobs[first:end], logits, fault))
        first = end
    return results
