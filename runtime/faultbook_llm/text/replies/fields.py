"""The parts of a reply: what opens and closes each, and how its calls are read."""

import secrets
import string
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import regex

from .formats import AFTER_REASONING, CallFormat
from .schema import Json, read_json, typed
from .syntax import JsonSyntax
from .values import parse

Kind = Literal["text", "reasoning", "calls"]
# The schema of each tool's arguments, by its name.
Schemas = Mapping[str, Json]

_ENVELOPE_KEYS = {"name", "arguments", "parameters", "id", "type"}


def _new_id() -> str:
    # Mistral's templates refuse any other form.
    return "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(9))


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]
    # The message that answers the call gives this as its `tool_call_id`.
    id: str = field(default_factory=_new_id, compare=False)


def anchor(spec: Mapping[str, Any], key: str) -> regex.Pattern[str] | None:
    if f"{key}_pattern" in spec:
        return regex.compile(spec[f"{key}_pattern"], regex.DOTALL)
    if not (literals := _literals(spec, key)):
        return None
    return regex.compile("|".join(map(regex.escape, sorted(literals, key=len, reverse=True))))


def _literals(spec: Mapping[str, Any], key: str) -> list[str]:
    given = spec.get(key, [])
    return [given] if isinstance(given, str) else list(given)


class Field:
    """A field of a `response_template`. One that nothing opens takes all other text."""

    def __init__(self, kind: Kind, spec: Mapping[str, Any]) -> None:
        self.kind, self.spec = kind, spec
        self.open, self.close = anchor(spec, "open"), anchor(spec, "close")
        self.opens, self.closes = _literals(spec, "open"), _literals(spec, "close")
        usual = (
            AFTER_REASONING.get(self.closes[0], "") if self.closes and kind == "reasoning" else ""
        )
        self.after: str = spec.get("after", usual)

    def mentions(self, spelling: str) -> bool:
        patterns = (
            pattern.pattern.replace("\\", "") for pattern in (self.open, self.close) if pattern
        )
        return any(spelling in text for text in (*patterns, self.after))

    def ends_in_string(self, body: str) -> bool:
        is_json = self.spec.get("content") == "json" and not self.spec.get("content_args")
        return is_json and JsonSyntax().ends_in_string(body)

    def read(
        self, body: str, captures: Mapping[str, str], tools: Schemas
    ) -> tuple[list[ToolCall], int]:
        """The calls that the body starts with, all or none, and how much of it was read."""
        value = parse(body, self.spec, captures)
        return _calls(
            value, tools, all_text=self.spec.get("content") in ("xml-inline", "kv-lines")
        ), len(body)


class CallField(Field):
    """The calls of a built-in format, for one request's tools."""

    def __init__(self, form: CallFormat, tools: Collection[str], *, exact: bool = False) -> None:
        spec = {"open_pattern": form.pattern(tools, exact=exact)}
        if form.opening:
            spec["open"] = form.turn_mark
        if closing := form.closing.strip() or form.end_token:
            spec["close"] = closing
        elif form.opening:
            spec["close_pattern"] = f"(?={regex.escape(form.opening.partition('$')[0])})"
        super().__init__("calls", spec)
        self._form = form

    def ends_in_string(self, body: str) -> bool:
        return self._form.syntax.ends_in_string(body)

    def read(
        self, body: str, captures: Mapping[str, str], tools: Schemas
    ) -> tuple[list[ToolCall], int]:
        name, syntax = captures.get("name"), self._form.syntax
        try:
            value, end = syntax.read(body, _property_names(tools.get(name or "")))
        except (ValueError, RecursionError):
            return [], len(body)
        rest = body[end:].lstrip()
        # After a bracket too many, arguments may lie outside what was read.
        goes_on = self.open and self.open.match(rest)
        if rest and not goes_on and (self.closes or rest[0] in ',}]"'):
            return [], len(body)
        value = {"name": name, "arguments": value} if name else value
        calls = _calls(value, tools, all_text=syntax.all_text)
        return calls, len(body) - len(rest.removeprefix(";")) if calls else end


def _property_names(schema: Any) -> set[str]:
    names, pending = set[str](), [schema]
    while pending:
        if isinstance(value := pending.pop(), dict):
            pending += value.values()
            names |= (
                set(value["properties"]) if isinstance(value.get("properties"), dict) else set()
            )
        elif isinstance(value, list):
            pending += value
    return names


def _calls(value: Any, tools: Schemas, *, all_text: bool) -> list[ToolCall]:
    calls = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and isinstance(item.get("function"), dict):
            item = item["function"]
        if not (isinstance(item, dict) and isinstance(name := item.get("name"), str)):
            return []
        given = item.get("arguments", item.get("parameters"))
        if isinstance(given, str):
            try:
                given = read_json(given.strip() or "{}")
            except (ValueError, RecursionError):
                return []
        # Any other key may be an argument that the model has put in the wrong place.
        if not isinstance(given, dict | None) or item.keys() - _ENVELOPE_KEYS:
            return []
        calls.append(ToolCall(name, typed(given or {}, tools.get(name, {}), all_text=all_text)))
    return calls
