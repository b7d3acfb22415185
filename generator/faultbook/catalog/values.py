"""Defaults and examples: YAML read as a value of a field's type, and made-up values."""

import math
import re
from collections.abc import Callable, Collection
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Any
from uuid import UUID

from faultbook.catalog.tree import Items, Node, Table, Text
from faultbook.catalog.types import (
    ELLIPSIS,
    LITERAL,
    OBJECT,
    PATH,
    SCALARS,
    SEQUENCES,
    Declared,
    Type,
    union,
)
from faultbook.diagnostics import Report, listed

_CONTAINERS: dict[str, Any] = {"list": list, "set": set, "frozenset": frozenset, "tuple": tuple}
_ANYTHING = ("object", "typing.Any")
_SAMPLES = {"int": 3, "float": 1.5, "bool": True, "bytes": b"data", "None": None}
# The outside types that an example can spell, each with its reader and a text that it reads.
_WRITTEN: dict[str, tuple[Callable[[str], object], str]] = {
    "datetime.date": (date.fromisoformat, "2030-01-02"),
    "datetime.datetime": (datetime.fromisoformat, "2030-01-02T03:04:05"),
    "datetime.time": (time.fromisoformat, "03:04:05"),
    "datetime.timedelta": (lambda text: timedelta(seconds=float(text.strip("PTS"))), "PT30S"),
    "decimal.Decimal": (Decimal, "1.50"),
    "uuid.UUID": (UUID, "12345678-1234-5678-1234-567812345678"),
}
# Codes such as 08003 and 2E000, and words, that Python would read as numbers and so spoil.
_NO_NUMBER = re.compile(r"[-+]?(0[0-9_].*|[0-9]+e0[0-9]+|nan|inf|infinity)", re.IGNORECASE)


class EnumValue(str):
    declared: Declared


class RecordValue(dict[str, Any]):
    """The value of each field, with the defaults filled in."""

    declared: Declared

    def __hash__(self) -> int:  # type: ignore[override]
        return hash((*self.values(),))


class _Mismatch(Exception):
    def __init__(self, node: Node, expected: Type, hint: str = "") -> None:
        self.node, self.expected, self.hint = node, expected, hint


def is_outside(kind: Type) -> bool:
    """Whether a catalog cannot spell a value of this type."""
    known = (*SCALARS, *SEQUENCES, *_ANYTHING, "dict", PATH, LITERAL, "|")
    return kind.name not in known and not kind.declared


def read_value(node: Node, kind: Type, report: Report, *, example: bool) -> Any:
    """In an example, any value may stand in for one of an outside type."""
    try:
        return _read(node, kind, example)
    except _Mismatch as mismatch:
        found, expected, hint = mismatch.node, mismatch.expected, mismatch.hint
        if example and (written := _WRITTEN.get(expected.options[0].name)):
            message = f"this is not a value of type `{expected}`, so one is made up"
            report.warning(found.span, message, f"for example `{written[1]}`")
            return sample(kind, "value")
        if any(map(is_outside, expected.options)):
            hint = "the only default for an outside type is null, with `| None` in the type"
        elif isinstance(found, Text) and found.is_null:
            hint = f"did you mean the type `{expected} | None`?"
        elif isinstance(found, Text) and expected.choices:
            hint = report.suggest(found, map(str, expected.choices))
        report.error(found.span, f"this is not a value of type `{expected}`", hint)
        return sample(kind, "value")


def sample(kind: Type, name: str) -> Any:
    """Make up a value, for a field that the example leaves out."""
    kind = kind.options[0]
    if kind.name in _SAMPLES:
        return _SAMPLES[kind.name]
    if kind.choices:
        return kind.choices[0]
    if declared := kind.declared:
        values = {
            f.name: sample(f.type, f.name) if f.required else f.default for f in declared.fields
        }
        return _instance(declared, next(iter(declared.values), values))
    if kind.name in _WRITTEN:
        read, text = _WRITTEN[kind.name]
        return read(text)
    if kind.name == PATH:
        return PurePosixPath(name)
    if kind.name == "dict":
        key, item = (sample(arg, name) for arg in kind.args)
        return {key: item} if _hashable(key) else {}
    if kind.name in _CONTAINERS:
        items = [sample(arg, name) for arg in kind.args if arg != ELLIPSIS]
        fits = "set" not in kind.name or _hashable(items[0])
        return _CONTAINERS[kind.name](items if fits else [])
    return f"<{name}>"


def parts_of(value: object) -> list[object]:
    """A value, and all that it holds."""
    parts = [value]
    # The list grows as it is walked.
    for part in parts:
        if isinstance(part, (dict, list, tuple, set, frozenset)):
            parts += [*part, *part.values()] if isinstance(part, dict) else part
    return parts


def type_of(value: object) -> Type:
    def of_all(items: Collection[object]) -> Type:
        return union([*map(type_of, items)]) if items else OBJECT

    name = "None" if value is None else type(value).__name__
    if isinstance(value, dict):
        return Type(name, (of_all(value) if value else Type("str"), of_all(value.values())))
    if isinstance(value, tuple):
        return Type(name, (of_all(value), ELLIPSIS))
    return Type(name, (of_all(value),) if isinstance(value, list | set | frozenset) else ())


def _instance(declared: Declared, value: Any) -> EnumValue | RecordValue:
    made = EnumValue(value) if declared.values else RecordValue(value)
    made.declared = declared
    return made


def _hashable(value: object) -> bool:
    if isinstance(value, tuple | RecordValue):
        return all(map(_hashable, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, list | dict | set)


def _read(node: Node, kind: Type, example: bool) -> Any:
    if len(kind.options) > 1:
        if isinstance(node, Text) and Type("str") in kind.options and _NO_NUMBER.fullmatch(node):
            return str(node)
        # Anything reads as text, so the types that take any text are tried last.
        for option in sorted(kind.options, key=_greed):
            try:
                return _read(node, option, example)
            except _Mismatch:
                continue
    elif example and kind.name in _WRITTEN:
        try:
            return _WRITTEN[kind.name][0](str(node))
        except (ArithmeticError, ValueError):
            raise _Mismatch(node, kind) from None
    elif kind.name in _ANYTHING or (example and is_outside(kind)):
        return _read_untyped(node, example)
    elif kind.declared:
        return _instance(kind.declared, _read_declared(node, kind, kind.declared, example))
    elif isinstance(node, Text):
        return _read_scalar(node, kind)
    elif isinstance(node, Items) and kind.name in _CONTAINERS:
        fixed = kind.name == "tuple" and kind.args[-1] != ELLIPSIS
        types = kind.args if fixed else kind.args[:1] * len(node)
        if len(types) == len(node):
            items = [_read(item, each, example) for item, each in zip(node, types, strict=True)]
            if "set" not in kind.name or all(map(_hashable, items)):
                return _CONTAINERS[kind.name](items)
    elif isinstance(node, Table) and kind.name == "dict":
        keys, values = kind.args
        return {_read(k, keys, example): _read(v, values, example) for k, v in node.items()}
    raise _Mismatch(node, kind)


def _read_declared(node: Node, kind: Type, declared: Declared, example: bool) -> Any:
    if declared.values:
        if isinstance(node, Text) and node in declared.values:
            return node
        raise _Mismatch(node, kind, f"its values are {listed(declared.values)}")
    fields = {field.name: field for field in declared.fields}
    if not isinstance(node, Table) or node.keys() - fields.keys():
        raise _Mismatch(node, kind, f"its fields are {listed(fields)}" if fields else "")
    values = {}
    for name, field in fields.items():
        if name in node:
            values[name] = _read(node[name], field.type, example)
        elif field.required and not example:
            raise _Mismatch(node, kind, f"it needs `{name}`")
        else:
            values[name] = sample(field.type, name) if field.required else field.default
    return values


def _greed(kind: Type) -> int:
    order = ("None", LITERAL, "bool", "int", "float", *SEQUENCES, "dict", "str", PATH, "bytes")
    name = LITERAL if kind.declared else kind.name
    return order.index(name) if name in order else len(order)


def _read_untyped(node: Node, example: bool) -> Any:
    if isinstance(node, Items):
        return [_read(item, OBJECT, example) for item in node]
    if isinstance(node, Table):
        return {str(key): _read(item, OBJECT, example) for key, item in node.items()}
    if node.plain and node.lower() in ("true", "false"):
        return node.truth
    guesses = ("None", "int", "float", "str")
    return _read(node, Type("|", tuple(map(Type, guesses))), example)


def _read_scalar(text: Text, kind: Type) -> Any:
    match kind.name:
        case "str" | "bytes" | "pathlib.Path" if text.plain and not text:
            raise _Mismatch(text, kind)
        case "str":
            return str(text)
        case "bytes":
            return text.encode()
        case "pathlib.Path":
            return PurePosixPath(str(text))
        case "None" if text.is_null:
            return None
        case "bool" if text.truth is not None:
            return text.truth
        case "int" if text.plain and text.integer is not None:
            return text.integer
        case "float" if text.plain and (number := _float(text)) is not None:
            return number
    for choice in kind.choices:
        spelt = text.truth if isinstance(choice, bool) else text.integer
        if choice == (text if isinstance(choice, str) else spelt):
            return choice
    raise _Mismatch(text, kind)


def _float(text: str) -> float | None:
    special = {".inf": math.inf, "-.inf": -math.inf, ".nan": math.nan}
    try:
        return special.get(text.lower()) or float(text)
    except ValueError:
        return None
