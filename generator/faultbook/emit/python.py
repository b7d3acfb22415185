"""Writing Python that a formatter leaves alone. A catalog's text enters only as a literal."""

import math
import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePath
from typing import TypeAlias

from faultbook.catalog.types import LITERAL, UNION, Type
from faultbook.diagnostics import display_width

INDENT = "    "


@dataclass(slots=True)
class String:
    text: str


@dataclass(slots=True)
class Group:
    """Items between brackets: on one line, or one to a line with a trailing comma."""

    opening: str
    items: tuple["Code", ...]
    closing: str


@dataclass(slots=True)
class Prefixed:
    prefix: str
    value: "Code"


Code: TypeAlias = str | String | Group | Prefixed


def call(function: str, *arguments: Code, **keywords: Code) -> Group:
    named = (Prefixed(f"{name}=", value) for name, value in keywords.items())
    return Group(f"{function}(", (*arguments, *named), ")")


def tuple_of(items: Iterable[Code]) -> Group:
    return Group("(", tuple(items), ")")


def list_of(items: Iterable[Code]) -> Group:
    return Group("[", tuple(items), "]")


def dict_of(pairs: Iterable[tuple[Code, Code]]) -> Group:
    return Group("{", tuple(Prefixed(f"{flat(key)}: ", value) for key, value in pairs), "}")


def literal(value: object, path: str = "pathlib.Path") -> Code:
    """`path` is the class that paths are spelt with."""
    match value:
        case str():
            return String(value)
        case bytes():
            return "b" + _quote(value.decode("latin-1"), ascii_only=True)
        case float() if not math.isfinite(value):
            return f'float("{value}")'
        case float():
            return repr(value).replace("e+", "e")
        case PurePath():
            return call(path, String(str(value)))
        case dict():
            return dict_of((literal(key, path), literal(item, path)) for key, item in value.items())
        case list():
            return list_of(literal(item, path) for item in value)
        case tuple():
            return tuple_of(literal(item, path) for item in value)
        case set() | frozenset():
            items = Group("{", tuple(literal(item, path) for item in sorted(value, key=repr)), "}")
            if isinstance(value, set):
                return items if value else "set()"
            return call("frozenset", items) if value else "frozenset()"
    return repr(value)


def flat(code: Code) -> str:
    if isinstance(code, str):
        return code
    if isinstance(code, String):
        return _quote(code.text)
    if isinstance(code, Prefixed):
        return code.prefix + flat(code.value)
    comma = "," if code.opening == "(" and len(code.items) == 1 else ""
    return f"{code.opening}{', '.join(map(flat, code.items))}{comma}{code.closing}"


def annotation(kind: Type) -> str:
    if kind.name == UNION:
        return " | ".join(map(annotation, kind.args))
    name = kind.name.removeprefix("typing.") if kind.name in (LITERAL, "typing.Any") else kind.name
    inside = [*map(annotation, kind.args), *(flat(literal(choice)) for choice in kind.choices)]
    return f"{name}[{', '.join(inside)}]" if inside else name


def import_order(name: str) -> tuple[int, list[str | int]]:
    """Ruff's order for `__all__`: constants, classes, the rest; numbers by value."""
    rank = 0 if len(name) > 1 and name.isupper() else 1 if name[0].isupper() else 2
    return rank, natural_order(name)


def natural_order(name: str) -> list[str | int]:
    parts: list[str | int] = []
    for text, digits in re.findall(r"(\D*)(\d*)", name):
        # A run with a leading zero is compared digit by digit.
        size = 0 if digits.startswith("0") else len(digits)
        parts += [text + ("0" if digits else ""), size, digits]
    return parts


class Layout:
    """Breaks code into lines of a given length."""

    def __init__(self, width: int) -> None:
        self._width = width

    def statement(self, code: Code, depth: int = 0, prefix: str = "", suffix: str = "") -> str:
        single = f"{INDENT * depth}{prefix}{flat(code)}{suffix}"
        if len(single) <= self._width and single.isascii():
            return single
        lines = self._lines(code, INDENT * depth, prefix, suffix)
        if max(map(display_width, lines)) > self._width:
            # A name or a type is too long for any line, and formatters differ over those.
            lines[-1] += "  # fmt: skip"
        return "\n".join(lines)

    def fits(self, text: str) -> bool:
        return max(map(len if text.isascii() else display_width, text.split("\n"))) <= self._width

    def docstring(self, text: str, depth: int = 0) -> str:
        indent = INDENT * depth
        text = "\n".join(_escape(line.rstrip()) for line in text.expandtabs(4).strip().split("\n"))
        text = re.sub(r'"(?="")|(?<="")"|^"|"\Z', r'\\"', text)
        single = f'{indent}"""{text}"""'
        if "\n" not in text and self.fits(single):
            return single
        first, *rest = [
            piece
            for line in text.split("\n")
            for piece in self._wrapped(line, self._width - len(indent) - 3)
        ]
        if not rest:
            return single
        # A formatter takes the indent that all later lines share to be the docstring's own.
        rest = textwrap.dedent("\n".join(rest)).split("\n")
        body = [indent + line if line else "" for line in rest]
        return "\n".join([f'{indent}"""{first}', *body, f'{indent}"""'])

    def _wrapped(self, line: str, room: int) -> list[str]:
        if display_width(line) <= room:
            return [line]
        margin = line[: len(line) - len(line.lstrip())][: room // 2]
        room = room if line.isascii() else room * len(line) // display_width(line)
        return textwrap.wrap(
            line, room, subsequent_indent=margin, break_long_words=False, break_on_hyphens=False
        )

    def _lines(self, code: Code, indent: str, prefix: str, suffix: str) -> list[str]:
        if isinstance(code, Prefixed):
            return self._lines(code.value, indent, prefix + code.prefix, suffix)
        single = f"{indent}{prefix}{flat(code)}{suffix}"
        if isinstance(code, str) or display_width(single) <= self._width:
            return [single]
        inner = indent + INDENT
        if isinstance(code, String):
            pieces = _pieces(code.text, self._width - len(inner))
            return [f"{indent}{prefix}(", *(inner + p for p in pieces), f"{indent}){suffix}"]
        body = [line for item in code.items for line in self._lines(item, inner, "", ",")]
        if not body:
            return [single]
        return [f"{indent}{prefix}{code.opening}", *body, f"{indent}{code.closing}{suffix}"]


def _pieces(text: str, room: int) -> list[str]:
    """Split a string into literals that fit, after spaces where it can."""
    pieces = [""]
    for word in _words(text, room):
        if pieces[-1] and display_width(_quote(pieces[-1] + word)) > room:
            pieces.append("")
        pieces[-1] += word
    return [_quote(piece) for piece in pieces]


def _words(text: str, room: int) -> Iterable[str]:
    for word in re.findall(r"[^ ]+ ?| ", text):
        yield from [word] if display_width(_quote(word)) <= room else word


@lru_cache(maxsize=1024)
def _quote(text: str, ascii_only: bool = False) -> str:
    if text.isprintable() and not ascii_only and '"' not in text and "\\" not in text:
        return f'"{text}"'
    mark = "'" if text.count('"') > text.count("'") else '"'
    return mark + _escape(text, ascii_only).replace(mark, "\\" + mark) + mark


def _escape(text: str, ascii_only: bool = False) -> str:
    text = text.replace("\\", "\\\\")
    if text.isprintable() and (text.isascii() or not ascii_only):
        return text
    keep = str.isascii if ascii_only else bool
    return "".join(c if c.isprintable() and keep(c) else ascii(c)[1:-1] for c in text)
