"""Renders a conversation with the checkpoint's Jinja template, in a sandbox."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property, partial
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

from faultbook_errors import (
    FaultbookError,
    InvalidPrompt,
    MissingChatTemplate,
    ModelError,
    ToolsNotSupported,
)

from ..checkpoint.config import Config
from ..checkpoint.container import Container
from .messages import Content, Message, as_parts, as_text
from .spellings import SECRET, Spellings, reveal
from .tokenizer import Tokenizer
from .tools import Tool

if TYPE_CHECKING:
    import jinja2

# These tags only mark text for training.
_GENERATION_TAGS = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")
# Text that a template looks for, as in `content.split('</think>')` or `'</think>' in content`.
_SEARCHES = re.compile(r"""split\(\s*(["'])([^"']+)\1|(["'])([^"']+)\3\s+(?:not\s+)?in\s""")
_END_MARK = f"END{SECRET[::-1]} "
_UNSET = MappingProxyType({"tools": None, "documents": None})
_PROBE, _FILLER = "70431986", "Hello"
# The shortest conversation in which each role may speak.
_PROBE_ROLES = {"user": ["user"], "system": ["system", "user"]}
_PROBE_ROLES |= {"assistant": ["user", "assistant", "user"]}


class ChatTemplate:
    def __init__(self, container: Container, tokenizer: Tokenizer, name: str = "default") -> None:
        """A checkpoint may have templates of several names."""
        self._model = container.path
        self._tokenizer = tokenizer
        self._path, self.source = _find_source(container, name)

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
            given = _hidden({**(variables or {}), "tools": tools}, for_others)
            masked = [
                _hidden(self._adapted(m), for_assistant if m["role"] == "assistant" else for_others)
                for m in messages
            ]
        except RecursionError as error:
            raise InvalidPrompt.TooDeep() from error
        render = partial(self._render, masked, to_answer=not continues)
        text = render(variables=given)
        # A template that fails without tools does use them.
        with suppress(InvalidPrompt):
            if tools and text == render(variables=given | {"tools": None}):
                raise ToolsNotSupported()
        if continues:
            text, mark, rest = text.rpartition(_END_MARK.strip())
            if not mark:
                raise InvalidPrompt.NothingToContinue()
            # A template that trims the mark's space would have trimmed the message's too.
            text = text if rest.startswith(" ") else text.rstrip()
        return self._tokenizer.encode_rendered(text)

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
        self,
        messages: Sequence[Message],
        *,
        to_answer: bool = True,
        variables: Mapping[str, Any] = _UNSET,
    ) -> str:
        template = self._template
        given = {"messages": messages, "add_generation_prompt": to_answer}
        try:
            return template.render({**self._tokenizer.named, **_UNSET, **variables, **given})
        except FaultbookError:
            raise
        except Exception as error:
            raise InvalidPrompt.TemplateFails(str(error)) from error

    @cached_property
    def _probes(self) -> dict[tuple[str, bool], str]:
        """Trial prompts by role and by whether its content was parts, for the forms that work.

        Templates take text, parts or both, and many render the wrong form as nonsense without
        complaint. Only trying them tells.
        """
        found: dict[tuple[str, bool], str] = {}
        for role, roles in _PROBE_ROLES.items():
            filler = _FILLER if ("user", False) in found else as_parts(_FILLER)
            for in_parts, probe in (False, _PROBE), (True, as_parts(_PROBE)):
                messages = [{"role": r, "content": probe if r == role else filler} for r in roles]
                try:
                    text = self._render(messages, to_answer=False)
                except InvalidPrompt:
                    continue
                if _PROBE in text and not (in_parts and repr(probe[0]) in text):
                    found[role, in_parts] = text
        return found

    def _adapted(self, message: Message) -> Message:
        """The message as it is, unless the template takes its content only in the other form."""
        role, content = message["role"], message["content"]
        if (role, False) not in self._probes and (role, True) not in self._probes:
            role = "user"
        takes_text, takes_parts = ((role, in_parts) in self._probes for in_parts in (False, True))
        if takes_parts and not takes_text:
            content = as_parts(content)
        elif takes_text and not takes_parts:
            content = as_text(content)
        return {**message, "content": content}

    @cached_property
    def _controls(self) -> tuple[Spellings, Spellings]:
        """What stays text in an assistant's message, and in any other.

        An assistant keeps the tokens that it writes itself, such as `</think>`: templates look
        for them in its earlier answers.
        """
        specials, markup = self._tokenizer.specials.values(), self._tokenizer.markup
        turns = "".join(self._probes.values())
        source = self.source or ""
        written = [token for token in markup if token in turns or token in source]
        sought = {found[2] or found[4] for found in _SEARCHES.finditer(source)}
        sought |= {closing.replace("</", "<") for closing in sought}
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
