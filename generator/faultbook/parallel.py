"""Running jobs on two cores, where the system can fork."""

import os
import pickle
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")


def both(first: Callable[[], _T], second: Callable[[], _T]) -> tuple[_T, _T]:
    """Run `second` in a child meanwhile. It must change nothing, as it may be run again here."""
    if not hasattr(os, "fork") or (os.cpu_count() or 1) < 2:
        return first(), second()
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        status = 1
        try:
            os.close(reader)
            with os.fdopen(writer, "wb") as pipe:
                pickle.dump(second(), pipe)
            status = 0
        finally:
            os._exit(status)
    os.close(writer)
    try:
        with os.fdopen(reader, "rb") as pipe:
            ours, theirs = first(), pipe.read()
    finally:
        failed = os.waitpid(child, 0)[1]
    # Its failure is met again here, where it can be reported.
    return ours, second() if failed else pickle.loads(theirs)
