"""Decides which calls fail on request."""

import fcntl
import json
from collections import Counter
from pathlib import Path

from ..options import Failure


class Injector:
    def __init__(self, failures: tuple[Failure, ...], count_file: str | None) -> None:
        """With a file, these failures count the calls of all the processes that share it."""
        self._count_file = Path(count_file) if count_file else None
        self._shared = failures if count_file else ()
        self._own = [] if count_file else list(failures)
        self._counts: Counter[str] = Counter()

    def arm(self, failure: Failure) -> None:
        self._own.append(failure._replace(nth=failure.nth + self._counts[failure.op]))

    def status_for(self, op: str) -> int:
        """Counts a call of `op`, and returns the status to fail it with, or 0."""
        self._counts[op] += 1
        due = [f for f in self._own if f.op == op and f.strikes(self._counts[op])]
        if self._count_file and (shared := [f for f in self._shared if f.op == op]):
            number = _count_in(self._count_file, op)
            due += [failure for failure in shared if failure.strikes(number)]
        return due[0].status if due else 0


def _count_in(path: Path, op: str) -> int:
    with path.open("r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        counts: Counter[str] = Counter(json.loads(file.read() or "{}"))
        counts[op] += 1
        file.seek(0)
        json.dump(counts, file)
    return counts[op]
