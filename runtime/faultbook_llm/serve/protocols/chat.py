"""OpenAI's chat completions."""

import itertools
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from faultbook_errors import InvalidRequest

from ...api.chat import ChatOptions
from ...api.transcript import Completion, Delta
from ...request.sampling import MAX_LOGPROBS
from ...text.messages import Message
from .. import failures
from ..bodies import (
    MAX_MESSAGES,
    MAX_TOOLS,
    Items,
    Strict,
    TextOr,
    call_of,
    effort_variables,
    picture_at,
    text_part,
    tool_of,
)
from ..generation import Generation, Wanted
from ..served import Chat, Context
from ..tasks import Json, Task
from .openai import IMPOSSIBLE, USAGE, Choices, Effort, Parameters, arguments_of, spelling

_TOKEN = {"token": str, "logprob": float, "bytes": ([int], None)}
_CHOICE = {
    "index": int,
    "message": {
        "role": "assistant",
        "content": (str, None),
        "refusal": None,
        "reasoning_content?": str,
        "tool_calls?": [
            {"id": str, "type": "function", "function": {"name": str, "arguments": str}}
        ],
    },
    "finish_reason": ("stop", "length", "tool_calls"),
    "logprobs": ({"content": [_TOKEN | {"top_logprobs": [_TOKEN]}], "refusal": None}, None),
    "token_ids?": [int],
}


class _Image(Strict):
    url: str


class _Part(Strict):
    type: Literal["text", "image_url"]
    text: str | None = None
    image_url: _Image | None = None

    def part(self, place: str) -> Json:
        if self.type == "text" and self.text is not None and self.image_url is None:
            return text_part(self.text)
        if self.type == "image_url" and self.image_url is not None and self.text is None:
            return picture_at(self.image_url.url, f"{place}.image_url.url")
        raise InvalidRequest.MixedPart(place, self.type)


class _Called(Strict):
    name: str
    arguments: Any = ""


class _Call(Strict):
    id: str
    type: Literal["function"] = "function"
    function: _Called
    # Clients that join a stream's pieces leave this in.
    index: int | None = None

    def call(self, place: str) -> Json:
        if not isinstance(self.function.arguments, str | dict):
            raise InvalidRequest.NotJson(f"{place}.function.arguments")
        return call_of(self.id, self.function.name, self.function.arguments)


class _Message(Strict):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: TextOr[Items[_Part]] | None = None
    tool_calls: Items[_Call] = Field(default=[])
    tool_call_id: str | None = None
    name: str | None = None
    # What the model thought on a past turn. The template decides whether it is shown again.
    reasoning_content: str | None = None
    reasoning: str | None = None

    def message(self, place: str) -> Message:
        # A tool may return nothing, and a model may say nothing.
        if self.content is None and self.role not in ("assistant", "tool"):
            raise InvalidRequest.Required(f"{place}.content")
        if self.role == "tool" and self.tool_call_id is None:
            raise InvalidRequest.Required(f"{place}.tool_call_id")
        content: Any = self.content or ""
        if isinstance(content, list):
            content = [part.part(f"{place}.content.{i}") for i, part in enumerate(content)]
        calls = [call.call(f"{place}.tool_calls.{i}") for i, call in enumerate(self.tool_calls)]
        return {
            "role": "system" if self.role == "developer" else self.role,
            "content": content,
            "name": self.name or None,
            "tool_calls": calls or None,
            "tool_call_id": self.tool_call_id,
            "reasoning_content": self.reasoning_content or self.reasoning,
        }


class _Function(Strict):
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None


class _Tool(Strict):
    type: Literal["function"]
    function: _Function


Messages = Annotated[Items[_Message], Field(min_length=1, max_length=MAX_MESSAGES)]


class Conversation(Strict):
    """All that decides a chat's prompt, besides its messages."""

    tools: Annotated[Items[_Tool], Field(max_length=MAX_TOOLS)] = Field(default=[])
    tool_choice: TextOr[_Tool] = "auto"
    parallel_tool_calls: bool = True
    chat_template_kwargs: Json = Field(default={})
    reasoning_effort: Effort | None = None
    max_reasoning_tokens: Annotated[int, Field(ge=1)] | None = None
    continue_final_message: bool = False
    add_generation_prompt: bool | None = None

    def chat(self, messages: list[_Message]) -> Chat:
        if self.add_generation_prompt == self.continue_final_message:
            raise InvalidRequest.NotOpposite("add_generation_prompt", "continue_final_message")
        choice, functions = self.tool_choice, [tool.function for tool in self.tools]
        variables = effort_variables(self.reasoning_effort) | self.chat_template_kwargs
        options: ChatOptions = {
            "tools": [tool_of(f.name, f.description, f.parameters, f.strict) for f in functions],
            "tool_choice": choice if isinstance(choice, str) else choice.function.name,
            "parallel_tool_calls": self.parallel_tool_calls,
            "chat_template_kwargs": variables,
            "continue_final_message": self.continue_final_message,
            "max_reasoning_tokens": self.max_reasoning_tokens,
        }
        return Chat([each.message(f"messages.{i}") for i, each in enumerate(messages)], options)


class ChatRequest(Parameters, Conversation):
    path = "/v1/chat/completions"
    errors = failures.CHAT + failures.GENERATION
    answer: ClassVar[Json] = {
        "id": str,
        "object": "chat.completion",
        "created": int,
        "model": str,
        "choices": [_CHOICE],
        "usage": USAGE,
    }

    messages: Messages
    max_completion_tokens: int | None = None
    logprobs: bool = False
    top_logprobs: Annotated[int, Field(ge=0, le=MAX_LOGPROBS)] = 0

    def read(self, context: Context) -> Task:
        if self.top_logprobs and not self.logprobs:
            raise InvalidRequest.NeedsFlag("top_logprobs", "logprobs")
        sampling = self.sampling() | {
            "max_tokens": self.agreed("max_tokens", "max_completion_tokens", "n_predict"),
            "logprobs": self.top_logprobs if self.logprobs else None,
        }
        wanted = Wanted(self.chat(self.messages), sampling, self.owner, self.n)
        return Generation(context, wanted, _Writer(self, context.served, self.logprobs))


class _Writer(Choices):
    prefix, whole_kind, chunk_kind = "chatcmpl", "chat.completion", "chat.completion.chunk"
    beside_logprobs = b'"refusal": null, '

    def opening(self, prompts: list[list[int]]) -> Iterator[bytes]:
        self._calls_sent = [itertools.count() for _ in prompts]
        choice = {"delta": {"role": "assistant", "content": ""}, "finish_reason": None}
        if self.streamed:
            yield from (self._chunk([{"index": index, **choice}]) for index in range(len(prompts)))

    def _piece(self, choice: int, delta: Delta) -> Json:
        fields = _message(delta)
        for call in fields.get("tool_calls", ()):
            call["index"] = next(self._calls_sent[choice])
        return {"delta": fields}

    def _all(self, whole: Completion) -> Json:
        content = None if whole.tool_calls and not whole.text else whole.text
        message = {"role": "assistant", **_message(whole), "content": content, "refusal": None}
        return {"message": message}

    def _logprobs(self, deltas: list[Delta]) -> Json:
        content = [
            self._entry(delta.token_id, found.chosen)
            | {"top_logprobs": [self._entry(*pair) for pair in found.top.items()]}
            for delta in deltas
            if (found := delta.logprobs)
        ]
        return {"content": content, "refusal": None}

    def _entry(self, token: int, logprob: float) -> Json:
        text, spelt = spelling(self._tokenizer, token)
        # JSON has neither infinity nor the NaN of a token that was written for the model.
        logprob = logprob if logprob > IMPOSSIBLE else IMPOSSIBLE
        return {"token": text, "logprob": logprob, "bytes": spelt}


def _message(parts: Delta | Completion) -> Json:
    calls = [call_of(call.id, call.name, arguments_of(call)) for call in parts.tool_calls]
    others = {"reasoning_content": parts.reasoning, "tool_calls": calls}
    return {"content": parts.text} | {key: value for key, value in others.items() if value}
