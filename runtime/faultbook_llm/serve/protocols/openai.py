"""What OpenAI's protocols share: errors, and the parameters and choices of chat and completions."""

import json
import re
import secrets
import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import Field

from faultbook_errors import InvalidRequest

from ...api.transcript import Completion, Delta
from ...engine.sequence import FinishReason
from ...text.replies.fields import ToolCall
from ...text.tokenizer import Tokenizer
from ..bodies import Body, Items, Strict
from ..generation import MAX_CHOICES, Writer
from ..served import Served
from ..tasks import CHUNK, Events, Json, Usage, encoded, event, unclosed

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh"]
USAGE = {
    "prompt_tokens": int,
    "completion_tokens": int,
    "total_tokens": int,
    "prompt_tokens_details": {"cached_tokens": int},
}
# JSON has no infinity. This is OpenAI's stand-in.
IMPOSSIBLE = -9999.0

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_SAME_IN_SAMPLING = {
    *("temperature", "top_k", "top_p", "min_p", "seed", "stop", "ignore_eos"),
    *("presence_penalty", "frequency_penalty", "stop_token_ids", "regex", "grammar"),
}
_TOKEN_ID = re.compile(r"-?[0-9]{1,18}")
_SPECIAL_IN_REGEX = re.compile(r"[\\.+*?()|\[\]{}^$#&~-]")


def error_body(failure: Json) -> Json:
    usual = "invalid_request_error" if failure["status"] < 500 else "server_error"
    return {"error": failure | {"type": _TYPES.get(failure["status"], usual)}}


def arguments_of(call: ToolCall) -> str:
    return json.dumps(call.arguments, ensure_ascii=False)


class Owned(Body):
    user: str | None = None
    safety_identifier: str | None = None
    cache_salt: str | None = None

    @property
    def owner(self) -> tuple[str | None, ...]:
        return self.cache_salt, self.user, self.safety_identifier


class Schema(Strict):
    name: str = ""
    description: str = ""
    form: Json = Field({}, alias="schema")
    # An answer is always held to its schema.
    strict: bool = False


class _Format(Strict):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: Schema | None = None

    def form(self) -> Json | None:
        if (self.type == "json_schema") != bool(self.json_schema):
            raise InvalidRequest.SchemaAndType("response_format.json_schema")
        if self.json_schema:
            return self.json_schema.form
        return {"type": "object"} if self.type == "json_object" else None


class _StructuredOutputs(Strict):
    """vLLM's spelling of the constraints."""

    form: Json | None = Field(None, alias="json")
    json_object: bool = False
    regex: str | None = None
    choice: Annotated[Items[str], Field(min_length=1)] | None = None
    grammar: str | None = None

    def constraints(self) -> list[tuple[str, Any]]:
        options = [_SPECIAL_IN_REGEX.sub(r"\\\g<0>", text) for text in self.choice or ()]
        return [
            ("json_schema", self.form),
            ("json_schema", {"type": "object"} if self.json_object else None),
            ("regex", self.regex),
            ("regex", "|".join(options) if options else None),
            ("grammar", self.grammar),
        ]


class _StreamOptions(Strict):
    include_usage: bool = False


class Parameters(Owned):
    """`Sampling` checks the ranges."""

    n: Annotated[int, Field(ge=1, le=MAX_CHOICES)] = 1
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    max_tokens: int | None = None
    n_predict: int | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    seed: int | None = None
    stop: Any = None
    ignore_eos: bool = False
    repetition_penalty: float | None = None
    repeat_penalty: float | None = None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: Json = Field(default={})
    stop_token_ids: Any = None
    response_format: _Format = _Format(type="text")
    regex: str | None = None
    grammar: str | None = None
    structured_outputs: _StructuredOutputs | None = None
    parallel_tool_calls: bool = True
    return_token_ids: bool = False

    def sampling(self) -> Json:
        """All but the length and the log-probabilities."""
        if not all(map(_TOKEN_ID.fullmatch, self.logit_bias)):
            raise InvalidRequest.NotTokenIds("logit_bias")
        settings = {name: getattr(self, name) for name in _SAME_IN_SAMPLING} | {
            "repetition_penalty": self.agreed("repetition_penalty", "repeat_penalty"),
            "logit_bias": {int(token): value for token, value in self.logit_bias.items()},
            "json_schema": self.response_format.form(),
        }
        for name, form in self.structured_outputs.constraints() if self.structured_outputs else ():
            if form is not None:
                if settings[name] not in (None, form):
                    raise InvalidRequest.Disagrees("structured_outputs", name)
                settings[name] = form
        return settings

    def agreed(self, *names: str) -> Any:
        """The value of a parameter that has several spellings."""
        given = {getattr(self, name): name for name in names if getattr(self, name) is not None}
        if len(given) > 1:
            raise InvalidRequest.Disagrees(*list(given.values())[:2])
        return next(iter(given), None)


class Choices(Writer):
    events = Events(lambda failure: event(error_body(failure)))
    prefix: str
    whole_kind: str
    chunk_kind: str
    # The members of a choice's `logprobs` that are not lists.
    beside_logprobs = b""

    def __init__(self, request: Parameters, served: Served, scored: bool) -> None:
        self.streamed, self._scored = request.stream, scored
        self._streams_usage = request.stream_options.include_usage
        identity = f"{self.prefix}-{secrets.token_hex(12)}"
        self._head = {"id": identity, "created": int(time.time()), "model": served.name}
        self._tokenizer = served.frontend.processor.tokenizer
        # Without a tokenizer, ids are all that there is to give.
        self._token_ids = request.return_token_ids or self._tokenizer is None
        # Of a whole answer: for each choice, the JSON of each list's items so far. As objects they
        # would take several times the memory, and one long call to serialize.
        self._lists: dict[int, dict[str, bytearray]] = defaultdict(lambda: defaultdict(bytearray))

    def add(self, choice: int, deltas: list[Delta]) -> Iterator[bytes]:
        if self.streamed:
            for delta in deltas:
                piece = self._piece(choice, delta)
                fields = self._choice(choice, piece, [delta.token_id], delta.finish_reason)
                logprobs = delta.logprobs and self._logprobs([delta])
                yield self._chunk([fields | {"logprobs": logprobs}])
        elif self._scored:
            for key, values in self._logprobs(deltas).items():
                if values:
                    kept, items = self._lists[choice][key], encoded(values)[1:-1]
                    kept += b", " + items if kept else items
                    self.held_bytes += len(items)

    def closing(self, completions: list[Completion], usage: Usage) -> Iterator[bytes]:
        generated = sum(len(completion.token_ids) for completion in completions)
        used = {
            "prompt_tokens": usage.prompt,
            "completion_tokens": generated,
            "total_tokens": usage.prompt + generated,
            "prompt_tokens_details": {"cached_tokens": usage.cached},
        }
        if not self.streamed:
            yield from self._whole(completions, used)
        elif self._streams_usage:
            yield self._chunk([], used)

    def _whole(self, completions: list[Completion], used: Json) -> Iterator[bytes]:
        yield unclosed(self._head | {"object": self.whole_kind, "usage": used}) + b', "choices": ['
        for index, whole in enumerate(completions):
            fields = self._choice(index, self._all(whole), whole.token_ids, whole.finish_reason)
            yield (b", " if index else b"") + unclosed(fields)
            lists = self._lists.pop(index, {})
            yield b', "logprobs": {' + self.beside_logprobs if lists else b', "logprobs": null}'
            for number, (key, items) in enumerate(lists.items(), 1):
                yield f'"{key}": ['.encode()
                yield from (bytes(items[at : at + CHUNK]) for at in range(0, len(items), CHUNK))
                yield b"]}}" if number == len(lists) else b"], "
        yield b"]}"

    def _chunk(self, choices: list[Json], used: Json | None = None) -> bytes:
        chunk = {**self._head, "object": self.chunk_kind, "choices": choices}
        return event(chunk | {"usage": used} if self._streams_usage else chunk)

    def _choice(self, index: int, text: Json, ids: list[int], reason: FinishReason | None) -> Json:
        choice = {"index": index, **text, "finish_reason": reason}
        return choice | {"token_ids": ids} if self._token_ids else choice

    @abstractmethod
    def _piece(self, choice: int, delta: Delta) -> Json: ...

    @abstractmethod
    def _all(self, whole: Completion) -> Json: ...

    @abstractmethod
    def _logprobs(self, deltas: list[Delta]) -> Json:
        """Lists that have an item for each token."""


@lru_cache(maxsize=1 << 14)
def spelling(tokenizer: Tokenizer | None, token: int) -> tuple[str, tuple[int, ...] | None]:
    """A token's name in log-probabilities, and its bytes."""
    data = (tokenizer.token_bytes(token) if tokenizer else None) or b""
    text = data.decode(errors="replace")
    # Parts of characters would all look alike.
    return text if text and text.encode() == data else f"token_id:{token}", tuple(data) or None
