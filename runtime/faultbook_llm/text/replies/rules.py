"""Builds a grammar in llguidance's Lark syntax, with a model's marks as their tokens."""

import json
from collections.abc import Iterable

from faultbook_errors import ConstraintTooLarge

from ...request.grammar import MAX_CHARACTERS, Grammar, Serialized, serialized
from ..tokenizer import Tokenizer

ANY_TEXT = "/(?s:.*)/"


def plain(text: str) -> str:
    """Text that is spelt out, whatever it says."""
    return json.dumps(text)


def either(rules: Iterable[str]) -> str:
    """With no rules, nothing matches."""
    return f"({' | '.join(rules) or '/[a&&b]/'})"


def without(text: str) -> str:
    return f"~({ANY_TEXT} {plain(text)} {ANY_TEXT})"


class Rules:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._names: dict[str, str] = {}
        self._lines: list[str] = []
        self._grammars: list[Grammar] = []
        self._size = 0

    def define(self, name: str, body: str) -> str:
        self._size += len(body)
        if self._size > MAX_CHARACTERS:
            raise ConstraintTooLarge(self._size, MAX_CHARACTERS)
        self._lines.append(f"{name}: {body}")
        return name

    def rule(self, body: str, prefix: str = "rule") -> str:
        if (key := prefix + body) not in self._names:
            self._names[key] = self.define(f"{prefix}{len(self._names)}", body)
        return self._names[key]

    def terminal(self, body: str) -> str:
        return self.rule(body, "TEXT")

    def include(self, grammar: Grammar) -> str:
        self._grammars.append({**grammar, "name": f"part{len(self._grammars)}"})
        return f"@{self._grammars[-1]['name']}"

    def marks(self, text: str, after: str = "") -> str:
        """A format's own text, whose control tokens must be tokens. `after` is a user's text."""
        parts = self._tokenizer.split(text)
        if after and parts and parts[0][1] is None:
            # As one word, a name cannot be taken for the start of a longer one.
            after, parts = after + parts[0][0], parts[1:]
        words = [plain(part) if token is None else f"<[{token}]>" for part, token in parts]
        return " ".join([plain(after), *words] if after else words)

    def first(self, text: str) -> tuple[str, int | None]:
        """The control token that the text starts with, or else the text before any."""
        return self._tokenizer.split(text)[0]

    def ended(self, terminal: str, end: str) -> str:
        """Text that matches a terminal, and then a mark that it does not hold."""
        mark, token = self.first(end)
        text, rest = f"({terminal} & {without(mark)})", self.marks(end[len(mark) :])
        if token in self._tokenizer.specials:
            return f"{self.terminal(text)} <[{token}]> {rest}"
        # The lexer never goes back, so it must see the text and its end as one word.
        return f"{self.terminal(f'{text} {plain(mark)}')} {rest}"

    def until(self, end: str) -> str:
        """Any text, up to and with this one."""
        mark, token = self.first(end)
        if token in self._tokenizer.specials:
            return self.ended(ANY_TEXT, end)
        name = f"until{len(self._lines)}"
        self.define(f"{name}[lazy]", f"{ANY_TEXT} {plain(mark)}")
        return f"{name} {self.marks(end[len(mark) :])}"

    def finish(self, start: str) -> Serialized:
        lark = "\n".join([f"start: {start}", *self._lines])
        return serialized([{"lark_grammar": lark}, *self._grammars])
