"""Decides which calls fail on request."""

import fcntl
import json
from collections import Counter
from pathlib import Path

from ..options import Failure


class Injector:
    def __init__(self, failures: tuple[Failure, ...], count_file: str | None) -> None:
        self._failures = list(failures)
        self._counts: Counter[str] = Counter()
        self._count_file = count_file

    def arm(self, failure: Failure) -> None:
        self._failures.append(failure._replace(nth=failure.nth + self._counts[failure.op]))

    def status_for(self, op: str) -> int:
        """Counts a call of `op`, and returns the status to fail it with, or 0."""
        armed = [failure for failure in self._failures if failure.op == op]
        if not armed:
            return 0
        number = self._count(op)
        return next((failure.status for failure in armed if failure.strikes(number)), 0)

    def _count(self, op: str) -> int:
        if self._count_file is None:
            self._counts[op] += 1
            return self._counts[op]
        # The count is shared by the whole process tree.
        with Path(self._count_file).open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            counts: Counter[str] = Counter(json.loads(file.read() or "{}"))
            counts[op] += 1
            file.seek(0)
            json.dump(counts, file)
        return counts[op]
