"""Checks a conversation, and separates its pictures from it."""

from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Any

from faultbook_errors import InvalidPrompt

# {"role": ..., "content": ...}. The content is text, or a list of parts, each either
# {"type": "text", "text": ...} or {"type": "image", "image": a path, bytes or a Pillow image}.
Message = Mapping[str, Any]
Content = str | list[dict[str, str]]

_REASONING = ("reasoning_content", "thinking", "reasoning")


def split_pictures(messages: object) -> tuple[list[Message], list[object]]:
    """The messages without their pictures' data, and the pictures."""
    if not isinstance(messages, list | tuple) or not messages:
        raise InvalidPrompt.NoMessages()
    plain: list[Message] = []
    pictures: list[object] = []
    for number, message in enumerate(messages):
        content = message.get("content") if isinstance(message, Mapping) else None
        if content is None and isinstance(message, Mapping):
            content = "" if any(map(message.get, ("tool_calls", *_REASONING))) else None
        if not isinstance(content, str | list | tuple) or not isinstance(message.get("role"), str):
            raise InvalidPrompt.IncompleteMessage(number)
        if not isinstance(content, str):
            content = [_without_data(part, number, pictures) for part in content]
        fields = {key: value for key, value in message.items() if value is not None}
        # Templates differ in what they call it, so transformers passes it under both names.
        if found := [fields[key] for key in _REASONING if key in fields]:
            fields = {"thinking": found[0], **fields, "reasoning_content": found[0]}
        if isinstance(calls := fields.get("tool_calls"), list | tuple):
            fields["tool_calls"] = list(map(_call, calls))
        plain.append(fields | {"content": content})
    return plain, pictures


def _call(call: Any) -> Any:
    """A call that a reply gave may be put back into the conversation as it is."""
    if not is_dataclass(call) or isinstance(call, type):
        return call
    function = asdict(call)
    return {"id": function.pop("id", None), "type": "function", "function": function}


def _without_data(part: Any, number: int, pictures: list[object]) -> dict[str, str]:
    kind = str(part.get("type")) if isinstance(part, Mapping) else None
    if kind == "text" and isinstance(part.get("text"), str):
        return {"type": "text", "text": part["text"]}
    if kind == "image" and "image" in part:
        pictures.append(part["image"])
        return {"type": "image"}
    raise InvalidPrompt.UnknownPart(number)


def as_parts(content: Content) -> list[dict[str, str]]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def as_text(content: Content) -> str:
    return "\n".join(part.get("text", "") for part in as_parts(content))
