"""A catalog's text as parser events, which carry the place of each value."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

# Beside JSON's own, what people add by hand: comments, single quotes, and words without any.
_DOUBLE = r'"(?:[^"\\\x00-\x08\n-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"'
_SINGLE = r"'(?:[^'\x00-\x08\n-\x1f]++|'')*+'"
_LETTERS = r"[^,:\[\]{}\x00- \x7f-\x9f]++"
_WORDS = rf"(?=[\w$]|-\w){_LETTERS}(?: ++(?!#){_LETTERS})*+(?!\s*+:\S)"
# Anything else takes the rest of the text with it, which then is no JSON.
_JSON_TOKEN = re.compile(
    rf"(?P<scalar>{_DOUBLE}|{_SINGLE}|{_WORDS})|#.*|(?P<mark>[][{{}}\n]|[^ \t,:](?s:.*))"
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_TWO_ESCAPES = re.compile(r"\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})")
_OPENINGS = {"{": yaml.MappingStartEvent, "[": yaml.SequenceStartEvent}
_CLOSINGS = {"}": yaml.MappingEndEvent, "]": yaml.SequenceEndEvent}


def starts_as_json(text: str) -> bool:
    return text.lstrip().startswith("{")


def read_events(text: str) -> Iterator[Any]:
    """YAML reads most JSON, but not every character that a JSON string may hold."""
    # DOS ends a text file with Ctrl-Z.
    text = text.removesuffix("\x1a")
    if starts_as_json(text):
        if _is_json(text):
            return _json_events(text)
        # JSON that has since gained YAML's syntax may still spell an emoji as two escapes.
        text = _TWO_ESCAPES.sub(_one_escape, text)
    return iter(LOADER(text).get_event, None)


def _one_escape(found: re.Match[str]) -> str:
    char = json.loads(f'"{found[0]}"')
    return found[0] if char == "\\" else f"\\U{ord(char):08x}"


def _is_json(text: str) -> bool:
    """Only the punctuation is left to check. A comma may follow the last item, as in YAML."""
    outline = _JSON_TOKEN.sub(lambda found: '""' if found["scalar"] else found["mark"] or "", text)
    try:
        json.loads(re.sub(r",(?=\s*+[\]}])", "", outline), object_pairs_hook=len)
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
        elif not found["scalar"]:
            continue
        elif token.startswith("'"):
            value = token[1:-1].replace("''", "'")
            yield yaml.ScalarEvent(None, None, (False, True), value, marks[0], marks[1], "'")
        elif not token.startswith('"'):
            yield yaml.ScalarEvent(None, None, (True, False), token, *marks)
        elif _SURROGATE.search(value := json.loads(token, strict=False)):
            marks[0].column += token.lower().rfind("\\ud") + 2
            raise yaml.MarkedYAMLError(None, None, "found half of a surrogate pair", marks[0])
        else:
            yield yaml.ScalarEvent(None, None, (False, True), value, marks[0], marks[1], '"')
