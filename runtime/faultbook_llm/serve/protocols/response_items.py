"""The items and the tools of a Responses request, and the chat that they stand for."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from faultbook_errors import ConstraintTooLarge, InvalidRequest

from ...request.grammar import MAX_CHARACTERS
from ...text import lark
from ...text.messages import Message
from ...text.tools import FreeText
from ..bodies import (
    MAX_TOOLS,
    Items,
    Loose,
    TextOr,
    by_type,
    call_of,
    content_of,
    picture_at,
    tag,
    text_part,
    tool_of,
)
from ..tasks import Json

# OpenAI runs these tools itself. The model is not offered them.
_HOSTED = ("web_search", "file_search", "code_interpreter", "image_generation", "tool_search")


class _Part(Loose):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None

    def part(self, place: str) -> Json:
        if self.type == "input_image":
            return picture_at(self.image_url or "", f"{place}.image_url")
        if not self.type.endswith(("text", "refusal")):
            raise InvalidRequest.Unsupported(f"{place}.type")
        if (text := self.refusal or self.text) is None:
            raise InvalidRequest.Required(f"{place}.text")
        return text_part(text)


def _content(given: str | list[_Part], place: str) -> str | list[Json]:
    if isinstance(given, str):
        return given
    return content_of(part.part(f"{place}.{number}") for number, part in enumerate(given))


class Said(Loose):
    type: Literal["message"] = "message"
    role: Literal["system", "developer", "user", "assistant"]
    content: TextOr[Items[_Part]] = ""


class _Reasoning(Loose):
    type: Literal["reasoning"]
    content: Items[_Part] = Field(default=[])
    summary: Items[_Part] = Field(default=[])


class _Call(Loose):
    type: Literal["function_call"]
    call_id: str
    name: str
    namespace: str | None = None
    arguments: str = ""


class _CustomCall(Loose):
    type: Literal["custom_tool_call"]
    call_id: str
    name: str
    namespace: str | None = None
    input: str = ""


class _Output(Loose):
    type: Literal["function_call_output"]
    call_id: str
    output: TextOr[Items[_Part]] = ""


class _CustomOutput(_Output):
    type: Literal["custom_tool_call_output"]  # type: ignore[assignment]


class Reference(Loose):
    type: Literal["item_reference"] = "item_reference"
    id: str


Item = Annotated[
    Annotated[Said, tag("message")]
    | Annotated[_Reasoning, tag("reasoning")]
    | Annotated[_Call, tag("function_call")]
    | Annotated[_CustomCall, tag("custom_tool_call")]
    | Annotated[_Output, tag("function_call_output")]
    | Annotated[_CustomOutput, tag("custom_tool_call_output")]
    | Annotated[Reference, tag("item_reference")],
    by_type("message"),
]


class _Format(Loose):
    """What a custom tool's input must be."""

    type: Literal["text", "grammar"]
    syntax: Literal["lark", "regex"] | None = None
    definition: str | None = None

    def pattern(self) -> str | None:
        if self.definition is None:
            return None
        if self.syntax == "regex":
            # The whole input must match anyway, and llguidance takes no anchor inside a group.
            return re.sub(r"\A\^|(?<!\\)\$\Z", "", self.definition)
        return lark.as_pattern(self.definition)


class Function(Loose):
    type: str = "function"
    name: str | None = None
    description: str | None = None
    parameters: Json | None = None
    strict: bool | None = None
    # Only a custom tool has this.
    format: _Format | None = None

    def offered(self, name: str, pattern: str | None) -> Json:
        if self.type == "function":
            return tool_of(name, self.description, self.parameters, self.strict)
        # A custom tool takes free text, so the model is offered a function of one string.
        grammar = self.format.definition if self.format else None
        texts = self.description, grammar and f"The input follows this grammar:\n{grammar}"
        return tool_of(name, "\n\n".join(filter(None, texts)) or None, FreeText(pattern), None)

    def echoed(self) -> Json:
        shown = self.model_dump(exclude_none=True, exclude={"tools"})
        return ({"parameters": None, "strict": False} if self.type == "function" else {}) | shown


class Tool(Function):
    # Only a namespace has these.
    tools: Annotated[Items[Function], Field(max_length=MAX_TOOLS)] = Field(default=[])

    def echoed(self) -> Json:
        if self.type != "namespace":
            return super().echoed()
        return {"description": "", **super().echoed(), "tools": [t.echoed() for t in self.tools]}


class Callee(NamedTuple):
    namespace: str | None
    name: str
    is_custom: bool = False


class Toolbox:
    """The model sees one flat list, where a name has its namespace only if it would clash."""

    def __init__(self, tools: list[Tool]) -> None:
        kept = [(n, tool) for n, tool in enumerate(tools) if not tool.type.startswith(_HOSTED)]
        found = [pair for n, tool in kept for pair in _callees(tool, f"tools.{n}")]
        if len(found) > MAX_TOOLS:
            raise InvalidRequest.TooManyItems("tools", MAX_TOOLS)
        self._uses = Counter(callee.name for callee, _ in found)
        names = [self.shown(callee.namespace, callee.name) for callee, _ in found]
        self.callees = {name: callee for name, (callee, _) in zip(names, found, strict=True)}
        patterns = _patterns(tool for _, tool in found)
        self.offered = [
            tool.offered(name, pattern)
            for name, (_, tool), pattern in zip(names, found, patterns, strict=True)
        ]
        self.echoed = [tool.echoed() for _, tool in kept]

    def shown(self, namespace: str | None, name: str) -> str:
        return f"{namespace}__{name}" if namespace and self._uses[name] > 1 else name


def _patterns(tools: Iterable[Function]) -> Iterator[str | None]:
    """Each tool's pattern. They share one limit, since a short grammar can make a long one."""
    size = 0
    for tool in tools:
        pattern = tool.format.pattern() if tool.format else None
        if (size := size + len(pattern or "")) > MAX_CHARACTERS:
            raise ConstraintTooLarge(size, MAX_CHARACTERS)
        yield pattern


def _callees(
    tool: Function, place: str, within: str | None = None
) -> Iterator[tuple[Callee, Function]]:
    is_namespace = isinstance(tool, Tool) and tool.type == "namespace"
    if not (is_namespace or tool.type in ("function", "custom")):
        raise InvalidRequest.Unsupported(f"{place}.type")
    if tool.name is None:
        raise InvalidRequest.Required(f"{place}.name")
    if isinstance(tool, Tool) and is_namespace:
        for number, member in enumerate(tool.tools):
            yield from _callees(member, f"{place}.tools.{number}", tool.name)
    else:
        yield Callee(within, tool.name, tool.type == "custom"), tool


def messages_of(items: Iterable[tuple[str, Item]], tools: Toolbox) -> list[Message]:
    """Each item comes with its place in the request. Those of one response make one turn."""
    messages: list[dict[str, Any]] = []
    # Reasoning belongs to what the assistant does next, and is dropped if nothing follows it.
    thoughts: list[str] = []

    def turn(speaks: bool) -> dict[str, Any]:
        last = messages[-1] if messages else {}
        if last.get("role") != "assistant" or (speaks and last["content"]):
            messages.append(last := {"role": "assistant", "content": "", "tool_calls": []})
        said = filter(None, [last.get("reasoning_content"), *thoughts])
        last["reasoning_content"] = "\n\n".join(said) or None
        return last

    for place, item in items:
        match item:
            case _Reasoning():
                thoughts += (part.text for part in item.content or item.summary if part.text)
                continue
            case Said(role="assistant"):
                turn(speaks=True)["content"] = _content(item.content, f"{place}.content")
            case Said():
                role = "user" if item.role == "user" else "system"
                content = _content(item.content, f"{place}.content")
                messages.append({"role": role, "content": content})
            case _Call() | _CustomCall():
                arguments = item.arguments if isinstance(item, _Call) else {"input": item.input}
                call = call_of(item.call_id, tools.shown(item.namespace, item.name), arguments)
                turn(speaks=False)["tool_calls"].append(call)
            case _Output():
                content = _content(item.output, f"{place}.output")
                messages.append({"role": "tool", "tool_call_id": item.call_id, "content": content})
        thoughts.clear()
    return list(messages)
