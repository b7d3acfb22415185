"""The ways in which models write a call's arguments, each with its reader and its grammar."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, ClassVar, TypeVar

from ...request.grammar import of_schema
from .rules import Rules
from .schema import CONSTANTS, Json, read_json
from .value_rules import Notation, ValueRules

_T = TypeVar("_T")

JSON_STRING = r'"(?:[^"\\]++|\\.)*+"'


class Syntax(ABC):
    # A pattern for how the arguments begin, which tells a call from the mere mention of its mark.
    begins: ClassVar[str]
    # Whether every argument is read as text, so that only the schema can tell its type.
    all_text: ClassVar[bool] = False

    @abstractmethod
    def ends_in_string(self, text: str) -> bool:
        """Whether a mark that follows this text is part of an argument."""

    @abstractmethod
    def read(self, text: str, names: Collection[str]) -> tuple[Any, int]:
        """The value that the text starts with, and where it ends. Raises ValueError if it has none.

        `names` are those of the tool's properties.
        """

    @abstractmethod
    def rule(self, rules: Rules, schema: Json) -> str: ...

    def write(self, arguments: Json) -> str | None:
        """Only those syntaxes can whose models' templates may leave past calls out."""
        return None

    def escaped(self, value: Any) -> Any:
        """What a template that escapes nothing must be given, for the argument to read back."""
        return value


class JsonSyntax(Syntax):
    begins = r"\s*[{[]"

    def ends_in_string(self, text: str) -> bool:
        return '"' in re.sub(f'{JSON_STRING}|(").*', r"\1", text, flags=re.DOTALL)

    def read(self, text: str, names: Collection[str]) -> tuple[Any, int]:
        # Models often leave the line breaks in a string unescaped.
        _, end = json.JSONDecoder(strict=False).raw_decode(text, len(text) - len(text.lstrip()))
        return read_json(text[:end].lstrip()), end

    def rule(self, rules: Rules, schema: Json) -> str:
        return rules.include(of_schema(schema))

    def write(self, arguments: Json) -> str:
        return json.dumps(arguments, ensure_ascii=False)


class BareSyntax(Syntax):
    """Like JSON, but keys have no quotes, and strings lie between two marks with no escapes."""

    begins = r"\s*\{"

    def __init__(self, quote: str) -> None:
        self.quote, mark = quote, re.escape(quote)
        # A string may hold the mark, so only one that a delimiter follows ends it.
        string = rf"{mark}(?P<raw>.*?){mark}(?=\s*[,:}}\]])"
        self._strings = re.compile(f"{string}|(?P<open>{mark}).*", re.DOTALL)
        word = rf"{JSON_STRING}|[\w.+-]+"
        self._scalar = re.compile(rf"\s*(?:{string}|(?P<word>{word}))", re.DOTALL)
        self._key = re.compile(
            rf"\s*(?:{string}|(?P<word>{JSON_STRING})|(?P<bare>[^{{}}]+?))\s*:(?=\s*(?:{mark}|[-{{[\d\"]|{'|'.join(CONSTANTS)}))"
        )

    def ends_in_string(self, text: str) -> bool:
        return any(found["open"] for found in self._strings.finditer(text))

    def read(self, text: str, names: Collection[str]) -> tuple[Any, int]:
        # Only a name that has a delimiter in it needs the schema's help.
        odd = [name for name in names if not re.fullmatch(r"[\w.-]+", name)]
        return self._value(text, 0, sorted(odd, key=len, reverse=True))

    def rule(self, rules: Rules, schema: Json) -> str:
        return ValueRules(rules, schema, Notation(self.quote, ",", ":")).value(schema)

    def _value(self, text: str, at: int, names: list[str]) -> tuple[Any, int]:
        bracket, after = _next_character(text, at)
        if bracket not in "{[":
            found = expect(self._scalar.match(text, at))
            return _scalar(found), found.end()
        closing, keys, values = "}" if bracket == "{" else "]", [], []
        following, at = _next_character(text, after)
        if following == closing and not text.startswith(tuple(f"{n}:" for n in names), after):
            return {} if bracket == "{" else [], at
        following, at = ",", after
        while following == ",":
            if bracket == "{":
                key, at = self._name(text, at, names)
                keys.append(key)
            value, at = self._value(text, at, names)
            values.append(value)
            following, at = _next_character(text, at)
        expect(following == closing)
        return dict(zip(keys, values, strict=True)) if bracket == "{" else values, at

    def _name(self, text: str, at: int, names: list[str]) -> tuple[str, int]:
        for name in names:
            if text.startswith(f"{name}:", at):
                return name, at + len(name) + 1
        found = expect(self._key.match(text, at))
        return found["bare"] or _scalar(found), found.end()


def expect(found: _T | None) -> _T:
    if not found:
        raise ValueError  # faultbook: allow[bypass]  (the parser then keeps the call as text)
    return found


def _next_character(text: str, at: int) -> tuple[str, int]:
    found = expect(re.compile(r"\s*(\S)").match(text, at))
    return found[1], found.end()


def _scalar(found: re.Match[str]) -> Any:
    if (word := found["word"]) is None:
        return found["raw"]
    return CONSTANTS[word] if word in CONSTANTS else read_json(word)
