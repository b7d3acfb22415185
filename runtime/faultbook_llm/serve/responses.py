"""The Responses API, without stored state: a request is a chat, and its answer a list of items."""

import itertools
import secrets
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from faultbook_errors import InvalidRequest

from ..api.transcript import Completion
from .replies import Json, Piece, Reply, arguments_of
from .schema import MAX_MESSAGES, ChatRequest, Strict, validated


class _Reasoning(Strict):
    effort: str | None = None
    # The reasoning itself is given, and no summary of it.
    summary: Literal["auto"] = "auto"


class _Text(Strict):
    format: dict[str, Any] = Field(default={"type": "text"})
    verbosity: Literal["medium"] = "medium"


class ResponsesRequest(Strict):
    model: str | None = None
    input: str | list[dict[str, Any]]
    instructions: str | None = None
    tools: list[dict[str, Any]] = Field(default=[])
    tool_choice: str | dict[str, Any] = "auto"
    parallel_tool_calls: bool = True
    text: _Text = _Text()
    reasoning: _Reasoning = _Reasoning()
    max_output_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    stream: bool = False
    truncation: Literal["disabled"] = "disabled"
    background: Literal[False] = False
    # Nothing is encrypted here, so there is none of that to include.
    include: list[Literal["reasoning.encrypted_content"]] = Field(default=[])
    # A response that was not stored shows when it is asked for: `previous_response_id` is refused.
    store: bool = False
    user: str | None = None
    metadata: dict[str, Any] = Field(default={})

    def as_chat(self) -> ChatRequest:
        choice, form = self.tool_choice, dict(self.text.format)
        kind = form.pop("type", None)
        same = {"model", "parallel_tool_calls", "temperature", "top_p", "stream"}
        chat = self.model_dump(include=same) | {
            "messages": self._messages(),
            "tools": list(map(_nested_function, self.tools)),
            "tool_choice": _nested_function(choice) if isinstance(choice, dict) else choice,
            "response_format": {"type": kind, "json_schema": form or None},
            "reasoning_effort": self.reasoning.effort,
            "max_tokens": self.max_output_tokens,
        }
        return validated(ChatRequest, chat)

    def _messages(self) -> list[Json]:
        items = (
            [{"role": "user", "content": self.input}] if isinstance(self.input, str) else self.input
        )
        if len(items) > MAX_MESSAGES:
            raise InvalidRequest.TooManyItems("input", MAX_MESSAGES)
        messages: list[Json] = [{"role": "system", "content": self.instructions}] * bool(
            self.instructions
        )
        for number, item in enumerate(items):
            message = _message(item, f"input.{number}")
            # The items of one response are one turn of the chat.
            last = messages[-1] if messages else {}
            if message["role"] == last.get("role") == "assistant" and not (
                message.get("content") and last.get("content")
            ):
                calls = last.get("tool_calls", []) + message.get("tool_calls", [])
                last |= message | {"tool_calls": calls}
            else:
                messages.append(message)
        return messages


def _nested_function(flat: Json) -> Json:
    function = {key: value for key, value in flat.items() if key != "type"}
    return {"type": flat.get("type"), "function": function}


def _message(item: Json, place: str) -> Json:
    match item:
        case {"type": "function_call"}:
            function = {"name": item.get("name"), "arguments": item.get("arguments")}
            call = {"id": item.get("call_id"), "function": function}
            return {"role": "assistant", "tool_calls": [call]}
        case {"type": "function_call_output"}:
            content = _content(item.get("output"))
            return {"role": "tool", "tool_call_id": item.get("call_id"), "content": content}
        case {"type": "reasoning"}:
            text = _content(item.get("content") or "")
            return {"role": "assistant", "reasoning_content": text}
        case {"role": role} if item.get("type", "message") == "message":
            return {"role": role, "content": _content(item.get("content"))}
    raise InvalidRequest.Unsupported(f"{place}.type")


def _content(content: Any) -> Any:
    def part(given: Any) -> Any:
        match given:
            case {"type": "input_text" | "output_text" | "reasoning_text", "text": text}:
                return {"type": "text", "text": text}
            case {"type": "input_image", "image_url": url}:
                return {
                    "type": "image_url",
                    "image_url": {"url": url, "detail": given.get("detail")},
                }
        return given

    parts = list(map(part, content)) if isinstance(content, list) else content
    match parts:
        case [{"type": "text", "text": str(text)}]:
            return text
    return parts


# For each kind of item that grows: the prefix of its id, and the type of its one part.
_GROWING = {"reasoning": ("rs", "reasoning_text"), "message": ("msg", "output_text")}


class ResponsesReply(Reply):
    prefix = "resp"

    def __init__(self, *details: Any, request: ResponsesRequest) -> None:
        super().__init__(*details)
        echoed = {"instructions", "tools", "tool_choice", "parallel_tool_calls", "metadata", "text"}
        self._echoed = request.model_dump(
            include={*echoed, "temperature", "top_p", "max_output_tokens"}
        )
        self._reasoning_tokens = 0
        self._numbers = itertools.count()
        self._items: list[Json] = []
        # The text of the last item, while that is still growing.
        self._pieces: list[str] = []

    def opening(self, count: int) -> list[Json]:
        response = self._response("in_progress", None)
        return [self._event(kind, response=response) for kind in ("created", "in_progress")]

    def events(self, step: Piece) -> Iterator[Json]:
        yield from self._grow("reasoning", step.delta.reasoning)
        yield from self._grow("message", step.delta.text)
        for call in step.delta.tool_calls:
            arguments = arguments_of(call)
            yield from self._begin(
                "function_call", "fc", call_id=call.id, name=call.name, arguments=""
            )
            yield self._of_item("function_call_arguments.delta", delta=arguments)
            yield self._of_item("function_call_arguments.done", name=call.name, arguments=arguments)
            yield self._complete(arguments=arguments)

    def closing(self, completions: list[Completion], usage: Json) -> Iterator[Json]:
        if not self._items:
            yield from self._grow("message", "", begins=True)
        yield from self._end()
        status = "incomplete" if completions[0].finish_reason == "length" else "completed"
        yield self._event(status, response=self._response(status, usage))

    def _response(self, status: str, usage: Json | None) -> Json:
        return self._echoed | {
            "id": self._head["id"].replace("-", "_"),
            "object": "response",
            "created_at": self._head["created"],
            "model": self._head["model"],
            "status": status,
            "error": None,
            "incomplete_details": {"reason": "max_output_tokens"}
            if status == "incomplete"
            else None,
            "output": list(self._items),
            "store": False,
            "usage": usage
            and {
                "input_tokens": usage["prompt_tokens"],
                "input_tokens_details": usage["prompt_tokens_details"] | {"cache_write_tokens": 0},
                "output_tokens": usage["completion_tokens"],
                "output_tokens_details": {"reasoning_tokens": self._reasoning_tokens},
                "total_tokens": usage["total_tokens"],
            },
        }

    def _event(self, kind: str, **fields: Any) -> Json:
        return {"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields}

    def _of_item(self, kind: str, **fields: Any) -> Json:
        index = len(self._items) - 1
        return self._event(kind, item_id=self._items[index]["id"], output_index=index, **fields)

    def _begin(self, kind: str, prefix: str, **fields: Any) -> Iterator[Json]:
        yield from self._end()
        item = {"type": kind, "id": f"{prefix}_{secrets.token_hex(12)}", "status": "in_progress"}
        self._items.append(item | fields)
        yield self._event(
            "output_item.added", output_index=len(self._items) - 1, item=item | fields
        )

    def _complete(self, **fields: Any) -> Json:
        self._items[-1] = item = self._items[-1] | fields | {"status": "completed"}
        return self._event("output_item.done", output_index=len(self._items) - 1, item=item)

    def _grow(self, kind: str, text: str, begins: bool = False) -> Iterator[Json]:
        if not (text or begins):
            return
        prefix, part = _GROWING[kind]
        if not (self._pieces and self._items[-1]["type"] == kind):
            own: Json = {"role": "assistant"} if kind == "message" else {"summary": []}
            yield from self._begin(kind, prefix, content=[], **own)
            yield self._of_item("content_part.added", content_index=0, part=_part(part, ""))
        self._pieces.append(text)
        self._reasoning_tokens += kind == "reasoning"
        yield self._of_item(f"{part}.delta", content_index=0, delta=text, logprobs=[])

    def _end(self) -> Iterator[Json]:
        if self._pieces:
            text, self._pieces = "".join(self._pieces), []
            _, kind = _GROWING[self._items[-1]["type"]]
            yield self._of_item(f"{kind}.done", content_index=0, text=text, logprobs=[])
            yield self._of_item("content_part.done", content_index=0, part=_part(kind, text))
            yield self._complete(content=[_part(kind, text)])


def _part(kind: str, text: str) -> Json:
    return {"type": kind, "text": text} | ({"annotations": []} if kind == "output_text" else {})
