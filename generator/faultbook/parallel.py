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
        results, sent = [jobs[0]()], [pipe.read() for pipe in pipes]
    # A child that failed sends nothing. Its failure is met again here, where it can be reported.
    return results + [
        pickle.loads(d) if d else job() for d, job in zip(sent, jobs[1:], strict=True)
    ]


def _start(job: Callable[[], object], stack: ExitStack) -> BinaryIO:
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
