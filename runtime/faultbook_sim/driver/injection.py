"""Decides which calls fail on request, and tells which requests came to nothing."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

from ..options import Failure


@dataclass
class Rule:
    failure: Failure
    calls: int = 0
    fired: bool = False

    def explain(self) -> str:
        """Why it has not fired."""
        op = self.failure.op
        if self.calls >= self.failure.nth:
            reason = "another rule failed the same call"
        elif self.calls:
            reason = f"{op} was called {'once' if self.calls == 1 else f'{self.calls} times'}"
        else:
            reason = f"{op} was never called"
        return f"{self.failure} never fired: {reason}"


@contextmanager
def shared_rules(path: str) -> Iterator[list[Rule]]:
    """The rules in a file, which is locked meanwhile and then takes their changes."""
    try:
        file = Path(path).open("r+")  # noqa: SIM115
    except FileNotFoundError:
        yield []  # this process has outlived its run, and the rules ended with that
        return
    with file:
        fcntl.flock(file, fcntl.LOCK_EX)
        rows = json.loads(file.read() or "[]")
        rules = [Rule(Failure(*failure), calls, fired) for failure, calls, fired in rows]
        yield rules
        file.seek(0)
        # Padded instead of truncated, so that a process killed here leaves the file whole.
        file.write(json.dumps(list(map(astuple, rules))).ljust(Path(path).stat().st_size))


def unfired(rules: list[Rule]) -> list[str]:
    return [rule.explain() for rule in rules if not rule.fired]


def _count_call(rules: list[Rule], op: str) -> int:
    status = 0
    for rule in rules:
        if rule.failure.op == op:
            rule.calls += 1
            if not status and rule.failure.applies_to(rule.calls):
                rule.fired, status = True, rule.failure.status
    return status


class Injector:
    def __init__(self, failures: tuple[Failure, ...], rule_file: str | None) -> None:
        """With a file, these failures count the calls of all the processes that share it."""
        self._rule_file = rule_file
        self._shared_ops = {failure.op for failure in failures}
        self._own = [] if rule_file else list(map(Rule, failures))

    def arm(self, failure: Failure) -> None:
        self._own.append(Rule(failure))

    def status_for(self, op: str) -> int:
        """Counts a call of `op`, and returns the status to fail it with, or 0."""
        if not self._rule_file or op not in self._shared_ops:
            return _count_call(self._own, op)
        with shared_rules(self._rule_file) as shared:
            return _count_call(shared + self._own, op)

    def unfired(self) -> list[str]:
        return unfired(self._rules())

    def close(self) -> None:
        """Stops sharing. `unfired` answers as before, when the file has gone."""
        self._own, self._rule_file = self._rules(), None

    def _rules(self) -> list[Rule]:
        if not self._rule_file:
            return self._own
        with shared_rules(self._rule_file) as shared:
            return shared + self._own
