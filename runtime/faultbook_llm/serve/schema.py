"""The request bodies. Whatever the server cannot honour is refused, never ignored."""

import base64
import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from faultbook_errors import InvalidRequest

from ..api.chat import ChatOptions
from ..request.sampling import MAX_LOGPROBS, Sampling
from ..text.messages import Message

MAX_CHOICES = 128
MAX_MESSAGES = 4096
MAX_TOOLS = 512

# Features that the server lacks, each with the values that ask nothing of it.
_INERT: dict[str, list[object]] = {
    "best_of": [1],
    "echo": [False],
    "function_call": ["none"],
    "functions": [[]],
    "modalities": [["text"]],
    "service_tier": ["auto", "default"],
    "store": [False],
    "suffix": [""],
    "tool_choice": ["auto"],
    "tools": [[]],
    # These come back in messages that a client copies from an answer.
    "annotations": [[]],
    "tool_calls": [[]],
}
# These cannot change an answer, whatever their value.
_IGNORED = {"cache_control", "cache_prompt", "keep_alive", "prompt_cache_key"}
_IGNORED |= {"prompt_cache_retention", "safety_identifier", "parsed", "parsed_arguments"}
_SAME_IN_SAMPLING = {
    *("temperature", "top_k", "top_p", "min_p", "seed", "stop", "ignore_eos"),
    *("repetition_penalty", "presence_penalty", "frequency_penalty"),
    *("stop_token_ids", "regex", "grammar"),
}
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
_TOKEN_ID = re.compile(r"-?[0-9]{1,18}")


class Strict(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_inert(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        asked = ((k, v) for k, v in given.items() if v is not None and k not in _IGNORED)
        return {key: value for key, value in asked if value not in _INERT.get(key, ())}


class _StreamOptions(Strict):
    include_usage: bool = False
    include_obfuscation: Literal[False] = False


class _Schema(Strict):
    name: str = ""
    description: str = ""
    form: dict[str, Any] = Field({}, alias="schema")
    # An answer is always held to its schema.
    strict: bool = False


class _Format(Strict):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _Schema | None = None

    def form(self) -> dict[str, Any] | None:
        if (self.type == "json_schema") != bool(self.json_schema):
            raise InvalidRequest.SchemaAndType("response_format.json_schema")
        if self.json_schema:
            return self.json_schema.form
        return {"type": "object"} if self.type == "json_object" else None


class Generation(Strict):
    """What both kinds of request share. `Sampling` checks the ranges."""

    model: str | None = None
    n: Annotated[int, Field(ge=1, le=MAX_CHOICES)] = 1
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    max_tokens: int | None = None
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0
    min_p: float = 0.0
    seed: int | None = None
    stop: Any = ()
    ignore_eos: bool = False
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: dict[str, Any] = {}
    stop_token_ids: Any = ()
    response_format: _Format = _Format(type="text")
    regex: str | None = None
    grammar: str | None = None
    parallel_tool_calls: bool = True
    return_token_ids: bool = False
    # Labels that ask for no behaviour.
    user: str | None = None
    metadata: dict[str, Any] = {}

    def _sampling(self, max_tokens: int | None, logprobs: int | None) -> Sampling:
        if not all(map(_TOKEN_ID.fullmatch, self.logit_bias)):
            raise InvalidRequest.NotTokenIds("logit_bias")
        settings = {name: getattr(self, name) for name in _SAME_IN_SAMPLING}
        settings |= {"max_tokens": max_tokens, "json_schema": self.response_format.form()}
        # Clients written for other servers say "no limit" and "no seed" with -1, "no stop" with
        # empty text, and "the likeliest token" with a top_p of zero.
        settings |= {name: None for name in ("top_k", "seed", "max_tokens") if settings[name] == -1}
        stops = self.stop if isinstance(self.stop, list | tuple) else [self.stop]
        settings |= {"stop": [stop for stop in stops if stop != ""], "top_p": self.top_p or 1}
        bias = {int(token): value for token, value in self.logit_bias.items()}
        sampling = Sampling(**settings, logprobs=logprobs, logit_bias=bias)
        return sampling if self.top_p else replace(sampling, temperature=0)


class CompletionRequest(Generation):
    prompt: Any
    logprobs: int | None = None
    echo: bool = False
    # There are no tools here, so this asks for nothing.
    tool_choice: Literal["none"] = "none"

    def sampling(self) -> Sampling:
        limit = 16 if self.max_tokens is None else self.max_tokens
        # To echo alone, one token is generated and left out.
        sampling = self._sampling(1 if self.echo and not limit else limit, self.logprobs)
        return replace(sampling, prompt_logprobs=self.echo and self.logprobs is not None)

    def prompts(self) -> list[str | list[int]]:
        prompts = [self.prompt] if _is_prompt(self.prompt) else self.prompt
        if not isinstance(prompts, list) or not all(map(_is_prompt, prompts)):
            raise InvalidRequest.NotPrompt("prompt")
        return prompts


def _is_prompt(value: object) -> bool:
    return isinstance(value, str) or (
        isinstance(value, list) and all(type(token) is int for token in value)
    )


class _Image(Strict):
    url: str
    # The checkpoint's processor decides the resolution.
    detail: Literal["auto"] = "auto"


class _Part(Strict):
    type: Literal["text", "image_url"]
    text: str | None = None
    image_url: _Image | None = None

    def for_engine(self, place: str) -> dict[str, object]:
        if self.type == "text" and self.text is not None and self.image_url is None:
            return {"type": "text", "text": self.text}
        if self.type == "image_url" and self.image_url is not None and self.text is None:
            return {"type": "image", "image": _image_bytes(self.image_url.url, place)}
        raise InvalidRequest.MixedPart(place, self.type)


def _image_bytes(url: str, place: str) -> bytes:
    """Always bytes, as the engine would take a string for a path."""
    if not (start := _DATA_URL.match(url)):
        raise InvalidRequest.NotDataUrl(f"{place}.image_url.url")
    try:
        return base64.b64decode("".join(url[start.end() :].split()), validate=True)
    except ValueError as error:
        raise InvalidRequest.NotBase64(f"{place}.image_url.url") from error


class _Called(Strict):
    name: str
    arguments: Any = ""


class _Call(Strict):
    id: str
    type: Literal["function"] = "function"
    function: _Called
    # Clients that join a stream's pieces leave this in.
    index: int | None = None

    def for_engine(self, place: str) -> dict[str, object]:
        if not isinstance(self.function.arguments, str | dict):
            raise InvalidRequest.NotJson(f"{place}.function.arguments")
        return self.model_dump(exclude={"index"})


class _Message(Strict):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Annotated[list[_Part], Field(fail_fast=True)]
    tool_calls: Annotated[list[_Call], Field(fail_fast=True)] = []
    tool_call_id: str | None = None
    name: str | None = None
    # What the model thought on a past turn. The template decides whether it is shown again.
    reasoning_content: str | None = None
    reasoning: str | None = None
    _was_text: bool = False

    @model_validator(mode="wrap")
    @classmethod
    def _text_as_a_part(cls, given: Any, validate: Callable[[Any], Self]) -> Self:
        if isinstance(given, dict) and given.get("content") is None:
            others = map(given.get, ("tool_calls", "reasoning_content", "reasoning"))
            given = given | {"content": ""} if any(others) else given
        if not (isinstance(given, dict) and isinstance(given.get("content"), str)):
            return validate(given)
        message = validate(given | {"content": [{"type": "text", "text": given["content"]}]})
        message._was_text = True
        return message

    @property
    def characters(self) -> int:
        texts = self.name, self.reasoning_content, self.reasoning, *(p.text for p in self.content)
        called = sum(len(f"{c.id}{c.function.name}{c.function.arguments}") for c in self.tool_calls)
        return called + sum(len(text) for text in (*texts, self.tool_call_id) if text)

    def for_engine(self, place: str) -> Message:
        parts = [part.for_engine(f"{place}.content.{i}") for i, part in enumerate(self.content)]
        if self.role == "tool" and self.tool_call_id is None:
            raise InvalidRequest.Required(f"{place}.tool_call_id")
        calls = [c.for_engine(f"{place}.tool_calls.{i}") for i, c in enumerate(self.tool_calls)]
        return {
            "role": "system" if self.role == "developer" else self.role,
            "content": parts[0]["text"] if self._was_text else parts,
            "name": self.name or None,
            "tool_calls": calls or None,
            "tool_call_id": self.tool_call_id,
            "reasoning_content": self.reasoning_content or self.reasoning,
        }


class _Function(Strict):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class _Tool(Strict):
    type: Literal["function"]
    function: _Function


class Conversation(Strict):
    """All that decides a chat's prompt."""

    messages: Annotated[
        list[_Message], Field(min_length=1, max_length=MAX_MESSAGES, fail_fast=True)
    ]
    tools: Annotated[list[_Tool], Field(max_length=MAX_TOOLS, fail_fast=True)] = []
    tool_choice: Literal["auto", "none", "required"] | _Tool = "auto"
    parallel_tool_calls: bool = True
    chat_template_kwargs: dict[str, Any] = {}
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = None
    continue_final_message: bool = False
    add_generation_prompt: bool | None = None

    @property
    def characters(self) -> int:
        others = repr(self.tools) + repr(self.chat_template_kwargs)
        return len(others) + sum(message.characters for message in self.messages)

    def conversation(self) -> list[Message]:
        return [message.for_engine(f"messages.{i}") for i, message in enumerate(self.messages)]

    def options(self) -> ChatOptions:
        if self.add_generation_prompt == self.continue_final_message:
            raise InvalidRequest.NotOpposite("add_generation_prompt", "continue_final_message")
        choice, variables = self.tool_choice, self.chat_template_kwargs
        if effort := self.reasoning_effort:
            # Templates take one or the other.
            variables = {
                "reasoning_effort": effort,
                "enable_thinking": effort != "none",
            } | variables
        return {
            "tools": [tool.model_dump(exclude_unset=True) for tool in self.tools],
            "tool_choice": choice if isinstance(choice, str) else choice.function.name,
            "parallel_tool_calls": self.parallel_tool_calls,
            "chat_template_kwargs": variables,
            "continue_final_message": self.continue_final_message,
        }


class ChatRequest(Generation, Conversation):
    max_completion_tokens: int | None = None
    logprobs: bool = False
    top_logprobs: Annotated[int, Field(ge=0, le=MAX_LOGPROBS)] = 0

    def sampling(self) -> Sampling:
        limits = {self.max_tokens, self.max_completion_tokens} - {None}
        if len(limits) > 1:
            raise InvalidRequest.Disagrees("max_tokens", "max_completion_tokens")
        if self.top_logprobs and not self.logprobs:
            raise InvalidRequest.NeedsFlag("top_logprobs", "logprobs")
        limit = limits.pop() if limits else None
        return self._sampling(limit, self.top_logprobs if self.logprobs else None)


class TokenizeRequest(Strict):
    model: str | None = None
    prompt: str
    add_special_tokens: bool = True


class TokenizeChatRequest(Conversation):
    model: str | None = None


class DetokenizeRequest(Strict):
    model: str | None = None
    tokens: Annotated[list[int], Field(fail_fast=True)]


_Request = TypeVar("_Request", bound=Strict)


def parse(body: bytearray) -> dict[str, Any]:
    try:
        # The parser holds the GIL throughout, except in a hook that is written in Python.
        given = json.loads(body, parse_int=lambda digits: int(digits))
    except (ValueError, RecursionError) as error:
        raise InvalidRequest.BodyNotJson("body", str(error)) from error
    if not isinstance(given, dict):
        raise InvalidRequest.BodyNotAnObject("body")
    return given


def validated(kind: type[_Request], given: dict[str, Any]) -> _Request:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
        param = ".".join(map(str, first["loc"]))[:100] or "body"
        if case := {
            "extra_forbidden": InvalidRequest.Unsupported,
            "missing": InvalidRequest.Required,
            "model_type": InvalidRequest.NotAnObject,
            "list_type": InvalidRequest.NotContent if "content" in first["loc"] else None,
        }.get(first["type"]):
            raise case(param) from error
        raise InvalidRequest(param, first["msg"][0].lower() + first["msg"][1:]) from error
