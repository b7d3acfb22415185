"""Calls as a list of Python's calls, with keyword arguments. A value may also be JSON."""

import json
import re
import sys
from collections.abc import Collection
from typing import Any

from .rules import Rules
from .schema import CONSTANTS, Json, read_json
from .syntax import JSON_STRING, Syntax, expect
from .value_rules import Notation, ValueRules, keyword

_NAME, _KEY = r"[^\s()'\",]+", rf"{JSON_STRING}|[^\s=()'\",]+"
_CALL, _KEYWORD = re.compile(rf"\s*({_NAME})\("), re.compile(rf"\s*({_KEY})\s*=\s*")
_COMMA, _CLOSE = re.compile(r"\s*,?"), re.compile(r"\s*\)\s*([],])")
_QUOTED = r"(?P<quote>['\"])(?P<text>(?:[^\\]|\\.)*?)(?P=quote)"
# LFM2's templates escape nothing, so a quote ends an argument only if the call goes on after it.
_GOES_ON = rf"\s*(?:,\s*(?:{_KEY})\s*=|,?\s*\)\s*(?:,\s*{_NAME}\(|\]\s*\Z))"
_ARGUMENT = re.compile(rf"{_QUOTED}(?={_GOES_ON})", re.DOTALL)
_TOKEN = re.compile(rf"\s*(?:{_QUOTED}|(?P<word>[\w.+-]+|[][{{}},:]))", re.DOTALL)
_ESCAPE = re.compile(r"(?a)\\(?:x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[\\'\"/bfnrt])")
_LETTERS = dict(zip("bfnrt", "\b\f\n\r\t", strict=True))


class PythonSyntax(Syntax):
    """It reads the whole list, so its value is calls, each with its name."""

    begins = r"\s*\["

    def ends_in_string(self, text: str) -> bool:
        try:
            self.read(text, ())
        except (ValueError, RecursionError):
            return True
        return False

    def read(self, text: str, names: Collection[str]) -> tuple[Any, int]:
        calls, at, following = [], text.index("[") + 1, ","
        while following == ",":
            call, arguments = expect(_CALL.match(text, at)), {}
            at = call.end()
            while not (end := _CLOSE.match(text, at)):
                found = expect(_KEYWORD.match(text, at))
                key = read_json(found[1]) if found[1].startswith('"') else found[1]
                expect(key not in arguments)
                arguments[key], at = _value(text, found.end())
                at = expect(_COMMA.match(text, at)).end()
            calls.append({"name": call[1], "arguments": arguments})
            following, at = end[1], end.end()
        return calls, at

    def write(self, arguments: Json) -> str:
        def spelt(value: Any) -> str:
            is_constant = value is None or isinstance(value, bool)
            return str(value) if is_constant else json.dumps(value, ensure_ascii=False)

        return f"({', '.join(f'{keyword(key)}={spelt(x)}' for key, x in arguments.items())})"

    def escaped(self, value: Any) -> Any:
        is_misread = isinstance(value, str) and (_ESCAPE.search(value) or value.endswith("\\"))
        return value.replace("\\", "\\\\") if is_misread else value

    def rule(self, rules: Rules, schema: Json) -> str:
        return ValueRules(rules, schema, Notation(python=True)).keywords()


def _value(text: str, at: int) -> tuple[Any, int]:
    if found := _ARGUMENT.match(text, at):
        return _unescaped(found["text"]), found.end()
    words: list[str] = []
    depth = 0
    while depth or not words:
        found = expect(_TOKEN.match(text, at))
        word, at = found["word"] or json.dumps(_unescaped(found["text"])), found.end()
        depth += (word in ("[", "{")) - (word in ("]", "}"))
        words.append(json.dumps(CONSTANTS[word]) if word in CONSTANTS else word)
    return read_json(" ".join(words)), at


def _unescaped(text: str) -> str:
    """By Python's escapes and JSON's. Any other backslash stays, as in Python."""

    def character(found: re.Match[str]) -> str:
        letter, digits = found[0][1], found[0][2:]
        return chr(min(int(digits, 16), sys.maxunicode)) if digits else _LETTERS.get(letter, letter)

    # This joins JSON's surrogate pairs.
    return (
        _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )
