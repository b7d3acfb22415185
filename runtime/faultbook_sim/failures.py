"""Reads a failure to inject, and checks it against what the driver has."""

import difflib
import re
from collections.abc import Iterable

from .driver import api  # noqa: F401  (registers the entry points)
from .driver.entry import ENTRIES
from .driver.names import bindings, status_names
from .options import Failure

_ERROR_PREFIX = "CUDA_ERROR_"


def parse_failure(text: str) -> Failure:
    found = re.fullmatch(r"(\w+?)(?:_v\d)?:(\w+)(?::(\d+)(\+?))?", text, re.ASCII)
    if not found:
        raise ValueError(f"{text!r} is not OP:STATUS[:NTH[+]], as in cuMemAlloc:2:3+")
    op, status, nth, onwards = found.groups()
    if op not in (ops := _entry_points(op)):
        advice = _suggest(op, ops, "--trace prints those that a program calls")
        raise ValueError(f"{op} is not a driver entry point; {advice}")
    if not 0 < (number := _parse_status(status)) < 2**31:
        raise ValueError(f"the status in {text!r} must be from 1 to {2**31 - 1}")
    if nth and not int(nth):
        raise ValueError(f"calls are counted from 1, so {text!r} would never fail")
    return Failure(op, number, int(nth or 1), bool(onwards))


def _suggest(word: str, choices: Iterable[str], otherwise: str) -> str:
    near = difflib.get_close_matches(word, list(choices), n=1, cutoff=0.75)
    return f"did you mean {near[0]}?" if near else otherwise


def _parse_status(text: str) -> int:
    if text.isdigit():
        return int(text)
    numbers = {name.removeprefix(_ERROR_PREFIX): n for n, name in status_names().items()}
    name = text.upper().removeprefix(_ERROR_PREFIX)
    if name not in numbers:
        advice = _suggest(name, numbers, "give a number, or a name such as OUT_OF_MEMORY")
        raise ValueError(f"{text} is not a driver status; {advice}")
    return numbers[name]


def _entry_points(wanted: str) -> set[str]:
    """The bindings are slow to import, so are asked only if need be."""
    names = {entry.name for entry in ENTRIES}
    if wanted not in names and (module := bindings()):
        names |= {name for name in dir(module) if name[:2] == "cu" and name[2].isupper()}
    return names
