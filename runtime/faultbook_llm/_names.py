"""Suggestions for a name that was not found."""

import difflib
from collections.abc import Iterable

from faultbook_errors import NOTE_NEAR, FaultbookError


def suggest(error: FaultbookError, name: str, known: Iterable[str]) -> None:
    """Add a note to `error` with the known names that are nearest to `name`."""
    names = sorted(set(known) - {name})
    near = difflib.get_close_matches(name, names) or [n for n in names if name in n][:3]
    if near:
        error.add_note(NOTE_NEAR.format(names=" or ".join(near)))
