"""What the protocols' request bodies are built from. What cannot be honoured is refused."""

import base64
import json
import re
from abc import abstractmethod
from collections.abc import Iterable
from typing import Annotated, ClassVar, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    model_validator,
)

from faultbook_errors import FaultbookError, InvalidRequest

from .served import Context, Purpose
from .tasks import Json, Task

MAX_MESSAGES = 4096
MAX_TOOLS = 512

# Features that the server lacks, each with the values that ask nothing of it.
_INERT: dict[str, list[object]] = {
    "annotations": [[]],
    "background": [False],
    "best_of": [1],
    "echo": [False],
    "function_call": ["none"],
    "functions": [[]],
    "mcp_servers": [[]],
    "min_tokens": [0],
    "modalities": [["text"]],
    "suffix": [""],
    "tool_choice": ["auto", "none"],
    "tools": [[]],
    "top_logprobs": [0],
}
_IGNORED = {
    # Labels, and hints about cost, speed and style.
    *("cache_control", "cache_prompt", "client_metadata", "context_management", "detail"),
    *("include_obfuscation", "inference_geo", "keep_alive", "metadata", "prediction"),
    *("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "service_tier"),
    *("speed", "store", "stream_options", "user", "verbosity"),
    # What clients add to a message that they copy from an answer.
    *("parsed", "parsed_arguments", "provider_specific_fields", "reasoning_details"),
    *("refusal", "thinking_blocks"),
}
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
# Pydantic puts a union's tag in an error's location. This tells it from the request's own names.
_TAG = "\0"

_T = TypeVar("_T")
Errors = tuple[type[FaultbookError], ...]
Items = Annotated[list[_T], Field(fail_fast=True)]
TextOr = Annotated[
    Annotated[str, Tag(f"{_TAG}text")] | Annotated[_T, Tag(f"{_TAG}other")],
    Discriminator(lambda given: f"{_TAG}text" if isinstance(given, str) else f"{_TAG}other"),
]


def tag(kind: str) -> Tag:
    return Tag(_TAG + kind)


def by_type(default: str) -> Discriminator:
    """Chooses among the members of a union, each with a `tag`, by the object's `type`."""

    def chosen(given: object) -> str | None:
        return f"{_TAG}{given.get('type') or default}" if isinstance(given, dict) else None

    return Discriminator(chosen)


def _open_schema(schema: Json) -> None:
    """More members are taken than are declared."""
    schema.pop("additionalProperties", None)


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", json_schema_extra=_open_schema)

    @model_validator(mode="before")
    @classmethod
    def _without_inert(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        own = cls.model_fields
        return {
            key: value
            for key, value in given.items()
            if value is not None
            and (key in own or not (key in _IGNORED or value in _INERT.get(key, ())))
        }


class Loose(Strict):
    """For what clients copy from answers, ours or another server's, with members of every kind."""

    model_config = ConfigDict(extra="ignore")


class Body(Strict):
    """A route: its request, and how that is answered."""

    path: ClassVar[str]
    # A request that names no model goes to the first that has this purpose.
    purpose: ClassVar[Purpose] = "generate"
    # For the OpenAPI document: a sketch of the answer (see `openapi.schema_of`), and the errors.
    answer: ClassVar[Json]
    errors: ClassVar[Errors]

    model: str | None = None

    @abstractmethod
    def read(self, context: Context) -> Task | Json:
        """The work for the model, or else the whole answer."""


_Body = TypeVar("_Body", bound=Strict)


def parse(body: bytearray, limit: int) -> Json:
    # Millions of lists or keys would take seconds to parse, and twenty times their size.
    if (count := sum(map(body.count, b"[{:"))) > limit:
        raise InvalidRequest.TooIntricate("body", count, limit)
    try:
        # The parser holds the GIL throughout, except in a hook that is written in Python.
        given = json.loads(body, parse_int=lambda digits: int(digits))
    except (ValueError, RecursionError) as error:
        raise InvalidRequest.BodyNotJson("body", str(error)) from error
    if not isinstance(given, dict):
        raise InvalidRequest.BodyNotAnObject("body")
    return given


def validated(kind: type[_Body], given: Json) -> _Body:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        # Pydantic wraps what a validator of ours has raised.
        if isinstance(ours := first.get("ctx", {}).get("error"), InvalidRequest):
            raise ours from None
        place, fault = list(map(str, first["loc"])), first["type"]
        param = ".".join(name for name in place if not name.startswith(_TAG))[:100] or "body"
        if fault == "union_tag_invalid":
            raise InvalidRequest.Unsupported(f"{param}.type") from error
        if fault == "too_long":
            raise InvalidRequest.TooManyItems(param, first["ctx"]["max_length"]) from error
        if case := {
            "extra_forbidden": InvalidRequest.Unsupported,
            "missing": InvalidRequest.Required,
            "model_type": InvalidRequest.NotAnObject,
            "union_tag_not_found": InvalidRequest.NotAnObject,
            "list_type": InvalidRequest.NotContent if "content" in place else None,
        }.get(fault):
            raise case(param) from error
        raise InvalidRequest(param, first["msg"][0].lower() + first["msg"][1:]) from error


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def picture_part(data: str, param: str) -> Json:
    """Always of bytes, as the text layer would take a string for a path."""
    try:
        return {"type": "image", "image": base64.b64decode("".join(data.split()), validate=True)}
    except ValueError as error:
        raise InvalidRequest.NotBase64(param) from error


def picture_at(url: str, param: str) -> Json:
    if not (start := _DATA_URL.match(url)):
        raise InvalidRequest.NotDataUrl(param)
    return picture_part(url[start.end() :], param)


def content_of(parts: Iterable[Json]) -> str | list[Json]:
    """Plain text, if that is all that there is."""
    match listed := list(parts):
        case []:
            return ""
        case [{"type": "text", "text": str(text)}]:
            return text
    return listed


def call_of(identity: str, name: str, arguments: object) -> Json:
    return {"id": identity, "type": "function", "function": {"name": name, "arguments": arguments}}


def tool_of(name: str, description: str | None, schema: Json | None, strict: bool | None) -> Json:
    function = {"name": name, "description": description, "parameters": schema, "strict": strict}
    return {"type": "function", "function": {k: v for k, v in function.items() if v is not None}}


def effort_variables(effort: str | None) -> Json:
    """Chat templates take one or the other."""
    return {"reasoning_effort": effort, "enable_thinking": effort != "none"} if effort else {}
