"""The built-in layouts of replies. One description gives a format's parser and its grammar."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import regex

from .python import PythonSyntax
from .syntax import BareSyntax, JsonSyntax, Syntax
from .tags import PairSyntax, TagSyntax


@dataclass(frozen=True)
class CallFormat:
    # The format is considered for a chat template whose source has all of these.
    holds: tuple[str, ...]
    # The text before and after the arguments, as the model was trained to write it.
    opening: str
    closing: str = ""
    syntax: Syntax = field(default_factory=JsonSyntax)
    # If the opening has no `$name`, a call is a JSON object with its name, and this key. With no
    # key, it is its name and then its arguments.
    arguments_key: str = "arguments"
    # Whether such calls come as one list.
    listed: bool = False
    # What lies between two calls. None means that a reply has room for only one.
    separator: str | None = ""
    # Patterns for other openings that models write. `$tool` matches only a given tool's name.
    variants: tuple[str, ...] = ()
    # An end-of-sequence token that follows a call. A grammar need not write it.
    end_token: str = ""
    # How a turn writes the text that comes before its calls.
    preamble: str = "$text"

    @property
    def is_enveloped(self) -> bool:
        return "$name" not in self.opening

    @property
    def turn_mark(self) -> str:
        """The first mark of a turn that has only calls, as a chat template writes it."""
        return regex.split(r"(?<=[]>{])", self.preamble.partition("$")[0] or self.opening or "{")[0]

    @property
    def parts(self) -> tuple[str, str, str, str, str]:
        """The text before all calls, before a name, before arguments, after them and after all."""
        if not self.is_enveloped:
            before, between = self.opening.split("$name")
            return "", before, between, self.closing, ""
        key = self.arguments_key
        before, between, after = ('{"name": "', f'", "{key}": ', "}") if key else ("", "", "")
        if self.listed:
            return f"{self.opening}[", before, between, after, f"]{self.closing}"
        return "", self.opening + before, between, after + self.closing, ""

    def pattern(self, tools: Collection[str], *, exact: bool) -> str:
        """What opens a call. With `exact`, only the text that a grammar enforces does."""
        own = regex.escape(self.opening, literal_spaces=True).replace(r"\$name", "$name")
        if exact:
            options = [own or f"(?={regex.escape(self.parts[1])})"]
        else:
            options = [*self.variants, *filter(None, [regex.sub(r"\\\n", r"\\s*", own)])]
        given = "|".join(map(regex.escape, sorted(tools, key=len, reverse=True))) or "(?!)"
        names = {"$name": rf"{given}|[\w.-]+", "$tool": given}
        opening = regex.sub(
            r"\$name|\$tool", lambda m: rf"(?P<name>{names[m[0]]})(?![\w.-])", "|".join(options)
        )
        return f"(?:{opening})(?={self.syntax.begins})"

    def write(self, calls: Sequence[Mapping[str, Any]]) -> str | None:
        """None if its syntax cannot."""
        (start, before, between, after, end), texts = self.parts, []
        for call in calls:
            if (arguments := self.syntax.write(call["arguments"])) is None:
                return None
            texts.append(before + call["name"] + between + arguments + after)
        return start + (self.separator or "").join(texts) + end


_TURN, _CHANNEL = r"(<\|start\|>assistant)?", r"<\|channel\|>"
_HEADER_END = rf"({_CHANNEL}|<\|constrain\|>|[\w ])*<\|message\|>"

CALL_FORMATS = {
    "gpt-oss": CallFormat(
        ("<|channel|>commentary",),
        "<|channel|>commentary to=functions.$name <|constrain|>json<|message|>",
        separator=None,
        end_token="<|call|>",
        variants=(rf"{_TURN}({_CHANNEL}\w+)? to=(functions\.$name|$tool){_HEADER_END}",),
        preamble="<|start|>assistant<|channel|>commentary<|message|>$text<|end|>",
    ),
    "Gemma 4": CallFormat(
        ("<|tool_call>call:",), "<|tool_call>call:$name", "<tool_call|>", BareSyntax('<|"|>')
    ),
    "Qwen3-Coder": CallFormat(
        ("<tool_call>", "<function=", "<parameter="),
        "<tool_call>\n<function=$name>\n",
        "\n</tool_call>",
        TagSyntax(),
        separator="\n",
        variants=("<function=$tool>",),
    ),
    "GLM-4.7": CallFormat(
        ("</arg_key><arg_value>",), "<tool_call>$name", "</tool_call>", PairSyntax("")
    ),
    "GLM-4.5": CallFormat(
        ("<arg_key>",), "<tool_call>$name\n", "</tool_call>", PairSyntax("\n"), separator="\n"
    ),
    "LFM2": CallFormat(
        ("<|im_start|>", "List of tools: "),
        "<|tool_call_start|>",
        "<|tool_call_end|>",
        PythonSyntax(),
        arguments_key="",
        listed=True,
        separator=", ",
    ),
    "Nemotron": CallFormat(
        ("<TOOLCALL>",), "<TOOLCALL>", "</TOOLCALL>", listed=True, separator=", "
    ),
    "Granite 3": CallFormat(
        ("<|tool_call|>",), "<|tool_call|>", listed=True, separator=", ", variants=("<tool_call>",)
    ),
    "Hermes": CallFormat(("<tool_call>",), "<tool_call>\n", "\n</tool_call>", separator="\n"),
    "Mistral Small": CallFormat(
        ("[TOOL_CALLS]", "[ARGS]"),
        "[TOOL_CALLS]$name[ARGS]",
        variants=(r"\[TOOL_CALLS\]$name\[CALL_ID\]\w+\[ARGS\]",),
    ),
    "Mistral": CallFormat(("[TOOL_CALLS]",), "[TOOL_CALLS]", listed=True, separator=", "),
    "Llama 3": CallFormat(
        ("ipython",),
        "",
        arguments_key="parameters",
        separator=None,
        variants=(r"<\|python_tag\|>", r'(?=\{\s*"(name|type)")'),
    ),
}

# Each of these is a field of a `response_template`, under the text that a chat template must hold.
REASONING: dict[str, dict[str, Any]] = {
    "</arg_key><arg_value>": {"open": "<think>", "close": "</think>", "after": ""},
    "<arg_key>": {"open": ["\n<think>", "<think>"], "close": "</think>", "after": "\n"},
    "</think>": {"open": "<think>", "close": "</think>"},
    "[THINK]": {"open": "[THINK]", "close": "[/THINK]"},
    "<|channel>thought": {"open": "<|channel>thought\n", "close": "<channel|>"},
    "<|channel|>analysis": {"open": "<|channel|>analysis<|message|>", "close": "<|end|>"},
}
ANSWERS = {
    "<|channel|>final": {
        "open": "<|channel|>final<|message|>",
        "open_pattern": rf"{_TURN}{_CHANNEL}(final|commentary){_HEADER_END}",
        "close": "<|end|>",
    }
}
# What a model writes after the mark that ends its reasoning, unless its field has an `after`.
# It is no part of the answer.
AFTER_REASONING = {"</think>": "\n\n", "<|end|>": "<|start|>assistant"}
