"""Renders a conversation with the checkpoint's Jinja template, in a sandbox."""

import json
import re
import reprlib
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from faultbook_errors import (
    FaultbookError,
    InvalidPrompt,
    MissingChatTemplate,
    ModelError,
)

from ..checkpoint.config import Config
from ..checkpoint.container import Container
from .checking import Checker
from .messages import Content, Message, as_parts
from .probes import KEY, NAME, VALUE, Probes
from .replies.fields import ToolCall
from .replies.formats import CallFormat
from .replies.template import Sample, call_format
from .reshaping import Reshaped
from .spellings import SECRET, Spellings, disguised, reveal
from .tokenizer import Tokenizer
from .tools import Tool

if TYPE_CHECKING:
    import jinja2

# These tags only mark text for training.
_GENERATION_TAGS = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")
# Text that a template looks for, as in `content.split('</think>')` or `'</think>' in content`.
_SEARCHES = re.compile(r"""split\(\s*(["'])([^"']+)\1|(["'])([^"']+)\3\s+(?:not\s+)?in\s""")
_END_MARK = f"END{SECRET[::-1]} "


class ChatTemplate:
    def __init__(self, container: Container, tokenizer: Tokenizer, name: str = "default") -> None:
        """A checkpoint may have templates of several names."""
        self._model = container.path
        self._tokenizer = tokenizer
        self._path, self.source = _find_source(container, name)
        self._probes = Probes(
            lambda messages, tools: self._render(messages, {"tools": tools}, False)
        )
        self._sought = {found[2] or found[4] for found in _SEARCHES.finditer(self.source or "")}
        self._checker = Checker(self._sought)

    @cached_property
    def sample(self) -> Sample | None:
        """How the template writes a past call, if it does."""
        text = self._probes.written_call
        return (ToolCall(NAME, {KEY: VALUE}), text) if text else None

    def encode(
        self,
        messages: Sequence[Message],
        tools: Sequence[Tool] | None = None,
        variables: Mapping[str, Any] | None = None,
        continues: bool = False,
    ) -> list[int]:
        """The prompt for the assistant's next turn, or for going on with the last message.

        Only the template can produce control tokens. Their spelling within a message stays
        text, so that no user can forge a turn.
        """
        for_assistant, for_others = self._controls
        if not isinstance(variables, Mapping | None) or {*map(type, variables or ())} - {str}:
            raise InvalidPrompt.TemplateVariables()
        if continues:
            *earlier, last = messages
            messages = [*earlier, {**last, "content": _with_end_mark(last["content"])}]
        try:
            given, tools = _hidden((dict(variables or {}), tools), for_others)
            masked = [
                self._answer(_hidden(m, for_assistant))
                if m["role"] == "assistant"
                else _hidden(m, for_others)
                for m in messages
            ]
        except RecursionError as error:
            raise InvalidPrompt.TooDeep() from error

        def render(messages: Sequence[Message], tools: Sequence[Tool] | None) -> str:
            has_calls = any("tool_calls" in message for message in messages)
            shaped = Reshaped(messages, tools, self._probes, self._form if has_calls else None)
            return shaped.finish(
                self._render(shaped.messages, given | {"tools": shaped.tools}, not continues)
            )

        text = render(masked, tools)
        if continues and _END_MARK.strip() not in text:
            raise InvalidPrompt.NothingToContinue()
        self._checker.check(text, masked, tools, render, (reprlib.repr(given), continues))
        if continues:
            text, _, rest = text.rpartition(_END_MARK.strip())
            # A template that trims the mark's space would have trimmed the message's too.
            text = text if rest.startswith(" ") else text.rstrip()
        return self._tokenizer.encode_rendered(text)

    def _answer(self, message: Message) -> Message:
        """A template drops all that comes before a `</think>`, even where one is only spoken of."""
        content = message["content"]
        for closing in self._sought:
            if closing.startswith("</") and isinstance(content, str):
                content = _with_mentions_hidden(content, closing)
        return {**message, "content": content}

    @cached_property
    def _template(self) -> "jinja2.Template":
        from jinja2 import TemplateError
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        if self.source is None:
            raise MissingChatTemplate(str(self._model))
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals["raise_exception"] = _refuse
        environment.globals["strftime_now"] = lambda format: datetime.now().strftime(format)
        source = _GENERATION_TAGS.sub(
            lambda tag: tag[1] + ("endif" if tag[2] else "if true") + tag[3], self.source
        )
        try:
            return environment.from_string(source)
        except (TemplateError, RecursionError) as error:
            raise ModelError(error, path=str(self._path), key="chat_template") from error

    def _render(
        self, messages: Sequence[Message], variables: Mapping[str, Any], to_answer: bool
    ) -> str:
        template = self._template
        given = {"messages": messages, "add_generation_prompt": to_answer}
        try:
            return template.render(
                {**self._tokenizer.named, "documents": None, **variables, **given}
            )
        except FaultbookError:
            raise
        except Exception as error:
            raise InvalidPrompt.TemplateFails(str(error)) from error

    @cached_property
    def _form(self) -> CallFormat | None:
        return call_format(self.source or "", self.sample)

    @cached_property
    def _controls(self) -> tuple[Spellings, Spellings]:
        """What stays text in an assistant's message, and in any other.

        An assistant keeps the tokens that it writes itself, such as `</think>`: templates look
        for them in its earlier answers.
        """
        specials, markup = self._tokenizer.specials.values(), self._tokenizer.markup
        turns = "".join(self._probes.forms.values())
        source = self.source or ""
        written = [token for token in markup if token in turns or token in source]
        sought = self._sought | {closing.replace("</", "<") for closing in self._sought}
        return (
            Spellings([*specials, *(t for t in written if t in turns and t not in sought)]),
            Spellings([*specials, *written]),
        )


def _with_end_mark(content: Content) -> Content:
    if isinstance(content, str):
        return content + _END_MARK
    *earlier, last = content or as_parts("")
    if last["type"] != "text":
        return [*content, *as_parts(_END_MARK)]
    return [*earlier, *as_parts(last["text"] + _END_MARK)]


def _with_mentions_hidden(text: str, closing: str) -> str:
    before, mark, after = text.partition(closing)
    opening = closing.replace("</", "<")
    is_quoted = opening in before or before.endswith((" ", "`", "'", '"', "("))
    if mark and is_quoted and not before.lstrip().startswith(opening):
        mark = disguised(closing)
    return before + mark + after.replace(closing, disguised(closing))


def _hidden(value: Any, controls: Spellings) -> Any:
    if isinstance(value, Mapping):
        return {_hidden(key, controls): _hidden(item, controls) for key, item in value.items()}
    if isinstance(value, list):
        return [_hidden(item, controls) for item in value]
    if isinstance(value, tuple):
        return tuple(_hidden(item, controls) for item in value)
    return controls.hide(value) if isinstance(value, str) else value


def _find_source(container: Container, name: str) -> tuple[Path, str | None]:
    own = "chat_template" if name == "default" else f"additional_chat_templates/{name}"
    path = container.source(f"{own}.jinja")
    if (text := container.text(f"{own}.jinja")) is not None:
        return path, text.replace("\r\n", "\n")
    for file in ("tokenizer_config.json", "chat_template.json"):
        config = container.document(file)
        if isinstance(config.get("chat_template"), list):
            for named in config.items("chat_template", dict):
                if named.get("name") == name:
                    return config.path, Config(named, config.path).text("template")
        elif isinstance(config.get("chat_template"), dict):
            if name in (templates := config.section("chat_template")):
                return config.path, templates.text(name)
        elif "chat_template" in config and name == "default":
            return config.path, config.text("chat_template")
    return path, None


def _to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | str | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    # Jinja's own filter escapes HTML, which models were not trained on.
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def _refuse(message: object) -> NoReturn:
    raise InvalidPrompt.TemplateRefuses(reveal(str(message)))
