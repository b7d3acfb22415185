"""Faults found in a user's files, and how they are shown."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "note"]

# Near-name search reads every candidate, so a catalog full of faults must not pay it for each.
MAX_SUGGESTIONS = 50
# Of the faults in a catalog. Nobody reads more, and they would take more memory than it does.
MAX_SHOWN = 100
SHOWN_COLUMNS = 120

# What steers a terminal, and what reorders the text around it.
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True, eq=False)
class SourceFile:
    name: str
    lines: list[str]


class Span(NamedTuple):
    """A stretch of a file. Lines and columns count from zero."""

    file: SourceFile
    line: int
    column: int
    end_line: int
    end_column: int

    def __str__(self) -> str:
        return f"{self.file.name}:{self.line + 1}:{self.column + 1}"

    def narrowed(self, text: str) -> "Span":
        """The first place inside this span that spells `text`, or else the whole span."""
        if not text:
            return self
        pattern = re.compile(
            rf"(?<!\w){re.escape(text)}" if text[:1].isalnum() else re.escape(text)
        )
        for number in range(self.line, min(self.end_line + 1, len(self.file.lines))):
            line = self.file.lines[number]
            start = self.column if number == self.line else 0
            end = self.end_column if number == self.end_line else len(line)
            if found := pattern.search(line, start, end):
                return Span(self.file, number, found.start(), number, found.end())
        return self


@dataclass(frozen=True)
class Diagnostic:
    severity: Severity
    span: Span
    message: str
    hint: str = ""
    related: tuple[Span, str] | None = None
    # What found it: a rule of `lint`, a kind of change, or the checks of a catalog.
    rule: str = "catalog"

    def lines(self) -> list[tuple[str, str]]:
        """Each line to print, after the name of its style."""
        rule = "" if self.rule == "catalog" else f" [{self.rule}]"
        heading = printable(f"{self.span}: {self.severity}: {self.message}{rule}")
        lines = [(str(self.severity), heading), *excerpt(self.span, self.severity)]
        if self.related:
            span, note = self.related
            lines += [("note", printable(f"{span}: note: {note}")), *excerpt(span, "note")]
        if self.hint:
            lines.append(("hint", printable(f"  help: {self.hint}")))
        return lines

    def __str__(self) -> str:
        return "\n".join(text for _, text in self.lines())


class FaultbookFailure(Exception):
    """A command cannot go on. The text is for the user."""


class CatalogFailure(FaultbookFailure):
    """A catalog has faults."""

    def __init__(self, diagnostics: list[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


@dataclass
class Report:
    """Collects diagnostics, so that one run shows them all."""

    # For each severity. The one past it only says that there are more.
    limit: int | None = None
    _counts: Counter[str] = field(default_factory=Counter)
    _found: dict[Diagnostic, None] = field(default_factory=dict)
    _suggestions: int = 0

    def error(
        self, span: Span, message: str, hint: str = "", related: tuple[Span, str] | None = None
    ) -> None:
        self.add(Diagnostic("error", span, message, hint, related))

    def warning(self, span: Span, message: str, hint: str = "") -> None:
        self.add(Diagnostic("warning", span, message, hint))

    def add(self, found: Diagnostic) -> None:
        count = self._counts[found.severity]
        if found in self._found or (self.limit is not None and count > self.limit):
            return
        if count == self.limit:
            message = f"there are more than {count} {found.severity}s; the rest are not shown"
            found = Diagnostic(found.severity, found.span, message)
        self._counts[found.severity] += 1
        self._found[found] = None

    def suggest(self, word: str, candidates: Iterable[str], otherwise: str = "") -> str:
        self._suggestions += 1
        if self._suggestions > MAX_SUGGESTIONS:
            return otherwise
        return did_you_mean(word, candidates) or otherwise

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return sorted(self._found, key=lambda d: (d.span.file.name, d.span.line, d.span.column))

    def raise_if_failed(self) -> None:
        if any(found.severity == "error" for found in self._found):
            raise CatalogFailure(self.diagnostics)


def did_you_mean(word: str, candidates: Iterable[str]) -> str:
    folded = {candidate.lower(): candidate for candidate in candidates if candidate != word}
    near = difflib.get_close_matches(word.lower()[:100], folded, n=1, cutoff=0.7)
    # In a short word, two swapped letters are too large a share for difflib.
    near = near or [
        each for each in folded if len(each) == len(word) and sorted(each) == sorted(word.lower())
    ]
    return f"did you mean `{folded[near[0]]}`?" if near else ""


def listed(names: Iterable[str], joint: str = "and") -> str:
    *others, last = [f"`{name}`" for name in names]
    return f"{', '.join(others)} {joint} {last}" if others else last


def printable(text: str) -> str:
    """Keep a file's control characters from reaching the terminal."""
    return CONTROL.sub("\ufffd", text)


def display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(_char_width(char) for char in text)


def _char_width(char: str) -> int:
    if unicodedata.category(char) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(char) in "WF" else 1


def excerpt(span: Span, style: str) -> list[tuple[str, str]]:
    if span.line >= len(span.file.lines):
        return []
    line = span.file.lines[span.line]
    end = span.end_column if span.end_line == span.line else len(line)
    # Minified JSON is one long line, so show a window around the fault.
    first = span.column - SHOWN_COLUMNS // 2 if span.column > SHOWN_COLUMNS - 20 else 0
    shown = printable(line[first : first + SHOWN_COLUMNS]).replace("\t", " ")
    indent = display_width(shown[: span.column - first])
    carets = "^" * max(1, display_width(shown[span.column - first : end - first]))
    number = str(span.line + 1)
    return [
        ("source", f"  {number} | {shown}".rstrip()),
        (style, f"  {' ' * len(number)} | {' ' * indent}{carets}"),
    ]
