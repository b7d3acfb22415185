"""A catalog's text as parser events, which carry the place of each value."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[^\s,:\[\]{}]++|[\[\]{}\n]')
_SURROGATE = re.compile("[\ud800-\udfff]")
_OPENINGS = {"{": yaml.MappingStartEvent, "[": yaml.SequenceStartEvent}
_CLOSINGS = {"}": yaml.MappingEndEvent, "]": yaml.SequenceEndEvent}


def starts_as_json(text: str) -> bool:
    return text.lstrip().startswith("{")


def read_events(text: str) -> Iterator[Any]:
    """YAML reads most JSON, but not every character that a JSON string may hold."""
    # DOS ends a text file with Ctrl-Z.
    text = text.removesuffix("\x1a")
    if starts_as_json(text) and _is_json(text):
        return _json_events(text)
    return iter(LOADER(text).get_event, None)


def _is_json(text: str) -> bool:
    """A comma may follow the last item, as in YAML."""
    try:
        json.loads(re.sub(r",(?=\s*+[\]}])", "", text), object_pairs_hook=len)
    except (ValueError, RecursionError):
        return False
    return True


def _json_events(text: str) -> Iterator[Any]:
    yield yaml.DocumentStartEvent()
    line = margin = 0
    for found in _JSON_TOKEN.finditer(text):
        token = found.group()
        marks: list[Any] = [yaml.Mark("", 0, line, n - margin, None, 0) for n in found.span()]
        if token == "\n":
            line, margin = line + 1, found.end()
        elif token in _OPENINGS:
            yield _OPENINGS[token](None, None, True, *marks)
        elif token in _CLOSINGS:
            yield _CLOSINGS[token](*marks)
        elif not token.startswith('"'):
            yield yaml.ScalarEvent(None, None, (True, False), token, *marks)
        elif _SURROGATE.search(value := json.loads(token)):
            marks[0].column += token.lower().rfind("\\ud") + 2
            raise yaml.MarkedYAMLError(None, None, "found half of a surrogate pair", marks[0])
        else:
            yield yaml.ScalarEvent(None, None, (False, True), value, marks[0], marks[1], '"')
