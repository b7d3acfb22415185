"""Finds out what a chat template takes, by trying small conversations on it.

Many templates drop what they do not take, or render it as nonsense, without complaint.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

from faultbook_errors import InvalidPrompt

from .messages import Message, as_parts
from .tools import Tool

Render = Callable[[Sequence[Message], Sequence[Tool] | None], str]

NAME, KEY, VALUE = "probe_tool", "probe_key", "probe_value"
_PARAMETERS = {"type": "object", "properties": {KEY: {"type": "string", "description": "Text."}}}
_TOOL = {"name": NAME, "description": "A tool.", "parameters": _PARAMETERS | {"required": [KEY]}}
_THOUGHT = "Let me see."
_KEYWORDS = "description", "type", "properties", "required", "nullable", "items", "enum", "title"
_ROLES = {"s": "system", "d": "developer", "u": "user", "a": "assistant"}


def _word(number: int) -> str:
    return f"7043{number}1986"


class CallStyle(NamedTuple):
    arguments_as_text: bool = False
    # Some templates look at a message's calls only if its content is None.
    no_content: object = ""


class Probes:
    """Each answer is worked out when it is first wanted, and kept."""

    def __init__(self, render: Render) -> None:
        self._render = render
        self._text = cache(self._try)

    def takes(self, turns: str) -> bool:
        """Whether each turn of a conversation shows, where a letter stands for a turn.

        `s`, `d`, `u` and `a` are roles, and `e` is an empty answer. `c` is a call with its result,
        and `p` two such calls at once. `t` is a call that has text, `r` one with text and
        reasoning, `i` one with a long id, `n` one whose result names its tool, `b` one of a tool
        that has only a name, and `k` one whose reasoning is a part of its content.
        """
        # If nothing works, as without some variable, then there is nothing to learn.
        return self._text(turns) is not None or self._text("u") is None

    @cached_property
    def forms(self) -> dict[tuple[str, bool], str]:
        """Trial prompts by role and by whether its content was parts, for the forms that work."""
        found: dict[tuple[str, bool], str] = {}
        for turns in "u", "su", "uau":
            role = _ROLES[turns[-2:][0]]
            filler = "Hello" if ("user", False) in found else as_parts("Hello")
            parts = [*as_parts(_word(0)), *as_parts(_word(1))]
            for in_parts, content in (False, _word(0) + _word(1)), (True, parts):
                roles = (_ROLES[letter] for letter in turns)
                messages = [{"role": r, "content": content if r == role else filler} for r in roles]
                text = self._shown(messages, [_word(0), _word(1)])
                if text and repr(parts[0]) not in text:
                    found[role, in_parts] = text
        return found

    @cached_property
    def call_style(self) -> CallStyle | None:
        """None if past calls never show."""
        styles = (CallStyle(as_text, empty) for empty in ("", None) for as_text in (False, True))
        return next((style for style in styles if self._try("un", style)), None)

    @cached_property
    def written_call(self) -> str | None:
        """A prompt from its question on, with a call of `NAME` that gives `KEY` its `VALUE`."""
        text = self.call_style and self._text("un")
        return text.rpartition(_word(0))[2] if text else None

    @cached_property
    def escapes_backslashes(self) -> bool:
        """Whether a backslash in a past call's string is written as two."""
        call, result = _exchange("n", CallStyle(), lambda: _word(1), [])
        call["tool_calls"][0]["function"]["arguments"] = {KEY: f"{VALUE}\\n"}
        messages = [{"role": "user", "content": _word(0)}, call, result]
        return self._shown(messages, [f"{VALUE}\\n"], _TOOL) is None

    @cached_property
    def wants_reasoning_as_part(self) -> bool:
        """Whether a call's reasoning shows only if it is a part of the message's content."""
        by_key, as_part = self._text("ur") or "", self._text("uk")
        return _THOUGHT not in by_key and as_part is not None and "'thinking'" not in as_part

    @cached_property
    def schema_gaps(self) -> set[str]:
        """What the template passes over, or fails at, in the schema of a tool's parameters."""
        text = {"type": "string", "description": "Text."}
        box = {"type": "object", "description": "A box.", "properties": {_word(1): text}}

        def shows(name: str, schema: Mapping[str, Any], word: str = _word(1)) -> bool:
            parameters = {"type": "object", "properties": {name: schema}, "$defs": {"Box": box}}
            asking = [{"role": "user", "content": _word(0)}]
            return self._shown(asking, [word], _TOOL | {"parameters": parameters}) is not None

        def shows_name(name: str) -> bool:
            return shows(name, text | {"description": _word(2)}, _word(2))

        # A template that shows the definitions writes a schema whole, as JSON.
        if shows(KEY, text) or not shows(KEY, box):
            return set()
        gaps = {"$ref"} | {f"name {name}" for name in _KEYWORDS if not shows_name(name)}
        if not shows(KEY, {"anyOf": [box, {"type": "null"}]}):
            gaps.add("anyOf")
        if not shows(_word(1), {"type": "integer", "enum": [1], "default": 1}):
            gaps.add("default of a choice")
        return gaps

    def _try(self, turns: str, style: CallStyle | None = None) -> str | None:
        messages: list[Message] = []
        words: list[str] = []

        def word() -> str:
            words.append(_word(len(words)))
            return words[-1]

        for letter in turns:
            if letter in _ROLES:
                role = _ROLES[letter]
                in_parts = (role, False) not in self.forms and ("user", False) not in self.forms
                messages.append({"role": role, "content": as_parts(word()) if in_parts else word()})
            elif letter == "e":
                messages.append({"role": "assistant", "content": ""})
            else:
                found = style or self.call_style
                messages += _exchange(letter, found or CallStyle(), word, words if found else [])
        tool = {"name": NAME} if "b" in turns else _TOOL
        text = self._shown(messages, words, tool if set(turns) - {*_ROLES, "e"} else None)
        # A call's text must not come after its result, as if it were the answer.
        if text and turns[1:2] in ("t", "r"):
            said, result = messages[1]["content"], messages[2]["content"]
            if text.find(said) > text.rfind(result):
                return None
        # Arguments must show neither as Python writes them, nor as JSON inside a string.
        if text and (f"'{KEY}': '{VALUE}" in text or f'\\"{VALUE}' in text):
            return None
        return text

    def _shown(
        self, messages: list[Any], words: list[str], tool: Mapping[str, Any] | None = None
    ) -> str | None:
        # A template that is meant for tools may fail without any.
        for function in [tool] if tool else [None, _TOOL]:
            try:
                text = self._render(
                    messages, [{"type": "function", "function": function}] if function else None
                )
            except InvalidPrompt:
                continue
            return text if all(word in text for word in words) else None
        return None


def _exchange(
    letter: str, style: CallStyle, word: Callable[[], str], words: list[str]
) -> list[Message]:
    turn: dict[str, Any] = {"role": "assistant", "content": style.no_content, "tool_calls": []}
    if letter in "tr":
        turn["content"] = word()
    if letter == "k":
        turn["content"] = [{"type": "thinking", "thinking": word()}]
    if letter == "r":
        turn |= dict.fromkeys(("thinking", "reasoning_content"), _THOUGHT)
    results: list[Message] = []
    for number in range(2 if letter == "p" else 1):
        value = VALUE + "_too" * number
        arguments = f'{{"{KEY}": "{value}"}}' if style.arguments_as_text else {KEY: value}
        id = f"call_0123456789abcde{number}" if letter == "i" else f"abcd1234{number}"
        function = {"name": NAME, "arguments": arguments}
        turn["tool_calls"].append({"id": id, "type": "function", "function": function})
        words.append(value)
        name = {} if letter == "c" else {"name": NAME}
        results.append({"role": "tool", "tool_call_id": id, "content": word(), **name})
    return [turn, *results]
