"""The three ways in which models write a call's arguments, each with its reader and its grammar."""

import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import Any, ClassVar, TypeVar

from faultbook_errors import InvalidConstraint

from ...request.grammar import of_schema
from .rules import ANY_TEXT, Rules, either, plain
from .schema import CONSTANTS, Json, read_json
from .value_rules import Notation, ValueRules, raw_string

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
            found = _expect(self._scalar.match(text, at))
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
        _expect(following == closing)
        return dict(zip(keys, values, strict=True)) if bracket == "{" else values, at

    def _name(self, text: str, at: int, names: list[str]) -> tuple[str, int]:
        for name in names:
            if text.startswith(f"{name}:", at):
                return name, at + len(name) + 1
        found = _expect(self._key.match(text, at))
        return found["bare"] or _scalar(found), found.end()


def _expect(found: _T | None) -> _T:
    if not found:
        raise ValueError  # faultbook: allow[bypass]  (the parser then keeps the call as text)
    return found


def _next_character(text: str, at: int) -> tuple[str, int]:
    found = _expect(re.compile(r"\s*(\S)").match(text, at))
    return found[1], found.end()


def _scalar(found: re.Match[str]) -> Any:
    if (word := found["word"]) is None:
        return found["raw"]
    return CONSTANTS[word] if word in CONSTANTS else read_json(word)


class TagSyntax(Syntax):
    """Each argument is text between two tags, with no escapes.

    So a closing tag ends a value only if the next parameter, or the end of the call, follows it.
    """

    begins = r"\s*<(?:parameter=|/function>)"
    all_text = True

    _OPEN, _CLOSE, _END = "<parameter=", "</parameter>", "</function>"
    _NEXT = rf"\s*(?={_OPEN}[^\n]+?>|{_END}\s*\Z)"
    _START = re.compile(rf"\s*(?:{_OPEN}([^\n]+?)>|{_END}\s*\Z)")
    _INLINE_END = re.compile(rf"{_CLOSE}{_NEXT}")
    # A value that starts on a line of its own ends at a line break too.
    _BLOCK_END = re.compile(rf"(?:\n{_CLOSE}|{_CLOSE}(?=\n)){_NEXT}")
    # What a grammar keeps out of strings, since it could be read in two ways.
    _AMBIGUOUS = f"(?s:(.*\\n)?({_OPEN}|{_CLOSE}|{_END}).*|.*{_CLOSE}(\\n.*)?)".replace("/", r"\/")
    _FEW: ClassVar[dict[str, list[Any]]] = {"boolean": [True, False], "null": [None]}
    _FIRST: ClassVar = {"integer": "[0-9-]", "number": "[0-9-]", "array": r"\[", "object": r"\{"}

    def ends_in_string(self, text: str) -> bool:
        try:
            self._pairs(text, ())
        except ValueError:
            return True
        return False

    def read(self, text: str, names: Collection[str]) -> tuple[Any, int]:
        pairs = self._pairs(text, names)
        arguments, counts = dict(pairs), Counter(key for key, _ in pairs)
        # Each of these is more likely a missing closing tag than part of the value.
        signs = [f"\n{self._OPEN}{name}>" for name in names if name not in arguments]
        signs.append(f"\n{self._END}\n</tool_call>\n<tool_call>")
        for key, value in pairs:
            _expect(not any(sign in f"\n{value}" for sign in signs))
            _expect(key not in names or counts[key] == 1)
        return arguments, len(text)

    def rule(self, rules: Rules, schema: Json) -> str:
        values = ValueRules(rules, schema, Notation())
        objects = values.options(schema)
        if len(objects) != 1 or "enum" in objects[0]:
            # The reader could not tell which of them gives an argument its type.
            raise InvalidConstraint.SeveralObjects()
        return f"{values.members(objects[0], partial(self._pair, values))} {rules.marks(self._END)}"

    def _pairs(self, text: str, names: Collection[str]) -> list[tuple[str, str]]:
        pairs, at = [], 0
        while key := (start := _expect(self._START.match(text, at)))[1]:
            odd = (n for n in names if ">" in n and text.startswith(f"{n}>", start.start(1)))
            key = max(odd, key=len, default=key)
            at = start.start(1) + len(key) + 1
            in_block = text.startswith("\n", at)
            end = _expect((self._BLOCK_END if in_block else self._INLINE_END).search(text, at))
            value = text[at : end.start()]
            pairs.append((key, value[1:] if in_block else value.removesuffix("\n")))
            at = end.end()
        return pairs

    def _pair(self, values: ValueRules, name: str, schema: Any) -> str:
        rules, allowed, closing = values.rules, values.options(schema), f"\n{self._CLOSE}\n"
        texts, others = [], []
        for option in allowed:
            listed = option.get("enum") or self._FEW.get(option["type"])
            if listed:
                texts += [plain(text) for value in listed for text in _spellings(value)]
            elif option["type"] != "string":
                others.append(option)
        strings = [raw_string(o) for o in allowed if o["type"] == "string" and "enum" not in o]
        if ANY_TEXT in strings:
            # Any text will do for these, whichever type it is then read as.
            others = [option for option in others if len(option) > 1]
        # The first character must tell a string from a value with rules of its own.
        kept_out = [f"~/{self._FIRST[option['type']]}(?s:.*)/" for option in others]
        texts += [f"({' & '.join([s, f'~/{self._AMBIGUOUS}/', *kept_out])})" for s in strings]
        endings = [f"{values.option(option)} {plain(closing)}" for option in others]
        if texts:
            endings.append(rules.terminal(f"{either(texts)} {plain(closing)}"))
        opening = rules.terminal(" ".join([plain(self._OPEN), name, plain(">\n")]))
        return f"{opening} {either(endings)}"


def _spellings(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    in_python = [str(value)] if value is None or isinstance(value, bool) else []
    return [json.dumps(value, ensure_ascii=False), *in_python]
