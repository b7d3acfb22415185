"""Checks that a prompt holds every piece of its conversation.

Looking for a piece is quick, but a template may change it, and a short one may be there by chance.
So whenever a piece is not found, and the first time that a template meets a message in some
setting, it is given the conversation again with a mark at both ends of each piece.
"""

import re
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

from faultbook_errors import FaultbookError, InvalidPrompt, ToolsNotSupported

from .messages import Message, as_parts
from .probes import Render
from .spellings import SECRET
from .tools import Tool

_MARK = SECRET[1:]
_MARKS = re.compile(f"{_MARK}([0-9]{{7}})")
# These are the characters that no template escapes.
_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9 ]*(?<! )")
_EDGE = 32
_TEXT, _CALL = InvalidPrompt.TextLeftOut, InvalidPrompt.CallLeftOut


class Checker:
    def __init__(self, sought: Collection[str]) -> None:
        """The template looks for the `sought` texts in an answer, to drop the reasoning before."""
        self._sought = [text for text in sought if re.fullmatch(r".*[<\[].+[]>]", text)]
        self._proven: Callable[[Hashable], set[Hashable]] = lru_cache(64)(lambda case: set())

    def check(
        self,
        prompt: str,
        messages: Sequence[Message],
        tools: Sequence[Tool] | None,
        render: Render,
        variables: Hashable,
    ) -> None:
        proven = self._proven(
            (variables, bool(tools), messages[-1]["role"], len(messages).bit_length())
        )
        settings = _settings(messages)
        if settings <= proven and self._finds_all(prompt, messages, tools):
            return
        errors: list[Callable[[], FaultbookError]] = []

        def mark(error: Callable[[], FaultbookError]) -> str:
            errors.append(error)
            return f"{_MARK}{len(errors) - 1:07}"

        marked = [self._marked(message, number, mark) for number, message in enumerate(messages)]
        named = tools and [_renamed(tool, mark(ToolsNotSupported)) for tool in tools]
        shown = set(map(int, _MARKS.findall(render(marked, named))))
        for number, error in enumerate(errors):
            if number not in shown:
                raise error()
        proven |= settings

    def _finds_all(
        self, prompt: str, messages: Sequence[Message], tools: Sequence[Tool] | None
    ) -> bool:
        at = 0
        for piece in self._pieces(messages, tools):
            # Pieces mostly come in order, so the search starts at the one before.
            if (found := prompt.find(piece, at)) < 0 and (
                found := prompt.rfind(piece, 0, at + len(piece))
            ) < 0:
                return False
            at = found
        return True

    def _pieces(self, messages: Sequence[Message], tools: Sequence[Tool] | None) -> Iterator[str]:
        for tool in tools or ():
            yield tool["function"]["name"]
        for message in messages:
            content = message["content"]
            texts = [content] if isinstance(content, str) else [p.get("text", "") for p in content]
            if message["role"] == "assistant":
                texts = [self._answer(text)[1] for text in texts]
                for call in message.get("tool_calls", ()):
                    yield call["function"]["name"]
                    texts += [
                        v for v in call["function"]["arguments"].values() if isinstance(v, str)
                    ]
            for text in texts:
                if first := _PLAIN.search(text):
                    yield first[0][:_EDGE]
                    if len(text) > _EDGE:
                        yield from _PLAIN.findall(text, len(text) - _EDGE)[-1:]

    def _answer(self, text: str) -> tuple[str, str]:
        """The reasoning that an assistant's text starts with, and the rest."""
        at = max((text.rfind(mark) + len(mark) for mark in self._sought if mark in text), default=0)
        return text[:at], text[at:]

    def _marked(self, message: Message, number: int, mark: Callable[[Any], str]) -> Message:
        role = message["role"]

        def around(text: str, case: Callable[[int, str], FaultbookError]) -> str:
            before, text = (
                self._answer(text) if role == "assistant" and case is _TEXT else ("", text)
            )
            if not text.strip():
                return before + text
            error = partial(case, number, role)
            return before + mark(error) + text + mark(error)

        def call(given: dict[str, Any]) -> dict[str, Any]:
            own = given["function"]["arguments"]
            texts = {
                key: around(value, _CALL) for key, value in own.items() if isinstance(value, str)
            }
            extra = {"probe_key": around("x", _CALL)}
            name = given["function"]["name"] + mark(partial(_CALL, number, role))
            return given | {"function": {"name": name, "arguments": {**own, **texts, **extra}}}

        parts = [
            part | {"text": around(part["text"], _TEXT)} if "text" in part else part
            for part in as_parts(message["content"])
        ]
        marked = {
            **message,
            "content": parts[0]["text"] if isinstance(message["content"], str) else parts,
        }
        if "tool_calls" in message:
            marked["tool_calls"] = list(map(call, message["tool_calls"]))
        return marked


def _renamed(tool: Tool, mark: str) -> Tool:
    return {**tool, "function": {**tool["function"], "name": tool["function"]["name"] + mark}}


def _settings(messages: Sequence[Message]) -> set[Hashable]:
    """For each message, what a template may go by: its shape, its neighbours and its turn."""
    settings, later, following = set[Hashable](), 0, None
    for message in reversed(messages):
        role, content = message["role"], message["content"]
        parts = bool(content) if isinstance(content, str) else -min(len(content), 3)
        shape = role, parts, min(len(message.get("tool_calls", ())), 3), "thinking" in message
        settings.add((shape, following, later))
        # One bit says that a question comes later, and the other that an answer does.
        later |= 1 if role == "user" else 2 if role == "assistant" and not shape[2] else 0
        following = shape
    return settings | {following}
