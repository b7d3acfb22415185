"""Arguments as text between tags, with no escapes. Only the schema can tell a value's type."""

import json
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import Any, ClassVar

from .rules import ANY_TEXT, Rules, either, plain
from .schema import Json
from .syntax import Syntax, expect
from .value_rules import Notation, ValueRules, raw_string

_FEW: dict[str, list[Any]] = {"boolean": [True, False], "null": [None]}
_FIRST = {"integer": "[0-9-]", "number": "[0-9-]", "array": r"\[", "object": r"\{"}


class _TextSyntax(Syntax):
    all_text = True
    # What follows the last argument.
    _END: ClassVar[str]
    _NOTATION = Notation()

    def ends_in_string(self, text: str) -> bool:
        try:
            self._pairs(text, ())
        except ValueError:
            return True
        return False

    def read(self, text: str, names: Collection[str]) -> tuple[Any, int]:
        pairs = self._pairs(text, names)
        arguments, counts = dict(pairs), Counter(key for key, _ in pairs)
        signs = self._signs([name for name in names if name not in arguments])
        for key, value in pairs:
            expect(not any(sign in f"\n{value}" for sign in signs))
            expect(key not in names or counts[key] == 1)
        return arguments, len(text)

    def rule(self, rules: Rules, schema: Json) -> str:
        values = ValueRules(rules, schema, self._NOTATION)
        members = values.members(values.only_object(), partial(self._pair, values))
        return f"{members} {rules.marks(self._END)}"

    @abstractmethod
    def _pairs(self, text: str, names: Collection[str]) -> list[tuple[str, str]]: ...

    @abstractmethod
    def _signs(self, missing: list[str]) -> list[str]:
        """Each of these is more likely a missing closing tag than part of a value."""

    @abstractmethod
    def _pair(self, values: ValueRules, name: str, schema: Any) -> str: ...


class TagSyntax(_TextSyntax):
    """A closing tag ends a value only if the next parameter, or the end of the call, follows it."""

    begins = r"\s*<(?:parameter=|/function>)"

    _OPEN, _CLOSE, _END = "<parameter=", "</parameter>", "</function>"
    _NEXT = rf"\s*(?={_OPEN}[^\n]+?>|{_END}\s*\Z)"
    _START = re.compile(rf"\s*(?:{_OPEN}([^\n]+?)>|{_END}\s*\Z)")
    _INLINE_END = re.compile(rf"{_CLOSE}{_NEXT}")
    # A value that starts on a line of its own ends at a line break too.
    _BLOCK_END = re.compile(rf"(?:\n{_CLOSE}|{_CLOSE}(?=\n)){_NEXT}")
    # What a grammar keeps out of strings, since it could be read in two ways.
    _AMBIGUOUS = f"(?s:(.*\\n)?({_OPEN}|{_CLOSE}|{_END}).*|.*{_CLOSE}(\\n.*)?)".replace("/", r"\/")

    def _pairs(self, text: str, names: Collection[str]) -> list[tuple[str, str]]:
        pairs, at = [], 0
        while key := (start := expect(self._START.match(text, at)))[1]:
            odd = (n for n in names if ">" in n and text.startswith(f"{n}>", start.start(1)))
            key = max(odd, key=len, default=key)
            at = start.start(1) + len(key) + 1
            in_block = text.startswith("\n", at)
            end = expect((self._BLOCK_END if in_block else self._INLINE_END).search(text, at))
            value = text[at : end.start()]
            pairs.append((key, value[1:] if in_block else value.removesuffix("\n")))
            at = end.end()
        return pairs

    def _signs(self, missing: list[str]) -> list[str]:
        next_call = f"\n{self._END}\n</tool_call>\n<tool_call>"
        return [next_call, *(f"\n{self._OPEN}{name}>" for name in missing)]

    def _pair(self, values: ValueRules, name: str, schema: Any) -> str:
        rules, closing = values.rules, plain(f"\n{self._CLOSE}\n")
        texts, others = _alternatives(values, schema, self._AMBIGUOUS)
        endings = [f"{other} {closing}" for other in others]
        if texts:
            endings.append(rules.terminal(f"{either(texts)} {closing}"))
        opening = rules.terminal(" ".join([plain(self._OPEN), name, plain(">\n")]))
        return f"{opening} {either(endings)}"


class PairSyntax(_TextSyntax):
    """GLM's: a key between two tags, and its value between two more. `gap` follows each."""

    begins = r"\s*(?:<arg_key>|</tool_call>)"

    _END = ""
    _KEY = r"<arg_key>((?:(?!</?arg_key>).)+)</arg_key>\s*<arg_value>"
    _START = re.compile(rf"\s*(?:{_KEY}|\Z)")
    _VALUE_END = re.compile(rf"</arg_value>(?=\s*(?:{_KEY}|\Z))")
    _AMBIGUOUS = r"(?s:.*<\/?arg_value>.*)"
    _NOTATION = Notation(ambiguous=_AMBIGUOUS)

    def __init__(self, gap: str) -> None:
        self._gap = gap

    def _pairs(self, text: str, names: Collection[str]) -> list[tuple[str, str]]:
        pairs, at = [], 0
        while key := (start := expect(self._START.match(text, at)))[1]:
            end = expect(self._VALUE_END.search(text, start.end()))
            pairs.append((key, text[start.end() : end.start()]))
            at = end.end()
        return pairs

    def _signs(self, missing: list[str]) -> list[str]:
        return [f"</arg_key>{self._gap}<arg_value>"]

    def _pair(self, values: ValueRules, name: str, schema: Any) -> str:
        rules, closing = values.rules, f"</arg_value>{self._gap}"
        texts, others = _alternatives(values, schema, self._AMBIGUOUS)
        endings = [f"{other} {rules.marks(closing)}" for other in others]
        if texts:
            endings.append(rules.ended(either(texts), closing))
        key = rules.ended(name, f"</arg_key>{self._gap}<arg_value>")
        return f"{rules.marks('<arg_key>')} {key} {either(endings)}"


def _alternatives(values: ValueRules, schema: Any, ambiguous: str) -> tuple[list[str], list[str]]:
    """A value's terminals of plain text, and its rules of JSON."""
    allowed, texts, others = values.options(schema), [], []
    for option in allowed:
        listed = option.get("enum") or _FEW.get(option["type"])
        if listed:
            texts += [plain(text) for value in listed for text in _spellings(value)]
        elif option["type"] != "string":
            others.append(option)
    strings = [raw_string(o) for o in allowed if o["type"] == "string" and "enum" not in o]
    if ANY_TEXT in strings:
        # Any text will do for these, whichever type it is then read as.
        others = [option for option in others if len(option) > 1]
    # The first character must tell a string from a value with rules of its own.
    kept_out = [f"~/{_FIRST[option['type']]}(?s:.*)/" for option in others]
    texts += [f"({' & '.join([s, f'~/{ambiguous}/', *kept_out])})" for s in strings]
    return texts, list(map(values.option, others))


def _spellings(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    in_python = [str(value)] if value is None or isinstance(value, bool) else []
    return [json.dumps(value, ensure_ascii=False), *in_python]
