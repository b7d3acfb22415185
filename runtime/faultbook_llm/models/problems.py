"""Gathers every reason why a model cannot run, instead of stopping at the first."""

from collections.abc import Iterator
from contextlib import contextmanager

from faultbook_errors import NOTE_ALSO, NOTE_MORE, FaultbookError

_NOTED = 5


class Problems:
    def __init__(self) -> None:
        self._found: dict[str, FaultbookError] = {}

    def __iter__(self) -> Iterator[FaultbookError]:
        return iter(self._found.values())

    def __len__(self) -> int:
        return len(self._found)

    def add(self, error: FaultbookError) -> None:
        self._found.setdefault(str(error), error)

    @contextmanager
    def collect(self) -> Iterator[None]:
        """An error ends the block and is kept for `stop`."""
        try:
            yield
        except FaultbookError as error:
            if error.poisoned:
                raise
            self.add(error)

    def stop(self) -> None:
        """Raise the first problem, if there is one, with the next few as notes."""
        if not self._found:
            return
        first, *others = self._found.values()
        for other in others[:_NOTED]:
            first.add_note(NOTE_ALSO.format(problem=other))
        if len(others) > _NOTED:
            first.add_note(NOTE_MORE.format(count=len(others) - _NOTED))
        raise first
