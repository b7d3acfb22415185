"""The grammar of a whole reply: free reasoning, and then tool calls or an answer of some form."""

import json
import re
from collections.abc import Callable, Container

from faultbook_errors import ToolsNotEnforceable

from ...request.grammar import Grammar, Serialized, of_schema, serialized
from ..tools import Tools
from .parser import ReplyParser
from .template import Writing

# Cuts text at the tokens that a grammar must name by id, and gives those as ids.
Split = Callable[[str], list[str | int]]


def reply_grammar(
    parser: ReplyParser,
    tools: Tools,
    answer: Grammar | None,
    split: Split,
    specials: Container[int],
) -> Serialized | None:
    """None if anything goes."""
    if not (answer or tools.enforced):
        return None
    rules, first = _Rules(split, specials), None
    endings = [rules.name(answer)] if answer and not tools.required else []
    if tools.schemas:
        if (writing := parser.template.writing) is None:
            raise ToolsNotEnforceable()
        endings.append(rules.calls(writing, tools, after_text=not (answer or tools.required)))
        first = split(writing.start + writing.call)[0]
    if not (answer or tools.required):
        endings.append("TEXT")
    start = f"({' | '.join(endings)})"
    reasoning = parser.template.find("reasoning")
    if reasoning and reasoning.opens and reasoning.closes:
        rest = f"{rules.until(reasoning.closes[0])} SPACE?"
        if parser.is_reasoning:
            start = f"{rest} {start}"
        elif not parser.has_reasoned:
            start = f"({rules.literal(reasoning.opens[0])} {rest})? {start}"
    lines = [f"start: {start}", *rules.lines, r"TEXT: /(?s:.*)/", r"SPACE: /\s{1,4}/"]
    grammar = serialized([{"lark_grammar": "\n".join(lines)}, *rules.named])
    if answer and not tools.required and isinstance(first, int):
        grammar.optional = first
    return grammar


class _Rules:
    def __init__(self, split: Split, specials: Container[int]) -> None:
        self._split, self._specials = split, specials
        self.lines: list[str] = []
        self.named: list[Grammar] = []

    def name(self, grammar: Grammar) -> str:
        self.named.append({**grammar, "name": f"part{len(self.named)}"})
        return f"@{self.named[-1]['name']}"

    def literal(self, text: str) -> str:
        parts = self._split(text)
        return " ".join(f"<[{p}]>" if isinstance(p, int) else json.dumps(p) for p in parts)

    def until(self, text: str) -> str:
        """Any text, up to and with this one."""
        if isinstance(first := self._split(text)[0], int):
            if first in self._specials:
                return f"TEXT {self.literal(text)}"
            first = text[: text.index(">" if text[0] == "<" else "]") + 1]
        rule = f"until{len(self.lines)}"
        self.lines.append(f"{rule}[lazy]: TEXT {json.dumps(first)}")
        return f"{rule} {self.literal(text[len(first) :])}"

    def calls(self, writing: Writing, tools: Tools, after_text: bool) -> str:
        before, between, after = re.split(r"\$name|\$arguments", writing.call)
        options = [
            f"{self.literal(name + between)} {self.name(of_schema(schema))}"
            for name, schema in tools.allowed.items()
        ]
        self.lines.append(f"call: ({' | '.join(options)}) {self.literal(after)}")
        opening = (self.until if after_text else self.literal)(writing.start + before)
        more = ""
        if tools.parallel and writing.separator is not None:
            more = f"({self.literal(writing.separator + before)} call)*"
        return f"{opening} call {more} {self.literal(writing.end)}"
