"""Python expressions as trees. A catalog's text enters only as a literal."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import PurePath
from typing import TypeAlias

from faultbook.catalog.types import LITERAL, UNION, Type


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
            return "b" + quote(value.decode("latin-1"), ascii_only=True)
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
        return quote(code.text)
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


@lru_cache(maxsize=1024)
def quote(text: str, ascii_only: bool = False) -> str:
    if text.isprintable() and not ascii_only and '"' not in text and "\\" not in text:
        return f'"{text}"'
    mark = "'" if text.count('"') > text.count("'") else '"'
    return mark + escape(text, ascii_only).replace(mark, "\\" + mark) + mark


def escape(text: str, ascii_only: bool = False) -> str:
    text = text.replace("\\", "\\\\")
    if text.isprintable() and (text.isascii() or not ascii_only):
        return text
    keep = str.isascii if ascii_only else bool
    return "".join(c if c.isprintable() and keep(c) else ascii(c)[1:-1] for c in text)
