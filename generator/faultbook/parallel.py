"""Running jobs at once, where the system can fork."""

import os
import pickle
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import BinaryIO, TypeVar

_T = TypeVar("_T")


def at_once(jobs: Sequence[Callable[[], _T]]) -> list[_T]:
    """The first job runs here. The others run in children, so whatever they change is lost."""
    if not hasattr(os, "fork") or (os.cpu_count() or 1) < 2:
        return [job() for job in jobs]
    with ExitStack() as stack:
        pipes = [_start(job, stack) for job in jobs[1:]]
        results = [jobs[0]()]
        answers = [pipe.read() for pipe in pipes]
    for job, answer in zip(jobs[1:], answers, strict=True):
        # A child that failed sends nothing. Its job fails again here, where that can be reported.
        results.append(pickle.loads(answer) if answer else job())
    return results


def _start(job: Callable[[], object], stack: ExitStack) -> BinaryIO:
    """Fork a child for the job, and return the pipe that its pickled result comes through."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.close(reader)
            with os.fdopen(writer, "wb") as pipe:
                pipe.write(pickle.dumps(job()))
        finally:
            os._exit(0)
    os.close(writer)
    stack.callback(os.waitpid, child, 0)
    return stack.enter_context(os.fdopen(reader, "rb"))
