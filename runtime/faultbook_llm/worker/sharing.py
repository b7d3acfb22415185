"""Lets the workers of several models share one device: its memory, and the CPU's threads."""

import fcntl
import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from faultbook_errors import NOTE_TOGETHER, FaultbookError

from ..checkpoint.location import Location, locate
from ..device import Device
from ..models.contents import read_config
from ..models.encoder import Encoder
from ..models.memory import Budget, Footprint
from ..models.plan import plan_from_config, plan_from_files
from ..models.problems import Problems

# Roughly what a process takes of a GPU's memory before it allocates anything.
_CONTEXT_BYTES = {"cuda": 512 << 20, "cpu": 0}
# Seconds that a worker waits for its turn, so that one that is stuck cannot stop the others.
_PATIENCE = 2


def exactly(footprint: Footprint) -> Budget:
    """The budget that gives this footprint again."""
    return Budget(footprint.state.context, footprint.state_bytes or None, footprint.state.sequences)


def share(
    names: Sequence[str | os.PathLike[str]], device: Device, budget: Budget, progress: bool
) -> list[Budget]:
    """Each model's budget. The limits are for language models, which divide the cache."""
    locations, generates = [], []
    for name in names:
        with _about(name):
            locations.append(location := locate(name))
            generates.append(
                not isinstance(read_config(location.container, Problems())[1], Encoder)
            )
    count = max(sum(generates), 1)
    part = replace(budget, kv_memory=budget.kv_memory and max(budget.kv_memory // count, 1))
    wishes = [part if each or not any(generates) else Budget() for each in generates]
    taken = budget.reserved + _CONTEXT_BYTES[device.kind] * (len(names) - 1)

    def planned(location: Location, wish: Budget, reserved: int, part: float) -> Footprint:
        plan = plan_from_files if location.has_weights else plan_from_config
        with _about(location.name):
            within = replace(wish, reserved=reserved, part=part)
            return plan(location, device, within, Problems()).footprint

    # First the least that each needs, which is known before any weights are downloaded.
    least: list[int] = []
    for location, wish in zip(locations, wishes, strict=True):
        least.append(planned(location, wish, taken + sum(least), 0).nbytes)
    for location in locations:
        location.fetch_weights(progress)
    return [
        exactly(planned(location, wish, taken + sum(least) - own, 1 / count))
        for location, wish, own in zip(locations, wishes, least, strict=True)
    ]


@contextmanager
def _about(name: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except FaultbookError as error:
        error.add_note(NOTE_TOGETHER.format(name=name))
        raise


class Turns:
    """Workers run a step at a time, each on all the threads, so one that is alone loses nothing.

    The locks are on files, which the system releases when a worker dies.
    """

    def __init__(self, folder: str) -> None:
        # A cleaner of old temporary files may have removed it.
        Path(folder).mkdir(0o700, exist_ok=True)
        flags = os.O_CREAT | os.O_RDWR
        self._gate, self._turn = (os.open(Path(folder, n), flags, 0o600) for n in ("gate", "turn"))
        self._gave_up = False
        signal.signal(signal.SIGALRM, self._give_up)

    def __enter__(self) -> None:
        # After one wait in vain it waits no more, until it finds the turn free.
        how = fcntl.LOCK_EX | fcntl.LOCK_NB if self._gave_up else fcntl.LOCK_EX
        self._gave_up = True
        with suppress(TimeoutError, BlockingIOError):
            signal.alarm(_PATIENCE if how == fcntl.LOCK_EX else 0)
            # Whoever waits holds the gate, so no worker takes two turns in a row meanwhile.
            fcntl.flock(self._gate, how)
            fcntl.flock(self._turn, how)
            self._gave_up = False
        signal.alarm(0)
        fcntl.flock(self._gate, fcntl.LOCK_UN)

    def __exit__(self, *_: object) -> None:
        fcntl.flock(self._turn, fcntl.LOCK_UN)

    def _give_up(self, *_: object) -> None:
        # The alarm may come just after the turn has.
        if self._gave_up:
            raise TimeoutError  # faultbook: allow[bypass]
