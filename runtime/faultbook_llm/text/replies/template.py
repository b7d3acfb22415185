"""How a model lays its replies out, as a `response_template` of transformers describes it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

import regex

from faultbook_errors import ModelError

from ...checkpoint.container import Container
from .values import PARSERS

Kind = Literal["text", "reasoning", "calls"]
_KINDS: dict[str, Kind] = dict.fromkeys(("thinking", "reasoning", "reasoning_content"), "reasoning")
_KINDS |= {"content": "text", "tool_calls": "calls"}
_FIELD_KEYS = {"open", "open_pattern", "close", "close_pattern", "content", "content_args"}
_FIELD_KEYS |= {"repeats", "join", "optional", "transform", "transform_each"}


class Writing(NamedTuple):
    """The exact text of a model's calls, which a grammar needs. `call` is a `string.Template`."""

    call: str
    start: str = ""
    # None if a reply has room for only one call.
    separator: str | None = ""
    end: str = ""


def _anchor(spec: Mapping[str, Any], key: str) -> regex.Pattern[str] | None:
    if f"{key}_pattern" in spec:
        return regex.compile(spec[f"{key}_pattern"], regex.DOTALL)
    if not (literals := _literals(spec, key)):
        return None
    return regex.compile("|".join(map(regex.escape, sorted(literals, key=len, reverse=True))))


def _literals(spec: Mapping[str, Any], key: str) -> list[str]:
    given = spec.get(key, [])
    return [given] if isinstance(given, str) else list(given)


class Field:
    """A part of a reply. The one that nothing opens takes the text outside the others."""

    def __init__(self, name: str, spec: Mapping[str, Any]) -> None:
        self.spec = spec
        # A field that we have no place for stays visible.
        self.kind = _KINDS.get(name, "text")
        self.open, self.close = _anchor(spec, "open"), _anchor(spec, "close")
        self.opens, self.closes = _literals(spec, "open"), _literals(spec, "close")


@dataclass(frozen=True)
class ResponseTemplate:
    fields: tuple[Field, ...]
    # Where the reply begins in a prompt.
    start: regex.Pattern[str] | None = None
    writing: Writing | None = None

    def find(self, kind: Kind) -> Field | None:
        return next((field for field in self.fields if field.kind == kind), None)

    def begun(self, prompt: str) -> str:
        """The end of the prompt that is already part of the reply, such as a `<think>`."""
        if self.start:
            return prompt[
                max((m.end() for m in self.start.finditer(prompt)), default=len(prompt)) :
            ]
        if not ((field := self.find("reasoning")) and field.open and field.close):
            return ""
        found = regex.search(rf"({field.open.pattern})\s*(({field.close.pattern})\s*)?\Z", prompt)
        return found[0] if found else ""

    def mentions(self, spelling: str) -> bool:
        """Whether a special token can be part of a delimiter, or quote a call's strings."""
        patterns = (p.pattern for field in self.fields for p in (field.open, field.close) if p)
        quotes = (str(field.spec.get("content_args")) for field in self.fields)
        return any(spelling in text.replace("\\", "") for text in (*patterns, *quotes))


def read_template(container: Container, chat_template: str) -> ResponseTemplate:
    """The checkpoint's own, or else the built-in fields that its chat template speaks of."""
    builtin = json.loads(Path(__file__).with_name("builtin.json").read_text(encoding="utf-8"))
    found: dict[str, dict[str, Any]] = {
        name: next((o for o in options if all(s in chat_template for s in o["holds"])), {})
        for name, options in builtin.items()
    }
    writes = found["tool_calls"].get("writes")
    writing = Writing(**writes) if writes else None
    config = container.document("tokenizer_config.json")
    if "response_template" not in config:
        fields = {name: option["field"] for name, option in found.items() if option}
        return ResponseTemplate(_fields(fields | {"content": {}}), writing=writing)
    own = config.section("response_template")
    if own.integer("version", 1) != 1:
        raise own.invalid("version", "1")
    try:
        spec: Any = own.values
        for field in spec["fields"].values():
            if unknown := field.keys() - _FIELD_KEYS or {field.get("content")} - {None, *PARSERS}:
                problem = LookupError(f"{min(unknown)!r} is not known")
                raise ModelError(problem, path=str(config.path), key="response_template")
        return ResponseTemplate(_fields(spec["fields"]), _anchor(spec, "start_anchor"), writing)
    except (AttributeError, LookupError, TypeError, regex.error) as error:
        raise ModelError(error, path=str(config.path), key="response_template") from error


def _fields(specs: Mapping[str, Any]) -> tuple[Field, ...]:
    return tuple(Field(name, spec) for name, spec in specs.items())
