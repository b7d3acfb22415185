"""Checks a conversation, and brings it into the form that a chat template expects."""

from collections.abc import Mapping
from typing import Any

from faultbook_errors import InvalidPrompt

# {"role": ..., "content": ...}. The content is text, or a list of parts, each either
# {"type": "text", "text": ...} or {"type": "image", "image": a path, bytes or a Pillow image}.
Message = Mapping[str, Any]


def split_pictures(messages: object, *, as_parts: bool) -> tuple[list[Message], list[object]]:
    """The messages without their pictures' data, and the pictures.

    Templates of multimodal models want every content as parts, and the others as text. Many
    render the wrong form as nonsense without complaint.
    """
    if not isinstance(messages, list | tuple) or not messages:
        raise InvalidPrompt("a conversation is a list of at least one message")
    plain: list[Message] = []
    pictures: list[object] = []
    for number, message in enumerate(messages):
        content = message.get("content") if isinstance(message, Mapping) else None
        if not isinstance(content, str | list | tuple) or not isinstance(message.get("role"), str):
            raise InvalidPrompt(f"message {number} needs a role and a content")
        parts = []
        for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            kind = str(part.get("type")) if isinstance(part, Mapping) else None
            if kind == "text" and isinstance(part.get("text"), str):
                parts.append({"type": "text", "text": part["text"]})
            elif kind == "image" and "image" in part:
                parts.append({"type": "image"})
                pictures.append(part["image"])
            else:
                raise InvalidPrompt(
                    f"message {number} has a part that is neither text nor an image"
                )
        text = "\n".join(part.get("text", "") for part in parts)
        plain.append({**message, "content": parts if as_parts else text})
    return plain, pictures
