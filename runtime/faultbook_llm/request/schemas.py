"""Puts a JSON schema in a form that llguidance keeps exactly, or refuses it."""

import re
import reprlib
from collections.abc import Mapping
from typing import Any

from faultbook_errors import InvalidConstraint

# llguidance keeps numbers as doubles, and would round a larger whole one in silence.
_MAX_EXACT = 1 << 53
_LOWER, _UPPER = ("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")
# The keywords that hold a schema or a list of them, and those that hold schemas by name.
_NESTED = {"additionalProperties", "allOf", "anyOf", "items", "oneOf", "prefixItems"}
_NAMED = {"$defs", "definitions", "patternProperties", "properties"}
# JSON Schema defines these formats. Any other is only a note to the reader.
_FORMATS = {"date", "date-time", "duration", "time", "email", "idn-email", "uuid", "regex"}
_FORMATS |= {"hostname", "idn-hostname", "ipv4", "ipv6", "json-pointer", "relative-json-pointer"}
_FORMATS |= {"uri", "uri-reference", "uri-template", "iri", "iri-reference"}
# In a pattern: a Unicode class, another escape, and the brackets that open and close a class.
_CLASS_MARKS = re.compile(r"\\[pP](?:\{[^{}]*\}|\w)|\\.|\[\^?\]?|\]")
# A class can hold every control character by negation, by a name, or by a range that starts at NUL.
_WIDE_CLASS = re.compile(r"\[[\^:]|\\[pPDW]|(?:\x00|\\[xuU]\{?0+\}?)-")


def enforceable(schema: Mapping[str, Any]) -> dict[str, Any]:
    """It allows no value that the given one forbids."""
    try:
        return dict(_cleaned(schema))
    except RecursionError as error:
        raise InvalidConstraint(str(error)) from error


def _cleaned(schema: Any) -> Any:
    if isinstance(schema, list | tuple):
        return list(map(_cleaned, schema))
    if not isinstance(schema, Mapping):
        return schema
    cleaned = {}
    for key, value in schema.items():
        if key in _NESTED:
            value = _cleaned(value)
        elif key in _NAMED and isinstance(value, Mapping):
            value = {name: _cleaned(member) for name, member in value.items()}
            if key == "patternProperties":
                value = {_narrowed(str(name)): member for name, member in value.items()}
        elif key == "pattern" and isinstance(value, str):
            value = _narrowed(value)
        elif key in (*_LOWER, *_UPPER) and isinstance(value, int):
            # A bound such as int64's may be drawn in, but never moved out.
            value = max(value, -_MAX_EXACT) if key in _LOWER else min(value, _MAX_EXACT)
        if key in ("const", "enum", "multipleOf", *_LOWER, *_UPPER):
            _check_numbers(value)
        if not _forbids_nothing(key, value):
            cleaned[key] = value
    return cleaned


def _narrowed(pattern: str) -> str:
    """The pattern, with NUL taken out of each class that could hold every control character.

    Where a class holds them all, llguidance allows all of JSON's escapes. A quotation mark would
    then pass for `[^"]`.
    """
    pieces, copied, start, depth = [], 0, 0, 0
    for mark in _CLASS_MARKS.finditer(pattern):
        if not depth:
            start = mark.start()
        if mark[0].startswith("["):
            depth += 1
        elif mark[0] == "]" and depth:
            depth -= 1
        if not depth and _WIDE_CLASS.search(whole := pattern[start : mark.end()]):
            pieces += [pattern[copied:start], rf"[{whole}&&[^\x00]]"]
            copied = mark.end()
    return "".join(pieces) + pattern[copied:]


def _forbids_nothing(key: str, value: Any) -> bool:
    if key == "format":
        return isinstance(value, str) and value not in _FORMATS
    return (key, value) in (("uniqueItems", False), ("propertyNames", {"type": "string"}))


def _check_numbers(value: Any) -> None:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            _check_numbers(item)
    elif isinstance(value, int) and abs(value) > _MAX_EXACT:
        raise InvalidConstraint.LargeNumber(reprlib.repr(value), _MAX_EXACT)
