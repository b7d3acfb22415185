"""Splits a reply as it comes. The result is the same however the text is cut into pieces."""

import secrets
import string
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import regex

from .template import ResponseTemplate
from .values import parse, typed


def _new_id() -> str:
    # Mistral's templates refuse any other form.
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]
    # For the `tool_call_id` of the message that answers it.
    id: str = field(default_factory=_new_id, compare=False)


@dataclass
class Parts:
    text: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = field(default_factory=list)


class _Trimmed:
    """Passes text on without the white space at its two ends."""

    def __init__(self) -> None:
        # None until the first word.
        self.held: str | None = None

    def add(self, text: str) -> str:
        text = text.lstrip() if self.held is None else self.held + text
        kept = text.rstrip()
        if text:
            self.held = text[len(kept) :]
        return kept


class ReplyParser:
    def __init__(self, template: ResponseTemplate, tools: Mapping[str, Any], begun: str) -> None:
        """`tools` has the schema of each one's arguments. The prompt ends with `begun`."""
        self.template, self._tools = template, tools
        fields = [field for field in template.fields if tools or field.kind != "calls"]
        self._outside = next((field for field in fields if not field.open), None)
        self._openable = [field for field in fields if field.open]
        self._trimmers = {"text": _Trimmed(), "reasoning": _Trimmed()}
        self._field, self._pending, self._parts = self._outside, "", Parts()
        # Of a call, which is held back until it is known to parse.
        self._opening, self._body, self._captures = "", "", dict[str, str]()
        self.has_reasoned = False
        self.add(begun)
        # What the prompt holds is not part of the reply.
        for trimmer in self._trimmers.values():
            trimmer.held = trimmer.held and ""

    @property
    def is_reasoning(self) -> bool:
        return self._field is not None and self._field.kind == "reasoning"

    def add(self, text: str, *, last: bool = False) -> Parts:
        """What is now settled."""
        self._pending += text
        self._parts = Parts()
        while self._advance(last):
            pass
        if last:
            self._close("")
        return self._parts

    def _advance(self, last: bool) -> bool:
        """Take the text before the next delimiter, and that too if it is certain."""
        inside = self._field is not self._outside
        watched = [(field.open, field) for field in self._openable if not inside]
        watched += [(self._field.close, self._field)] if self._field else []
        found = [
            (match, field)
            for pattern, field in watched
            if pattern and (match := pattern.search(self._pending, partial=not last))
        ]
        text = self._pending
        if not found:
            self._take(text)
            self._pending = ""
            return False

        def unsure(match: regex.Match[str]) -> bool:
            # More text could complete it, lengthen it, or undo its claim to be at the end.
            return not last and (match.partial or match.end() >= len(text.removesuffix("\n")))

        match, field = min(found, key=lambda f: (f[0].start(), not unsure(f[0]), -f[0].end()))
        self._take(text[: match.start()])
        whole = match[0] in (*field.opens, *field.closes)
        longer = any(d != match[0] and d.startswith(match[0]) for d in field.opens + field.closes)
        if unsure(match) and (longer or not whole):
            self._pending = text[match.start() :]
            return False
        self._pending = text[match.end() :]
        self._captures |= {key: value for key, value in match.groupdict().items() if value}
        if field is self._field:
            self._close(match[0])
        else:
            self._field, self._opening = field, match[0]
            self.has_reasoned |= self.is_reasoning
        # A delimiter of no width that changed nothing would be found again for ever.
        if match.end() or (field is not self._outside and not inside):
            return True
        self._take(self._pending[:1] if not inside else "")
        self._pending = self._pending[not inside :]
        return bool(self._pending)

    def _take(self, text: str) -> None:
        kind = self._field.kind if self._field else None
        if kind == "calls":
            self._body += text
        elif kind == "reasoning":
            self._parts.reasoning += self._trimmers[kind].add(text)
        elif kind == "text":
            self._parts.text += self._trimmers[kind].add(text)

    def _close(self, closing: str) -> None:
        if self._field and self._field.kind == "calls":
            value = parse(self._body, self._field.spec, self._captures)
            items = value if isinstance(value, list) else [value]
            calls = [call for item in items if (call := self._call(item))]
            if calls and len(calls) == len(items):
                self._parts.calls += calls
            else:
                self._parts.text += self._trimmers["text"].add(self._opening + self._body + closing)
        self._field, self._body, self._captures = self._outside, "", {}

    def _call(self, value: Any) -> ToolCall | None:
        if isinstance(value, dict) and isinstance(value.get("function"), dict):
            value = value["function"]
        if not (isinstance(value, dict) and isinstance(name := value.get("name"), str)):
            return None
        given = value.get("arguments", value.get("parameters"))
        # With no delimiter around it, JSON that merely has a name is not a call.
        if not self._opening and (given is None or name not in self._tools):
            return None
        if isinstance(given, str):
            given = parse(given, {"content": "json"}, {})
        elif given is None:
            given = {}
        if not isinstance(given, dict):
            return None
        schemas = self._tools.get(name, {}).get("properties")
        schemas = schemas if isinstance(schemas, dict) else {}
        return ToolCall(name, {key: typed(item, schemas.get(key)) for key, item in given.items()})
