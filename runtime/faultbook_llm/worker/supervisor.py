"""Stands in for an engine that runs in a worker process, and replaces that worker when it fails."""

import logging
import os
import socket
import threading
import time
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import wait
from typing import cast

from faultbook_errors import (
    FaultbookError,
    ForkedProcess,
    InvalidState,
    WorkerDied,
    WorkerUnavailable,
)

from ..engine.engine import Occupancy
from ..engine.sequence import Sequence
from ..request.encoded import Encoded
from ..request.sampling import Sampling
from .jobs import Job, JobTable
from .process import WorkerProcess
from .protocol import Progress, Ready, StepFailed
from .sharing import exactly
from .startup import LoadOptions

logger = logging.getLogger(__name__)

# Seconds before each of a run of replacements. The last goes on for ever.
_BACK_OFF = (0, 0.1, 0.5, 1, 2, 5)
# A worker that lasts this many seconds ends the run, as does one that does ordinary work.
_STEADY = 60
# Requests wait through this many failed starts in a row.
_STARTS = 3
_IDLE = Occupancy(0, 0, 0, 0)
_COUNTERS = "preemptions", "drafted", "accepted"


class Supervisor:
    """One thread talks to the worker and keeps the job table. Others only post to its inbox."""

    runs_by_itself = True

    def __init__(self, options: LoadOptions, step_timeout: float) -> None:
        # Why there is no worker, while there is none.
        self.failure: FaultbookError | None = None
        # The last fault that poisoned a worker's device.
        self.poison: FaultbookError | None = None
        self.faults: Counter[type[FaultbookError]] = Counter()
        self.restarts = 0
        self._step_timeout = step_timeout
        self._pid = os.getpid()
        self._jobs = JobTable()
        # Jobs that are new or, if they are done, cancelled.
        self._inbox: deque[Job] = deque()
        self._woken = False
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._occupancy = _IDLE
        # What the workers before this one have counted.
        self._past: Counter[str] = Counter()
        self._retries = self._failed_starts = 0
        self.ready = self._start_first(options)
        self.limits = self.ready.limits
        # A replacement gets the same files, device and cache size, so that requests still fit.
        self._options = replace(
            options,
            model=self.ready.info.path,
            device=self.ready.device.name,
            budget=exactly(self.ready.info.footprint),
            beside=(),
            progress=False,
            draft=self.ready.info.draft,
            files=self.ready.info.files,
        )
        self._wake_writer, self._wake_reader = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._thread = threading.Thread(target=self._run, name="faultbook-supervisor", daemon=True)
        self._thread.start()

    @property
    def lasting_failure(self) -> WorkerUnavailable | None:
        """What requests are refused with, once several new workers have failed to start."""
        failure = self.failure
        return _unavailable(failure) if failure and self._failed_starts >= _STARTS else None

    def submit(
        self, prompt: Encoded, sampling: Sampling, generated: Iterable[int] = ()
    ) -> Sequence:
        job = Job(prompt, sampling, self.limits.check(prompt.ids, sampling))
        job.tokens += generated
        return self._queue(job)

    def submit_for_logits(self, prompt: Encoded) -> Sequence:
        self.limits.check_prompt(prompt.ids, 0)
        job = Job(prompt, Sampling(temperature=0), len(prompt.ids))
        job.logits = []
        return self._queue(job)

    def wait(self, sequence: Sequence) -> None:
        try:
            self._check_process()
            with self._changed:
                while not (sequence.output or sequence.done):
                    self._check_open()
                    self._changed.wait()
        except BaseException:
            self.cancel(sequence)
            raise

    def cancel(self, sequence: Sequence) -> None:
        """Takes no lock, since the garbage collector may call it anywhere."""
        if not sequence.done:
            sequence.done = True
            self._post(cast(Job, sequence))

    def occupancy(self) -> Occupancy:
        occupancy = self._occupancy
        totals = {name: getattr(occupancy, name) + self._past[name] for name in _COUNTERS}
        waiting = max(self._jobs.unfinished - occupancy.running, 0)
        return occupancy._replace(waiting=waiting, **totals)

    def close(self) -> None:
        if os.getpid() == self._pid:
            self._closed.set()
            self._worker.kill()
            self._thread.join()
            self._wake_writer.close()
            self._wake_reader.close()

    def _check_process(self) -> None:
        if os.getpid() != self._pid:
            raise ForkedProcess(self._pid, os.getpid())

    def _check_open(self) -> None:
        if self._closed.is_set():
            raise InvalidState.Closed("model")

    def _queue(self, job: Job) -> Job:
        self._check_process()
        self._check_open()
        if failure := self.lasting_failure:
            raise failure
        self._post(job)
        return job

    def _post(self, job: Job) -> None:
        self._inbox.append(job)
        if not self._woken:
            self._woken = True
            # If the socket is full, the thread will wake anyway; if it is closed, it has ended.
            with suppress(OSError):
                self._wake_writer.send(b"!")

    def _start(self, options: LoadOptions) -> Ready:
        self._worker = WorkerProcess(options, self._step_timeout)
        try:
            self._check_open()
            return cast(Ready, self._worker.receive())
        except BaseException:
            self._worker.close()
            raise

    def _start_first(self, options: LoadOptions) -> Ready:
        """Only what a new process may cure is tried again."""
        for _ in range(_STARTS - 1):
            try:
                return self._start(options)
            except FaultbookError as error:
                if not (error.poisoned or isinstance(error, WorkerDied)):
                    raise
                self._report(error, "the worker failed to start")
        return self._start(options)

    def _run(self) -> None:
        try:
            while not self._closed.is_set():
                began = time.monotonic()
                try:
                    self._relay()
                except FaultbookError as error:
                    if time.monotonic() - began > _STEADY:
                        self._retries = 0
                    self._retire_worker(error)
                self._replace()
        finally:
            self._closed.set()
            self._worker.close()
            self.failure = InvalidState.Closed("model")
            self._fail_all(self.failure)

    def _relay(self) -> None:
        """Pass commands and tokens until the worker ends, and raise what ended it."""
        worker, jobs = self._worker, self._jobs
        while True:
            self._read_inbox()
            commands = list(jobs.commands())
            # A worker answers every command, so it stays watched even if its clients give up.
            if commands or jobs.unfinished:
                worker.watchdog.watching = True
            if commands:
                # They go as one message, so that the choices of a request share their prompt.
                worker.send(commands)
            readable = wait([worker.connection, self._wake_reader])
            if self._wake_reader in readable:
                self._wake_reader.recv(4096)
            match worker.receive() if worker.connection in readable else None:
                case Progress(updates, occupancy):
                    self._occupancy = occupancy
                    if updates and jobs.none_isolated:
                        self._retries = 0
                    self._notify([job for update in updates if (job := jobs.record(update))])
                case StepFailed(error, tickets) if jobs.holds_any(tickets):
                    self._report(error, "a step failed")
                    self._notify(jobs.take_back(error))

    def _retire_worker(self, error: FaultbookError) -> None:
        if self._closed.is_set():
            return
        self.failure = error
        self._report(error, "replacing the worker")
        self._past.update({name: getattr(self._occupancy, name) for name in _COUNTERS})
        self._occupancy = _IDLE
        self._notify(self._jobs.take_back(error))
        self._worker.close()

    def _replace(self) -> None:
        while not self._closed.wait(_BACK_OFF[min(self._retries, len(_BACK_OFF) - 1)]):
            self._retries += 1
            try:
                self._start(self._options)
            except FaultbookError as error:
                if self._closed.is_set():
                    return
                self.failure = error
                self._failed_starts += 1
                self._report(error, "the new worker failed to start")
                if self._failed_starts >= _STARTS:
                    self._fail_all(_unavailable(error))
            else:
                self.restarts += 1
                self.failure, self._failed_starts = None, 0
                return

    def _read_inbox(self) -> None:
        self._woken = False
        while self._inbox:
            job = self._inbox.popleft()
            if job.done:
                self._jobs.remove(job)
                self._notify([job])
            else:
                self._jobs.add(job)

    def _fail_all(self, error: FaultbookError) -> None:
        self._read_inbox()
        self._notify(self._jobs.fail_all(error))

    def _notify(self, jobs: list[Job]) -> None:
        with self._changed:
            self._changed.notify_all()
        for job in jobs:
            if listener := job.listener:
                listener()

    def _report(self, error: FaultbookError, what: str) -> None:
        self.faults[type(error)] += 1
        if error.poisoned:
            self.poison = error
        logger.warning("%s: [%s] %s", what, error.code, error)


def _unavailable(cause: FaultbookError) -> WorkerUnavailable:
    error = WorkerUnavailable(type(cause).__name__)
    error.__cause__ = cause
    return error
