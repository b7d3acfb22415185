"""Runs sequences of token ids to their end, many at a time."""

import threading
from collections.abc import Collection
from collections.abc import Sequence as SequenceOf
from typing import NamedTuple, Protocol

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


class Requests(Protocol):
    """An engine in this process, or the supervisor of one in another."""

    limits: RequestLimits
    # Whether sequences go on while no one waits for them.
    runs_by_itself: bool

    def submit(self, prompt: Encoded, sampling: Sampling) -> Sequence: ...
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
        """Not kept here, as it holds memory that closing must give back."""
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
                    chunks = self._scheduler.extend(chunks, self._speculation.propose(chunks))
                queued = runner.start(chunks)
            chunks, ahead = queued.chunks, self._start_ahead(runner, queued)
            tokens, logprobs = queued.finish()
            # Reading can fail too, so it is all done before anything moves.
            results, row = [], 0
            for chunk in chunks:
                sequence, own = chunk.sequence, slice(row, row + chunk.outputs)
                logits = fault = None
                if sequence.logits is not None:
                    logits = runner.logits(row, chunk.outputs)
                if -1 in tokens[own] and not sequence.done:
                    position = chunk.wanted[tokens[own].index(-1)]
                    fault = runner.explain(sequence, position)
                results.append((chunk, own, logits, fault))
                row += chunk.outputs
            self._ahead, served = ahead, []
            for chunk, own, logits, fault in results:
                # One that ended while its step was queued may have lost its pages already.
                if not chunk.sequence.done:
                    served.append(chunk)
                    if chunk.sequence.logits is not None and logits is not None:
                        chunk.sequence.logits.append(logits)
                    self._keep(chunk, tokens[own], logprobs[own], fault)
            return served

    def occupancy(self) -> Occupancy:
        scheduler = self._scheduler
        with self._lock:
            scheduler.reap()
            waiting = sum(not sequence.done for sequence in list(scheduler.waiting))
            counts = len(scheduler.running), waiting, scheduler.states.pages_held
            drafts = (guesses.proposed, guesses.accepted) if (guesses := self._speculation) else ()
            return Occupancy(*counts, scheduler.preemptions, *drafts)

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
        again = self._scheduler.again(queued.chunks)
        return runner.start(again, ahead=True) if again else None

    def _open_runner(self) -> Runner:
        if self._runner is None:
            raise InvalidState.Closed("model")
        self._device.check()
        return self._runner

    def _keep(
        self,
        chunk: Chunk,
        tokens: list[int],
        logprobs: list[TokenLogprobs | None],
        fault: NonFiniteLogits | None,
    ) -> None:
        """Take a chunk's outputs for as long as they follow its draft, and commit that much."""
        sequence, length = chunk.sequence, chunk.end
        for position, token, its_logprobs in zip(chunk.wanted, tokens, logprobs, strict=True):
            if token < 0:
                sequence.error, sequence.done = fault, True
                return
            generates = position + 1 >= len(sequence.tokens)
            if generates and sequence.constraint and sequence.constraint.declines(token):
                length = position
                break
            self._accept(sequence, position, token, its_logprobs)
            draft = chunk.ids[position + 1 - chunk.start :][:1]
            if sequence.done or (generates and draft != [token]):
                length = position + 1
                break
        self._scheduler.commit(chunk, length)
        if chunk.drafted and self._speculation:
            self._speculation.record(chunk, max(length - chunk.end + chunk.drafted, 0))

    def _accept(
        self, sequence: Sequence, position: int, token: int, logprobs: TokenLogprobs | None
    ) -> None:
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
