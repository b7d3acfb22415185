"""Keeps the record of a run, and prints what the user must see."""

import fcntl
import json
from dataclasses import asdict
from pathlib import Path

from ..options import Options
from ..records import Counters, Fault, Launch
from ..terminal import say
from .names import status_names

_TOTALS = [name for name, value in vars(Counters).items() if isinstance(value, property)]


class Log:
    def __init__(self, options: Options, *, keep: bool) -> None:
        """Under the command nobody can read the lists, which would only grow, so none are kept."""
        self._options = options
        self._keep = keep
        self.calls: list[str] = []
        self.faults: list[Fault] = []
        self.launches: list[Launch] = []

    def call(self, name: str, status: int, reason: str) -> None:
        if self._keep:
            self.calls.append(name)
        if self._options.trace:
            outcome = f" -> {status_names().get(status, status)}: {reason}" if status else ""
            say(name + outcome)

    def fault(self, fault: Fault) -> None:
        self.faults.append(fault)
        say(str(fault))

    def launch(self, launch: Launch) -> None:
        if self._keep:
            self.launches.append(launch)
        if self._options.launch_file:
            record = asdict(launch)
            record["counters"] |= {name: getattr(launch.counters, name) for name in _TOTALS}
            with Path(self._options.launch_file).open("a") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                print(json.dumps(record), file=file)
