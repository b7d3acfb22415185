"""Works out how a model lays its replies out, and checks that against its chat template."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import regex

from faultbook_errors import InvalidValue, MalformedFile, ModelError

from ...checkpoint.config import Config
from ...checkpoint.files import malformed
from .fields import CallField, Field, Kind, Schemas, ToolCall, anchor
from .formats import ANSWERS, CALL_FORMATS, REASONING, CallFormat
from .parser import ReplyParser
from .values import PARSERS

_KINDS: dict[str, Kind] = dict.fromkeys(("thinking", "reasoning", "reasoning_content"), "reasoning")
_KINDS |= {"content": "text", "tool_calls": "calls"}
_FIELD_KEYS = {"open", "open_pattern", "close", "close_pattern", "content", "content_args"}
_FIELD_KEYS |= {"repeats", "join", "optional", "transform", "transform_each"}

# A call, and a prompt from where the chat template has written it.
Sample = tuple[ToolCall, str]


@dataclass(frozen=True)
class ResponseTemplate:
    """As a `response_template` of transformers, but a built-in format may read the calls."""

    fields: tuple[Field, ...]
    calls: CallFormat | None = None
    # Where the reply begins in a prompt.
    start: regex.Pattern[str] | None = None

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

    def fields_for(self, tools: Schemas, *, enforced: bool = False) -> list[Field]:
        return [
            *self.fields,
            *([CallField(self.calls, tools, exact=enforced)] if self.calls else []),
        ]


def call_format(source: str, sample: Sample | None) -> CallFormat | None:
    """The first format that the chat template speaks of, and that undoes what it writes."""
    for form in CALL_FORMATS.values():
        if all(text in source for text in form.holds):
            # Some templates describe the format, but write no past calls in it.
            if sample is None:
                return form
            key = form.is_enveloped and form.arguments_key
            has_key = not key or f'"{key}"' in sample[1]
            if has_key and _reads(CallField(form, [sample[0].name]), sample):
                return form
    return None


def _reads(field: Field, sample: Sample) -> bool:
    call, text = sample
    return call in ReplyParser([field], {call.name: {}}).add(text, last=True).calls


def read_template(config: Config, source: str, sample: Sample | None = None) -> ResponseTemplate:
    """The one in tokenizer_config.json, or else the built-in fields that the source speaks of."""
    form = call_format(source, sample)
    if "response_template" not in config:
        found = [
            *[Field("reasoning", spec) for held, spec in REASONING.items() if held in source][:1],
            *(Field("text", spec) for held, spec in ANSWERS.items() if held in source),
        ]
        return ResponseTemplate((*found, Field("text", {})), form)
    own = _own_template(config)
    theirs = own.find("calls")
    # Where the two agree, the built-in format knows about strings and has a grammar.
    if form and theirs and (written := sample or _sample_of(form)) and _reads(theirs, written):
        return replace(own, fields=tuple(f for f in own.fields if f is not theirs), calls=form)
    return own


def _sample_of(form: CallFormat) -> Sample:
    call = ToolCall("probe", {})
    return call, form.write([{"name": call.name, "arguments": {}}]) or ""


def _own_template(config: Config) -> ResponseTemplate:
    own = config.section("response_template")
    if own.integer("version", 1) != 1:
        raise own.invalid("version", InvalidValue.Version, 1)
    try:
        specs: Mapping[str, Any] = own.values["fields"]
        for spec in specs.values():
            if unknown := spec.keys() - _FIELD_KEYS or {spec.get("content")} - {None, *PARSERS}:
                problem = MalformedFile.UnknownReplyPart(str(min(unknown)))
                raise malformed(config.path, problem, "response_template")
        # A field that we have no place for stays visible.
        fields = tuple(Field(_KINDS.get(name, "text"), spec) for name, spec in specs.items())
        return ResponseTemplate(fields, start=anchor(own.values, "start_anchor"))
    except (AttributeError, LookupError, TypeError, regex.error) as error:
        raise ModelError(error, path=str(config.path), key="response_template") from error
