"""Checks a conversation, puts it in one form, and separates its pictures from it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, is_dataclass
from typing import Any

from faultbook_errors import InvalidPrompt

# {"role": ..., "content": ...}. The content is text, or a list of parts, each either
# {"type": "text", "text": ...} or {"type": "image", "image": a path, bytes or a Pillow image}.
Message = Mapping[str, Any]
Content = str | list[dict[str, str]]

REASONING = ("reasoning_content", "thinking", "reasoning")
_INSTEAD_OF_CONTENT = ("tool_calls", "refusal", *REASONING)
# Other APIs put a part of a message under these keys, which no template would show.
_UNREAD = ("function_call", "images", "audio")


def split_pictures(messages: object) -> tuple[list[Message], list[object]]:
    """The messages without their pictures' data, and the pictures."""
    if not isinstance(messages, list | tuple) or not messages:
        raise InvalidPrompt.NoMessages()
    plain: list[Message] = []
    pictures: list[object] = []
    for number, message in enumerate(messages):
        if not isinstance(message, Mapping):
            raise InvalidPrompt.IncompleteMessage(number)
        if unread := next(filter(message.get, _UNREAD), None):
            raise InvalidPrompt.UnreadKey(number, unread)
        content = message.get("content")
        if content is None:
            # A tool may return nothing, and a model may say nothing.
            is_empty = "content" in message and message.get("role") in ("assistant", "tool")
            content = "" if is_empty or any(map(message.get, _INSTEAD_OF_CONTENT)) else None
        if not isinstance(content, str | list | tuple) or not isinstance(message.get("role"), str):
            raise InvalidPrompt.IncompleteMessage(number)
        if not isinstance(content, str):
            content = [_without_data(part, number, pictures) for part in content]
        fields = {key: value for key, value in message.items() if value is not None}
        if refusal := fields.pop("refusal", None):
            content = joined(content, str(refusal))
        # Templates differ in what they call it, so transformers passes it under both names.
        if found := [fields[key] for key in REASONING if key in fields]:
            fields = {"thinking": found[0], **fields, "reasoning_content": found[0]}
        if calls := fields.pop("tool_calls", None):
            listed = calls if isinstance(calls, list | tuple) else [None]
            fields["tool_calls"] = [_call(call, number) for call in listed]
        plain.append(fields | {"content": content})
    return plain, pictures


def _call(call: Any, number: int) -> dict[str, Any]:
    """As the OpenAI API spells it, but with its arguments as an object."""
    if is_dataclass(call) and not isinstance(call, type):
        call = asdict(call)
    if isinstance(call, Mapping) and "function" not in call:
        function = {key: value for key, value in call.items() if key not in ("id", "type")}
        call = {"id": call.get("id"), "type": "function", "function": function}
    function = call["function"] if isinstance(call, Mapping) else {}
    if not (isinstance(function, Mapping) and isinstance(function.get("name"), str)):
        raise InvalidPrompt.IncompleteCall(number)
    given = {key: value for key, value in call.items() if value is not None}
    return given | {"function": {**function, "arguments": _arguments(function.get("arguments"))}}


def _arguments(given: Any) -> Mapping[str, Any]:
    """A model may once have written anything, and the conversation must still be able to go on."""
    try:
        value = json.loads(given.strip() or "{}") if isinstance(given, str) else given
    except (ValueError, RecursionError):
        value = given
    if isinstance(value, Mapping | None):
        return value or {}
    return {"invalid_arguments": given}


def _without_data(part: Any, number: int, pictures: list[object]) -> dict[str, str]:
    kind = str(part.get("type")) if isinstance(part, Mapping) else None
    if kind in ("text", "refusal") and isinstance(part.get(kind), str):
        return {"type": "text", "text": part[kind]}
    if kind == "image" and "image" in part:
        pictures.append(part["image"])
        return {"type": "image"}
    raise InvalidPrompt.UnknownPart(number)


def as_parts(content: Content) -> list[dict[str, str]]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def as_text(content: Content) -> str:
    return "\n".join(part.get("text", "") for part in as_parts(content))


def joined(first: Content, second: Content) -> Content:
    if isinstance(first, str) and isinstance(second, str):
        return "\n\n".join(filter(None, (first, second)))
    return [*as_parts(first), *as_parts(second)]
