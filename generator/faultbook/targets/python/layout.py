"""Breaking long lines of Python as a formatter would, so that it finds nothing to change.

Templates write each statement on one line. One that is too long is opened at its last brackets,
with an item to a line and a trailing comma, which formatters leave alone.
"""

import ast
import keyword
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import pairwise

from faultbook.diagnostics import display_width
from faultbook.literals import quote

INDENT = "    "

_STRING = r"""\"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'"""
_TOKEN = re.compile(rf"{_STRING}|[()\[\]{{}},#]|\bfor\b|\blambda\b")
_TRIPLE_QUOTE = re.compile(rf"\"\"\"|'''|{_STRING}|#.*")
_CLOSINGS = {mark: re.compile(rf"\\.|{mark}") for mark in ('"""', "'''")}
_LAST_TOKEN = re.compile(r"""(\w+|[)\]}"']) *$""")
_IMPORT = re.compile(r"(from \S+ import )([\w ,]+)")
_UNION = re.compile(r"(\w+ = )(\w+(?: \| \w+)+)")


@dataclass
class _Shape:
    """What stands at the outer level of a piece of code."""

    # For each pair of brackets, the places of its opening, its commas and its closing.
    groups: list[list[int]] = field(default_factory=list)
    last_string: tuple[int, int] = (0, 0)
    comment: int | None = None
    is_whole: bool = True


def formatted(source: str, width: int) -> str:
    """With long lines broken, and excused from the lint rules that only a catalog's words break."""
    lines = source.split("\n")
    open_quote = ""
    rules = set() if source.isascii() else {"RUF001", "RUF002"}
    measure: Callable[[str], int] = len if source.isascii() else display_width
    for n, line in enumerate(lines):
        has_quote = '"""' in line or "'''" in line
        # Ruff does not count the length of a pragma.
        if measure(line) > width and not line.startswith("# pyright:"):
            if not (open_quote or has_quote):
                lines[n] = _statement(line, width)
            if max(map(measure, lines[n].split("\n"))) > width:
                rules.add("E501")
        if has_quote:
            open_quote = _open_string(line, open_quote)
    excuses = [f"# ruff: noqa: {', '.join(sorted(rules))}, RUF100"] if rules else []
    return "\n".join([*excuses, *lines])


def _open_string(line: str, opening: str) -> str:
    """The triple quote that is still open after this line, if any."""
    position = 0
    while True:
        pattern = _CLOSINGS[opening] if opening else _TRIPLE_QUOTE
        if (found := pattern.search(line, position)) is None:
            return opening
        position = found.end()
        if found.group() in ('"""', "'''"):
            opening = "" if opening else found.group()


def _statement(line: str, width: int) -> str:
    code = line.lstrip()
    if not code.removeprefix("@")[:1].isidentifier() or code.endswith(("\\", ",")):
        return line
    indent, shape = line[: len(line) - len(code)], _shape(code)
    if not shape.is_whole:
        return line
    code, comment = code[: shape.comment].rstrip(), code[shape.comment :] if shape.comment else ""
    inner = indent + INDENT
    if found := _IMPORT.fullmatch(code):
        names = [f"{inner}{name}," for name in found.group(2).split(", ")]
        lines = [f"{indent}{found.group(1)}(", *names, f"{indent})"]
    elif found := _UNION.fullmatch(code):
        members = inner + found.group(2)
        members = members if len(members) <= width else members.replace(" | ", f"\n{inner}| ")
        lines = [f"{indent}{found.group(1)}(", *members.split("\n"), f"{indent})"]
    else:
        lines = _lines(code, indent, "", width, shape)
    is_too_long = max(map(display_width, lines)) > width
    lines[0] += f"  {comment}" if comment else ""
    # A name or a type is too long for any line, and formatters differ over those.
    return "\n".join(lines) + ("  # fmt: skip" if is_too_long else "")


def _shape(code: str) -> _Shape:
    shape, depth = _Shape(), 0
    for found in _TOKEN.finditer(code):
        token = found.group()
        if token == "#":
            shape.comment = found.start()
            break
        if token in "([{":
            depth += 1
            shape.groups += [[found.start()]] if depth == 1 else []
        elif token in ",)]}":
            if depth == 1:
                shape.groups[-1].append(found.start())
            depth -= token != ","
        elif token in ("for", "lambda"):
            # Their commas do not part items, and they may not end with one.
            shape.is_whole = False
        elif depth == 0:
            shape.last_string = found.span()
        shape.is_whole &= depth >= 0
    shape.is_whole &= depth == 0
    return shape


def _lines(
    code: str, indent: str, suffix: str, width: int, known: _Shape | None = None
) -> list[str]:
    single = f"{indent}{code}{suffix}"
    if display_width(single) <= width:
        return [single]
    shape, inner = known or _shape(code), indent + INDENT
    start, end = shape.last_string
    if end == len(code) and (not start or code[:start].endswith(("=", "= ", ": "))):
        text = ast.literal_eval(code[start:]) if "\\" in code else code[start + 1 : -1]
        pieces = _pieces(text, width - len(inner))
        return [f"{indent}{code[:start]}(", *(inner + p for p in pieces), f"{indent}){suffix}"]
    if not shape.groups:
        return [single]
    is_definition = code.startswith("def ")
    places = shape.groups[0 if is_definition else -1]
    first, last = places[0], places[-1]
    before = _LAST_TOKEN.search(code, max(0, first - 20), first)
    follows_name = before is not None and not keyword.iskeyword(before[1])
    # After a subscript or a value in parentheses, a comma would make a tuple.
    takes_comma = {"[": not follows_name, "(": follows_name or len(places) > 2}.get(
        code[first], True
    )
    if not takes_comma or last == first + 1 or not (is_definition or code[last + 1 :] in ("", ":")):
        return [single]
    items = [code[a + 1 : b].strip() for a, b in pairwise(places)]
    body = [line for item in items if item for line in _lines(item, inner, ",", width)]
    return [indent + code[: first + 1], *body, indent + code[last:] + suffix]


def _pieces(text: str, room: int) -> list[str]:
    """Split a string into literals that fit, after spaces where it can."""
    if display_width(whole := quote(text)) <= room:
        return [whole]
    pieces = [""]
    for word in _words(text, room):
        if pieces[-1] and display_width(quote(pieces[-1] + word)) > room:
            pieces.append("")
        pieces[-1] += word
    return [quote(piece) for piece in pieces]


def _words(text: str, room: int) -> Iterable[str]:
    for word in re.findall(r"[^ ]+ ?| ", text):
        yield from [word] if display_width(quote(word)) <= room else word
