"""Runs one call on a thread of its own."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar

_T = TypeVar("_T")


@contextmanager
def in_background(work: Callable[[], _T]) -> Iterator[Future[_T]]:
    """The thread has ended when the block has.

    An executor would refuse the work in a program whose main thread has already ended.
    """
    outcome: Future[_T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=run, name="faultbook-background")
    thread.start()
    try:
        yield outcome
    finally:
        thread.join()
