"""OpenAI's Responses API, whose answer is a list of items that later requests may refer to."""

import itertools
import json
import secrets
import time
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, TypeAdapter

from faultbook_errors import InvalidRequest, RequestTooLarge, UnknownResponse

from ...api.chat import ChatOptions
from ...api.transcript import Completion, Delta
from ...text.replies.fields import ToolCall
from .. import failures
from ..bodies import MAX_MESSAGES, MAX_TOOLS, Items, Loose, Strict, TextOr, effort_variables
from ..generation import Generation, Wanted, Writer
from ..served import Chat, Context
from ..store import Stored
from ..tasks import Events, Json, Task, Usage, encoded, event
from .openai import Effort, Owned, Schema, arguments_of, error_body
from .response_items import Callee, Item, Reference, Said, Tool, Toolbox, messages_of

_ITEMS = TypeAdapter(list[Item])
# For each kind of item that grows: the prefix of its id, and the type of its one part.
_GROWING = {"reasoning": ("rs", "reasoning_text"), "message": ("msg", "output_text")}
_CALL = {"id": str, "call_id": str, "name": str, "namespace?": str}
_OUTPUT = (
    {"type": "message", "id": str, "content": [{"type": "output_text", "text": str}]},
    {"type": "reasoning", "id": str, "content": [{"type": "reasoning_text", "text": str}]},
    {"type": "function_call", **_CALL, "arguments": str},
    {"type": "custom_tool_call", **_CALL, "input": str},
)


class _Reasoning(Loose):
    # The reasoning itself is given, whatever summary of it is asked for.
    effort: Effort | None = None


class _Format(Schema):
    type: Literal["text", "json_object", "json_schema"]

    @property
    def constraint(self) -> Json | None:
        return {"json_object": {"type": "object"}, "json_schema": self.form}.get(self.type)


class _Text(Strict):
    format: _Format = _Format.model_validate({"type": "text"})


class _Named(Strict):
    type: Literal["function", "custom"]
    name: str
    namespace: str | None = None


class ResponsesRequest(Owned):
    path = "/v1/responses"
    errors = (*failures.CHAT, *failures.GENERATION, UnknownResponse)
    answer: ClassVar[Json] = {
        "id": str,
        "object": "response",
        "created_at": int,
        "model": str,
        "status": ("completed", "incomplete"),
        "incomplete_details": ({"reason": "max_output_tokens"}, None),
        "output": [_OUTPUT],
        "store": bool,
        "usage": {
            "input_tokens": int,
            "input_tokens_details": {"cached_tokens": int},
            "output_tokens": int,
            "output_tokens_details": {"reasoning_tokens": int},
            "total_tokens": int,
        },
    }

    input: TextOr[Annotated[Items[Item], Field(max_length=MAX_MESSAGES)]] = Field(default=[])
    previous_response_id: str | None = None
    instructions: str | None = None
    tools: Annotated[Items[Tool], Field(max_length=MAX_TOOLS)] = Field(default=[])
    tool_choice: TextOr[_Named] = "auto"
    parallel_tool_calls: bool = True
    text: _Text = _Text()
    reasoning: _Reasoning = _Reasoning()
    max_output_tokens: Annotated[int, Field(ge=1)] | None = None
    temperature: float | None = None
    top_p: float | None = None
    stream: bool = False
    store: bool = True
    # With either, a conversation that does not fit is refused.
    truncation: Literal["disabled", "auto"] = "disabled"
    # All but log-probabilities are about things that never occur here.
    include: Items[str] = Field(default=[])
    metadata: Json = Field(default={})

    def read(self, context: Context) -> Task:
        if "message.output_text.logprobs" in self.include:
            raise InvalidRequest.Unsupported("include")
        if not ("input" in self.model_fields_set or self.previous_response_id):
            raise InvalidRequest.Required("input")
        tools, choice, items = Toolbox(self.tools), self.tool_choice, list(self._items(context))
        if len(items) > MAX_MESSAGES:
            raise InvalidRequest.TooManyItems("input", MAX_MESSAGES)
        messages = messages_of(items, tools)
        if self.instructions:
            messages = [{"role": "system", "content": self.instructions}, *messages]
        options: ChatOptions = {
            "tools": tools.offered,
            "tool_choice": (
                choice if isinstance(choice, str) else tools.shown(choice.namespace, choice.name)
            ),
            "parallel_tool_calls": self.parallel_tool_calls,
            "chat_template_kwargs": effort_variables(self.reasoning.effort),
        }
        sampling = self.model_dump(include={"temperature", "top_p"}) | {
            "max_tokens": self.max_output_tokens,
            "json_schema": self.text.format.constraint,
        }
        wanted = Wanted(Chat(messages, options, "input"), sampling, self.owner)
        past = [encoded(item.model_dump(exclude_none=True)) for _, item in items if self.store]
        return Generation(context, wanted, _Writer(self, context, tools, past))

    def _items(self, context: Context) -> Iterator[tuple[str, Item]]:
        """With their places in the request. What was stored counts as part of the body."""
        room = limit = context.settings.max_body

        def stored(place: str, text: bytes) -> Iterator[tuple[str, Item]]:
            nonlocal room
            if (room := room - len(text)) < 0:
                raise RequestTooLarge(limit)
            return ((place, item) for item in _ITEMS.validate_python(json.loads(text)))

        if (name := self.previous_response_id) is not None:
            if not (previous := context.store.get(name)):
                raise UnknownResponse(name[:200])
            yield from stored("previous_response_id", previous.conversation)
        if isinstance(self.input, str):
            yield "input", Said(role="user", content=self.input)
            return
        for number, item in enumerate(self.input):
            if not isinstance(item, Reference):
                yield f"input.{number}", item
            elif text := context.store.item(item.id):
                yield from stored(f"input.{number}", b"[%b]" % text)
            else:
                raise UnknownResponse(item.id[:200])


class _Writer(Writer):
    def __init__(
        self, request: ResponsesRequest, context: Context, tools: Toolbox, past: list[bytes]
    ) -> None:
        """`past` is the conversation so far, if it is to be stored."""
        self.streamed = request.stream
        self._store, self._past, self._callees = context.store, past, tools.callees
        same = {"instructions", "parallel_tool_calls", "metadata", "temperature", "top_p", "store"}
        choice = request.tool_choice
        self._head = request.model_dump(include={*same, "max_output_tokens"}) | {
            "id": f"resp_{secrets.token_hex(12)}",
            "object": "response",
            "created_at": int(time.time()),
            "model": context.served.name,
            "previous_response_id": request.previous_response_id,
            "tools": tools.echoed,
            "tool_choice": (
                choice if isinstance(choice, str) else choice.model_dump(exclude_none=True)
            ),
            "text": {"format": request.text.format.model_dump(by_alias=True, exclude_unset=True)},
            "error": None,
        }
        self.held_bytes = sum(map(len, past)) + len(encoded(self._head))
        self._reasoning_tokens = 0
        self._numbers = itertools.count()
        self.events = Events(partial(_failure, self._numbers))
        self._items: list[Json] = []
        # The text of the last item, while that is still growing.
        self._pieces: list[str] = []

    def opening(self, prompts: list[list[int]]) -> Iterator[bytes]:
        for kind in "created", "in_progress":
            yield from self._event(kind, response=self._response("in_progress", None))

    def add(self, choice: int, deltas: list[Delta]) -> Iterator[bytes]:
        for delta in deltas:
            for kind, text in ("reasoning", delta.reasoning), ("message", delta.text):
                yield from self._grow(kind, text) if text else ()
            for call in delta.tool_calls:
                yield from self._call(call)

    def closing(self, completions: list[Completion], usage: Usage) -> Iterator[bytes]:
        status = "incomplete" if completions[0].finish_reason == "length" else "completed"
        if not self._items:
            yield from self._grow("message", "")
        yield from self._end(status)
        response = self._response(status, usage)
        if response["store"]:
            items = {item["id"]: encoded(item) for item in self._items}
            conversation = b"[%b]" % b",".join([*self._past, *items.values()])
            stored = Stored(encoded(response), conversation, items)
            response["store"] = self._store.put(response["id"], stored)
        yield from self._event(status, response=response) if self.streamed else [encoded(response)]

    def _response(self, status: str, usage: Usage | None) -> Json:
        cut = {"reason": "max_output_tokens"} if status == "incomplete" else None
        used = usage and {
            "input_tokens": usage.prompt,
            "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
            "output_tokens": usage.generated,
            "output_tokens_details": {"reasoning_tokens": self._reasoning_tokens},
            "total_tokens": usage.prompt + usage.generated,
        }
        state = {"status": status, "incomplete_details": cut, "output": self._items, "usage": used}
        return self._head | state

    def _event(self, kind: str, **fields: Any) -> Iterator[bytes]:
        if self.streamed:
            number = next(self._numbers)
            yield event({"type": f"response.{kind}", "sequence_number": number, **fields})

    def _of_item(self, kind: str, **fields: Any) -> Iterator[bytes]:
        index = len(self._items) - 1
        return self._event(kind, item_id=self._items[index]["id"], output_index=index, **fields)

    def _begin(self, kind: str, prefix: str, **fields: Any) -> Iterator[bytes]:
        yield from self._end("completed")
        identity = f"{prefix}_{secrets.token_hex(12)}"
        self._items.append(item := {"type": kind, "id": identity, "status": "in_progress"} | fields)
        yield from self._event("output_item.added", output_index=len(self._items) - 1, item=item)

    def _finish(self, **fields: Any) -> Iterator[bytes]:
        self._items[-1] |= fields
        index = len(self._items) - 1
        return self._event("output_item.done", output_index=index, item=self._items[index])

    def _call(self, call: ToolCall) -> Iterator[bytes]:
        callee = self._callees.get(call.name, Callee(None, call.name))
        kind, prefix, key, text = "function_call", "fc", "arguments", arguments_of(call)
        if callee.is_custom:
            kind, prefix, key, given = (
                "custom_tool_call",
                "ctc",
                "input",
                call.arguments.get("input"),
            )
            text = given if isinstance(given, str) else text
        named = {"name": callee.name} | (
            {"namespace": callee.namespace} if callee.namespace else {}
        )
        yield from self._begin(kind, prefix, call_id=call.id, **named, **{key: ""})
        yield from self._of_item(f"{kind}_{key}.delta", delta=text)
        yield from self._of_item(f"{kind}_{key}.done", name=callee.name, **{key: text})
        yield from self._finish(status="completed", **{key: text})

    def _grow(self, kind: str, text: str) -> Iterator[bytes]:
        prefix, part = _GROWING[kind]
        if not (self._pieces and self._items[-1]["type"] == kind):
            own: Json = {"role": "assistant"} if kind == "message" else {"summary": []}
            yield from self._begin(kind, prefix, content=[], **own)
            yield from self._of_item("content_part.added", content_index=0, part=_part(part, ""))
        self._pieces.append(text)
        self._reasoning_tokens += kind == "reasoning"
        yield from self._of_item(f"{part}.delta", content_index=0, delta=text, logprobs=[])

    def _end(self, status: str) -> Iterator[bytes]:
        if self._pieces:
            text, self._pieces = "".join(self._pieces), []
            _, kind = _GROWING[self._items[-1]["type"]]
            yield from self._of_item(f"{kind}.done", content_index=0, text=text, logprobs=[])
            yield from self._of_item("content_part.done", content_index=0, part=_part(kind, text))
            yield from self._finish(status=status, content=[_part(kind, text)])


def _failure(numbers: Iterator[int], failure: Json) -> bytes:
    own = {name: failure[name] for name in ("code", "message", "param")}
    # The official client raises only for an event that also has the usual `error`.
    return event({"type": "error", "sequence_number": next(numbers)} | own | error_body(failure))


def _part(kind: str, text: str) -> Json:
    more: Json = {"annotations": [], "logprobs": []} if kind == "output_text" else {}
    return {"type": kind, "text": text} | more
