"""Tracks a supervisor's requests, and finds out which of them, if any, breaks its worker.

A fault in a batch does not say whose it is. So every request that the worker held is then run
alone, until it gets further. Only faults that a request meets alone count against it, or a second
accident soon after the first would fail a request that did not cause it.
"""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import replace

from faultbook_errors import FaultbookError, RequestAbandoned, WorkerDied

from ..engine.sequence import Sequence
from ..request.encoded import Encoded
from ..request.sampling import Sampling
from .protocol import Cancel, Submit, Update

# The first token after a resumption comes from a prefill, so it takes two to try decoding too.
_SOLO_TOKENS = 2
_MOST_FAILURES = 2


class Job(Sequence):
    """The supervisor's record of a request: all that another worker needs to go on with it."""

    def __init__(self, prompt: Encoded, sampling: Sampling, limit: int) -> None:
        super().__init__(prompt, sampling, limit)
        # Every worker must draw the same noise.
        self.sampling = replace(sampling, seed=self.seed)
        self.prompt = prompt
        self.ticket = -1
        self.failures = 0
        # The tokens that it must still produce alone.
        self.solo_tokens = 0


class JobTable:
    """Each unfinished job is waiting, waiting to run alone, or with the worker."""

    def __init__(self) -> None:
        self._waiting: dict[Job, None] = {}
        self._to_isolate: dict[Job, None] = {}
        self._sent: dict[int, Job] = {}
        self._recalled: list[int] = []
        # A new ticket each time that a job is sent, so that a late update is not counted twice.
        self._tickets = itertools.count()

    @property
    def unfinished(self) -> int:
        return len(self._waiting) + len(self._to_isolate) + len(self._sent)

    @property
    def none_isolated(self) -> bool:
        return not (self._to_isolate or self._runs_alone)

    @property
    def _runs_alone(self) -> bool:
        return len(self._sent) == 1 and next(iter(self._sent.values())).solo_tokens > 0

    def add(self, job: Job) -> None:
        self._waiting[job] = None

    def remove(self, job: Job) -> None:
        self._waiting.pop(job, None)
        self._to_isolate.pop(job, None)
        if self._sent.pop(job.ticket, None):
            self._recalled.append(job.ticket)

    def holds_any(self, tickets: list[int]) -> bool:
        return any(ticket in self._sent for ticket in tickets)

    def commands(self) -> Iterator[Submit | Cancel]:
        """What the worker should be told now."""
        while self._recalled:
            yield Cancel(self._recalled.pop())
        if self.none_isolated:
            jobs, self._waiting = self._waiting, {}
            yield from map(self._submit, jobs)
        elif not self._sent:
            job = next(iter(self._to_isolate))
            del self._to_isolate[job]
            yield self._submit(job)

    def record(self, update: Update) -> Job | None:
        """Pass a worker's update on to its job, unless that has been cancelled."""
        if (job := self._sent.get(update.ticket)) is None:
            return None
        if len(job.tokens) == job.prompt_length:
            job.reused, job.prompt_logprobs = update.reused, update.prompt_logprobs or []
        job.tokens += (token.id for token in update.tokens)
        job.error, job.logits = update.error, update.logits
        job.output += update.tokens
        if not update.tokens or update.tokens[-1].finish_reason:
            job.done = True
            del self._sent[job.ticket]
        elif job.solo_tokens:
            job.solo_tokens = max(job.solo_tokens - len(update.tokens), 0)
            if not job.solo_tokens:
                job.failures = 0
                self.add(self._sent.pop(job.ticket))
        return job

    def take_back(self, error: FaultbookError) -> list[Job]:
        """Take every job back from a worker that has failed. Returns any that fails with it."""
        jobs = list(self._sent.values())
        self._recalled += self._sent
        self._sent.clear()
        for job in jobs:
            job.failures += len(jobs) == 1
            if job.failures == _MOST_FAILURES:
                job.error = error
                if error.poisoned or isinstance(error, WorkerDied):
                    job.error = RequestAbandoned(type(error).__name__)
                    job.error.__cause__ = error
                job.done = True
                return [job]
            job.solo_tokens = _SOLO_TOKENS
            self._to_isolate[job] = None
        return []

    def fail_all(self, error: FaultbookError) -> list[Job]:
        jobs = [*self._sent.values(), *self._to_isolate, *self._waiting]
        for job in jobs:
            self.remove(job)
            job.error, job.done = copy.copy(error), True
        return jobs

    def _submit(self, job: Job) -> Submit:
        job.ticket = next(self._tickets)
        self._sent[job.ticket] = job
        sampling = job.sampling if job.logits is None else None
        return Submit(
            job.ticket, job.prompt, sampling, job.tokens[job.prompt_length :], job.solo_tokens
        )
