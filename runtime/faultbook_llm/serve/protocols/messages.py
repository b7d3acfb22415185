"""Anthropic's Messages API."""

import secrets
from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from faultbook_errors import InvalidRequest

from ...api.chat import ChatOptions
from ...api.transcript import Completion, Delta
from ...request.sampling import MAX_STOPS
from ...text.messages import Message
from .. import failures
from ..bodies import (
    MAX_MESSAGES,
    MAX_TOOLS,
    Body,
    Items,
    Loose,
    Strict,
    TextOr,
    by_type,
    call_of,
    content_of,
    picture_part,
    tag,
    text_part,
    tool_of,
)
from ..generation import Generation, Wanted, Writer
from ..served import Chat, Context
from ..tasks import Events, Json, Task, Usage, encoded, event

_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    503: "overloaded_error",
}
# Anthropic runs these tools itself. The model is not offered them.
_HOSTED = ("web_search", "web_fetch", "code_execution", "tool_search")
_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
# Clients drop thinking that has no signature. Ours proves nothing, and is not checked.
_SIGNATURE = "unsigned"


def error_body(failure: Json) -> Json:
    usual = "invalid_request_error" if failure["status"] < 500 else "api_error"
    return {"type": "error", "error": failure | {"type": _TYPES.get(failure["status"], usual)}}


class _Text(Loose):
    type: Literal["text"] = "text"
    text: str

    def part(self, place: str) -> Json:
        return text_part(self.text)


class _Source(Loose):
    type: str
    data: str = ""


class _Image(Loose):
    type: Literal["image"]
    source: _Source

    def part(self, place: str) -> Json:
        if self.source.type != "base64":
            raise InvalidRequest.Unsupported(f"{place}.source.type")
        return picture_part(self.source.data, f"{place}.source.data")


_Shown = Annotated[_Text, tag("text")] | Annotated[_Image, tag("image")]


class _Thought(Loose):
    type: Literal["thinking"]
    thinking: str


class _Redacted(Loose):
    type: Literal["redacted_thinking"]


class _ToolUse(Loose):
    type: Literal["tool_use"]
    id: str
    name: str
    input: Json


class _ToolResult(Loose):
    type: Literal["tool_result"]
    tool_use_id: str
    content: TextOr[Items[Annotated[_Shown, by_type("text")]]] = ""
    is_error: bool = False

    def message(self, place: str) -> Message:
        blocks = [_Text(text=self.content)] if isinstance(self.content, str) else self.content
        parts = [block.part(f"{place}.content.{i}") for i, block in enumerate(blocks)]
        # Chat templates have no other way to tell the model.
        parts = [text_part("Error:")] * self.is_error + parts
        return {"role": "tool", "tool_call_id": self.tool_use_id, "content": content_of(parts)}


_Block = Annotated[
    _Shown
    | Annotated[_Thought, tag("thinking")]
    | Annotated[_Redacted, tag("redacted_thinking")]
    | Annotated[_ToolUse, tag("tool_use")]
    | Annotated[_ToolResult, tag("tool_result")],
    by_type("text"),
]


class _Turn(Loose):
    role: Literal["user", "assistant", "system"]
    content: TextOr[Items[_Block]]

    def messages(self, place: str) -> list[Message]:
        """Each result is a message of its own, before what the user says."""
        blocks = [_Text(text=self.content)] if isinstance(self.content, str) else self.content
        results, parts, calls, thoughts = [], [], [], []
        for number, block in enumerate(blocks):
            where = f"{place}.content.{number}"
            match block, self.role:
                case ((_Text() | _Image()) as shown, _):
                    parts.append(shown.part(where))
                case (_ToolResult() as result, "user"):
                    results.append(result.message(where))
                case (_ToolUse() as use, "assistant"):
                    calls.append(call_of(use.id, use.name, use.input))
                case (_Thought() as thought, "assistant"):
                    thoughts.append(thought.thinking)
                case (_Redacted(), "assistant"):
                    pass
                case _:
                    raise InvalidRequest.Disagrees(f"{where}.type", f"{place}.role")
        own = {
            "role": self.role,
            "content": content_of(parts),
            "tool_calls": calls or None,
            "reasoning_content": "\n\n".join(thoughts) or None,
        }
        return results if results and not parts else [*results, own]


class _Tool(Loose):
    type: str = "custom"
    name: str
    description: str | None = None
    input_schema: Json | None = None
    strict: bool | None = None


class _ToolChoice(Strict):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool = False

    @property
    def chosen(self) -> str:
        if self.type != "tool":
            return "required" if self.type == "any" else self.type
        if self.name is None:
            raise InvalidRequest.Required("tool_choice.name")
        return self.name


class _Thinking(Loose):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"]
    budget_tokens: Annotated[int, Field(ge=1)] | None = None


class _Format(Strict):
    type: Literal["json_schema"]
    form: Json = Field(alias="schema")


class _Output(Strict):
    effort: str | None = None
    format: _Format | None = None


class _Metadata(Loose):
    user_id: str | None = None


class _Conversation(Body):
    messages: Annotated[Items[_Turn], Field(min_length=1, max_length=MAX_MESSAGES)]
    system: TextOr[Items[_Text]] = ""
    tools: Annotated[Items[_Tool], Field(max_length=MAX_TOOLS)] = Field(default=[])
    tool_choice: _ToolChoice = _ToolChoice(type="auto")
    thinking: _Thinking = _Thinking(type="disabled")
    output_config: _Output = _Output()
    # The older place of `output_config.format`.
    output_format: _Format | None = None

    def chat(self) -> Chat:
        given = self.system
        system = given if isinstance(given, str) else "\n\n".join(block.text for block in given)
        messages: list[Message] = [{"role": "system", "content": system}] if system else []
        for number, turn in enumerate(self.messages):
            messages += turn.messages(f"messages.{number}")
        variables: Json = {"enable_thinking": self.thinking.type != "disabled"}
        if self.output_config.effort:
            variables["reasoning_effort"] = self.output_config.effort
        last = messages[-1]
        options: ChatOptions = {
            "tools": list(self._tools()),
            "tool_choice": self.tool_choice.chosen,
            "parallel_tool_calls": not self.tool_choice.disable_parallel_tool_use,
            "chat_template_kwargs": variables,
            "max_reasoning_tokens": self.thinking.budget_tokens,
            # A last turn of the assistant's is the start of the answer.
            "continue_final_message": last["role"] == "assistant" and not last["tool_calls"],
        }
        return Chat(messages, options)

    def _tools(self) -> Iterator[Json]:
        for number, tool in enumerate(self.tools):
            if tool.type == "custom":
                yield tool_of(tool.name, tool.description, tool.input_schema, tool.strict)
            elif not tool.type.startswith(_HOSTED):
                raise InvalidRequest.Unsupported(f"tools.{number}.type")


class CountRequest(_Conversation):
    path = "/v1/messages/count_tokens"
    errors = failures.CHAT
    answer: ClassVar[Json] = {"input_tokens": int}

    def read(self, context: Context) -> Json:
        return {"input_tokens": len(context.served.encode_chat(self.chat()))}


class MessagesRequest(_Conversation):
    path = "/v1/messages"
    errors = failures.CHAT + failures.GENERATION
    answer: ClassVar[Json] = {
        "id": str,
        "type": "message",
        "role": "assistant",
        "model": str,
        "content": [
            (
                {"type": "text", "text": str},
                {"type": "thinking", "thinking": str, "signature": str},
                {"type": "tool_use", "id": str, "name": str, "input": dict},
            )
        ],
        "stop_reason": (*_REASONS.values(), "stop_sequence"),
        "stop_sequence": (str, None),
        "usage": {"input_tokens": int, "cache_read_input_tokens": int, "output_tokens": int},
    }

    max_tokens: Annotated[int, Field(ge=1)] | None = None
    stream: bool = False
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    stop_sequences: Annotated[Items[str], Field(max_length=MAX_STOPS)] = Field(default=[])
    metadata: _Metadata = _Metadata()
    cache_salt: str | None = None

    def read(self, context: Context) -> Task:
        held_to = self.output_config.format or self.output_format
        sampling = self.model_dump(include={"max_tokens", "temperature", "top_k", "top_p"})
        sampling |= {"stop": self.stop_sequences, "json_schema": held_to and held_to.form}
        wanted = Wanted(self.chat(), sampling, (self.cache_salt, self.metadata.user_id, None))
        return Generation(context, wanted, _Writer(context.served.name, self.stream))


class _Writer(Writer):
    events = Events(lambda failure: event(error_body(failure)), event({"type": "ping"}), end=b"")

    def __init__(self, model: str, streamed: bool) -> None:
        self.streamed = streamed
        identity = f"msg_{secrets.token_hex(12)}"
        self._head = {"id": identity, "type": "message", "role": "assistant", "model": model}
        self._blocks: list[Json] = []
        # The text of the last block, while that is still growing.
        self._pieces: list[str] = []

    def opening(self, prompts: list[list[int]]) -> Iterator[bytes]:
        # How much of the prompt was cached is known only later, and `message_delta` says it.
        used = _usage(Usage(prompt=len(prompts[0])))
        empty: Json = {"content": [], "stop_reason": None, "stop_sequence": None, "usage": used}
        return self._event("message_start", message=self._head | empty)

    def add(self, choice: int, deltas: list[Delta]) -> Iterator[bytes]:
        for delta in deltas:
            yield from self._grow("thinking", delta.reasoning)
            yield from self._grow("text", delta.text)
            for call in delta.tool_calls:
                yield from self._begin(type="tool_use", id=call.id, name=call.name, input={})
                self._blocks[-1]["input"] = call.arguments
                arguments = encoded(call.arguments).decode()
                yield from self._delta(type="input_json_delta", partial_json=arguments)
                yield from self._of_block("stop")

    def closing(self, completions: list[Completion], usage: Usage) -> Iterator[bytes]:
        (whole,) = completions
        yield from self._end()
        stop = whole.stop_string if whole.finish_reason == "stop" else None
        reason = "stop_sequence" if stop else _REASONS[whole.finish_reason]
        ending = {"stop_reason": reason, "stop_sequence": stop}
        yield from self._event("message_delta", delta=ending, usage=_usage(usage))
        yield from self._event("message_stop")
        if not self.streamed:
            yield encoded(self._head | {"content": self._blocks, **ending, "usage": _usage(usage)})

    def _event(self, kind: str, **fields: object) -> Iterator[bytes]:
        if self.streamed:
            yield event({"type": kind, **fields})

    def _of_block(self, kind: str, **fields: object) -> Iterator[bytes]:
        return self._event(f"content_block_{kind}", index=len(self._blocks) - 1, **fields)

    def _delta(self, **delta: object) -> Iterator[bytes]:
        return self._of_block("delta", delta=delta)

    def _begin(self, **block: object) -> Iterator[bytes]:
        yield from self._end()
        self._blocks.append(block)
        yield from self._of_block("start", content_block=block)

    def _grow(self, kind: str, text: str) -> Iterator[bytes]:
        if not text:
            return
        if not (self._pieces and self._blocks[-1]["type"] == kind):
            signed = {"signature": ""} if kind == "thinking" else {}
            yield from self._begin(type=kind, **{kind: ""}, **signed)
        self._pieces.append(text)
        yield from self._delta(type=f"{kind}_delta", **{kind: text})

    def _end(self) -> Iterator[bytes]:
        if self._pieces:
            block = self._blocks[-1]
            block[block["type"]], self._pieces = "".join(self._pieces), []
            if block["type"] == "thinking":
                block["signature"] = _SIGNATURE
                yield from self._delta(type="signature_delta", signature=_SIGNATURE)
            yield from self._of_block("stop")


def _usage(usage: Usage) -> Json:
    """Anthropic counts a token of the prompt either as input or as read from the cache."""
    return {
        "input_tokens": usage.prompt - usage.cached,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.generated,
    }
