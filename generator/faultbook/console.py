"""Printing diagnostics: in colour on a terminal, and as plain text anywhere else."""

import os
import sys
from collections import Counter
from collections.abc import Sequence
from typing import TextIO

from faultbook.diagnostics import Diagnostic, printable

_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "cyan", "hint": "green"}


def print_diagnostics(diagnostics: Sequence[Diagnostic], stream: TextIO) -> None:
    if not diagnostics:
        return
    counts = Counter(each.severity for each in diagnostics)
    totals = ", ".join(f"{n} {kind}{'s' if n > 1 else ''}" for kind, n in sorted(counts.items()))
    lines = [line for each in diagnostics for line in (*each.lines(), ("", ""))]
    _print([*lines, ("", f"{totals}.")], stream)


def print_failure(text: str) -> None:
    _print([("error", f"error: {printable(text)}")], sys.stderr)


def _print(lines: list[tuple[str, str]], stream: TextIO) -> None:
    if not stream.isatty() or os.environ.get("NO_COLOR"):
        print(*(text for _, text in lines), sep="\n", file=stream)
        return
    from rich.console import Console

    console = Console(file=stream, highlight=False)
    for style, text in lines:
        console.out(text, style=_STYLES.get(style))
