"""The grammar of a schema's values, for the formats that do not write a call as JSON.

It allows only valid values, though not always all of them. It refuses keywords that it cannot keep.
"""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from faultbook_errors import InvalidConstraint

from ...request.grammar import of_schema
from .rules import ANY_TEXT, Rules, either, plain
from .schema import Json, member, options, required

_NUMBER_KEYS = ("type", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_STRING_KEYS = ("type", "minLength", "maxLength", "pattern", "format")
# llguidance keeps these, and this module does not. It refuses the others that cannot be kept.
_UNKEPT = {"object": ("patternProperties", "minProperties", "maxProperties")}
_UNESCAPED = r'[^"\\\x00-\x1f]'
_SINGLE_QUOTED = r"""/'([^'\\\x00-\x1f]|\\['"\\nrt])*'/"""

_DAY = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_LEAP_YEAR = "[0-9]{2}(0[48]|[2468][048]|[13579][26])|2000"
_DATE = f"([1-9][0-9]{{3}}-({_DAY})|({_LEAP_YEAR})-02-29)"
_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_CLOCK}:[0-5][0-9](\.[0-9]{{1,9}})?(Z|[+-]{_CLOCK})"
_LABEL = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_BYTE = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "duration": "P([0-9]+[YMWD]|([0-9]+D)?T([0-9]+H([0-9]+M)?|[0-9]+M([0-9]+S)?|[0-9]+S))",
    "email": rf"[A-Za-z0-9_+-]+(\.[A-Za-z0-9_+-]+)*@{_LABEL}(\.{_LABEL})+",
    "hostname": rf"{_LABEL}(\.{_LABEL})*",
    "ipv4": rf"{_BYTE}(\.{_BYTE}){{3}}",
    "ipv6": "[0-9a-f]{1,4}(:[0-9a-f]{1,4}){7}",
    "uri": r"[a-z][a-z0-9+.-]*:([A-Za-z0-9._~:/?#@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})+",
    "uuid": "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
}


class Notation(NamedTuple):
    """JSON, or with a `quote` a notation whose strings have no escapes and whose keys are bare."""

    quote: str = ""
    comma: str = ", "
    colon: str = ": "
    # Whether Python's spellings of JSON's values are allowed too.
    python: bool = False
    # A pattern for JSON's strings that the text around the value could not hold.
    ambiguous: str = ""


def raw_string(option: Json) -> str:
    """A terminal for the text of a string, with no quotes or escapes."""
    from llguidance import regex_to_lark

    patterns = []
    if "minLength" in option or "maxLength" in option:
        patterns.append(f"(?s:.{{{option.get('minLength', 0)},{option.get('maxLength', '')}}})")
    if "format" in option:
        if (form := str(option["format"])) not in _FORMATS:
            raise InvalidConstraint.Keyword("format")
        patterns.append(_FORMATS[form])
    if "pattern" in option:
        # A pattern may match anywhere, unless it is anchored.
        pattern, rest = str(option["pattern"]), "(?s:.*)"
        ends = pattern.endswith("$") and not pattern.endswith(r"\$")
        inner = (pattern[:-1] if ends else pattern).removeprefix("^")
        patterns.append(f"{'' if pattern.startswith('^') else rest}({inner}){'' if ends else rest}")
    return " & ".join(f"/{regex_to_lark(pattern, 'dw')}/" for pattern in patterns) or ANY_TEXT


def _json_text(option: Json) -> str:
    """A terminal for what lies between a JSON string's quotes."""
    if "pattern" in option or "format" in option:
        return f"{raw_string(option)} & /{_UNESCAPED}*/"
    count = f"{option.get('minLength', 0)},{option.get('maxLength', '')}"
    return rf'/({_UNESCAPED}|\\["\\bfnrt]){{{count}}}/'


def keyword(key: str) -> str:
    """A name before an equals sign, in quotes if it could not be read without."""
    return key if re.fullmatch(r"[\w.-]+", key) else json.dumps(key, ensure_ascii=False)


def _escaped(key: str) -> str:
    return json.dumps(key, ensure_ascii=False)[1:-1]


class ValueRules:
    def __init__(self, rules: Rules, root: Json, notation: Notation) -> None:
        self.rules, self.root, self._notation = rules, root, notation
        # llguidance compiles this though no rule uses it, and so refuses in every format alike.
        self._prefix = rules.include(of_schema(root)).removeprefix("@")
        self._names: dict[str, str] = {}

    def options(self, schema: Any) -> list[Json]:
        found = options(schema, self.root)
        for option in found:
            if unkept := option.keys() & _UNKEPT.get(option["type"], ()):
                raise InvalidConstraint.Keyword(min(unkept))
        return found

    def value(self, schema: Any) -> str:
        key = json.dumps(schema)
        if key not in self._names:
            # It is named first, since a schema may refer to itself.
            name = self._names[key] = f"{self._prefix}_value{len(self._names)}"
            self.rules.define(name, either(map(self.option, self.options(schema))))
        return self._names[key]

    def option(self, option: Json) -> str:
        kind, quote = option["type"], self._notation.quote
        if "enum" in option:
            return either(map(self._literal, option["enum"]))
        if kind in ("boolean", "null"):
            return either(map(self._literal, [None] if kind == "null" else [True, False]))
        if kind == "array":
            return self._array(option)
        if kind == "object":
            members = self.members(
                option, self._pair, self._notation.comma, str if quote else _escaped
            )
            return f'"{{" {members} "}}"'
        if kind == "string" and quote:
            return f"{self.rules.marks(quote)} {self.rules.ended(raw_string(option), quote)}"
        if kind == "string" and (ambiguous := self._notation.ambiguous):
            return self.rules.terminal(f'/"/ ({_json_text(option)} & ~/{ambiguous}/) /"/')
        keys = _STRING_KEYS if kind == "string" else _NUMBER_KEYS
        leaf = of_schema({key: option[key] for key in keys if key in option})["json_schema"]
        rule = self.rules.rule(f"%json {json.dumps(leaf)}")
        is_any_text = kind == "string" and option.keys() & _STRING_KEYS == {"type"}
        return either([rule, _SINGLE_QUOTED]) if is_any_text and self._notation.python else rule

    def keywords(self) -> str:
        """The root's members as the arguments of a Python call."""

        def pair(name: str, schema: Any) -> str:
            return " ".join([self.rules.terminal(f'{name} "="'), self.value(schema)])

        return f'"(" {self.members(self.only_object(), pair, ", ", keyword)} ")"'

    def only_object(self) -> Json:
        """The root, for a format whose arguments are not written as one value."""
        objects = self.options(self.root)
        if len(objects) != 1 or "enum" in objects[0]:
            # The reader could not tell which of them gives an argument its type.
            raise InvalidConstraint.SeveralObjects()
        return objects[0]

    def members(
        self,
        option: Json,
        pair: Callable[[str, Any], str],
        comma: str = "",
        spelt: Callable[[str], str] = str,
    ) -> str:
        """`pair` gives one member, from a terminal for its name and from its schema."""
        needed = required(option)
        declared = list(dict.fromkeys([*option.get("properties", {}), *needed]))
        if self._notation.quote:
            # The template sorts them, so that is the order that the model knows.
            declared.sort(key=str.lower)
        separator = plain(comma) if comma else ""
        # `first` is the members from one on, and `rest` the same where one has come before them.
        first, rest, may_be_empty = "", "", True
        others = option.get("additionalProperties", not declared and "properties" not in option)
        if self.options(others):
            name = "/[A-Za-z0-9_][A-Za-z0-9_.-]*/"
            name += f" & ~{either(map(plain, declared))}" if declared else ""
            other = self.rules.rule(pair(f"({name})", others))
            rest = f"({separator} {other})*"
            first = f"{other} {rest}"
        for key in reversed(declared):
            if key not in needed and not self.options(member(option, key)):
                continue
            own = self.rules.rule(pair(plain(spelt(key)), member(option, key)))
            if key in needed:
                first, rest, may_be_empty = f"{own} {rest}", f"{separator} {own} {rest}", False
            else:
                first = self.rules.rule(f"{own} {rest} | {first}" if first else f"{own} {rest}")
                rest = f"({separator} {own})? {rest}"
            rest = self.rules.rule(rest)
        return f"({first})?" if first and may_be_empty else first

    def _pair(self, name: str, schema: Any) -> str:
        quote, _, colon, *_ = self._notation
        if not quote:
            name = f" {name} ".join([plain('"')] * 2)
        return f"{self.rules.terminal(f'{name} {plain(colon)}')} {self.value(schema)}"

    def _array(self, option: Json) -> str:
        least, most = option.get("minItems", 0), option.get("maxItems")
        comma, leading, item = (
            plain(self._notation.comma),
            option.get("prefixItems", []),
            option.get("items", True),
        )
        if not self.options(item):
            most = len(leading) if most is None else min(most, len(leading))
        values = [self.value(schema) for schema in leading[:most] or ([item] if most != 0 else [])]
        rule = ""
        if most is None or most > len(values):
            count = f"{max(least - len(values), 0)},{'' if most is None else most - len(values)}"
            rule = f"({comma} {self.value(item)}){{{count}}}"
        for at, value in reversed(list(enumerate(values))):
            rule = f"({comma if at else ''} {value} {rule}){'?' if at >= least else ''}"
        return f'"[" {rule} "]"'

    def _literal(self, value: Any) -> str:
        quote, comma, colon, python, _ = self._notation
        if quote and isinstance(value, str):
            return f"{self.rules.marks(quote)} {plain(value)} {self.rules.marks(quote)}"
        if quote and isinstance(value, list):
            return self._joined("[]", map(self._literal, value))
        if quote and isinstance(value, dict):
            pairs = (f"{plain(key + colon)} {self._literal(item)}" for key, item in value.items())
            return self._joined("{}", pairs)
        text = json.dumps(value, ensure_ascii=False, separators=(comma, colon))
        return either(map(plain, dict.fromkeys([text, repr(value)]))) if python else plain(text)

    def _joined(self, brackets: str, items: Iterable[str]) -> str:
        inside = f" {plain(self._notation.comma)} ".join(items)
        return f"{plain(brackets[0])} {inside} {plain(brackets[1])}"
