"""Renders a conversation with the checkpoint's Jinja template, in a sandbox."""

import json
import re
import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from faultbook_errors import FaultbookError, InvalidPrompt, MissingChatTemplate, ModelError

from ...checkpoint.config import Config
from ...checkpoint.files import read_text
from .messages import Message
from .tokenizer import Tokenizer

if TYPE_CHECKING:
    import jinja2

# These tags only mark text for training.
_GENERATION_TAGS = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")


def named_tokens(folder: Path) -> dict[str, str]:
    """`bos_token`, `eos_token` and their like, spelt out."""
    tokens = {}
    for file in ("special_tokens_map.json", "tokenizer_config.json"):
        for key, value in Config.read(folder / file, optional=True).values.items():
            text = value.get("content") if isinstance(value, dict) else value
            if key.endswith("_token") and isinstance(text, str):
                tokens[key] = text
    return tokens


class ChatTemplate:
    def __init__(self, folder: Path, tokenizer: Tokenizer) -> None:
        self._folder = folder
        self._tokenizer = tokenizer
        self._tokens = named_tokens(folder)
        self._path, self._source = _find_source(folder)

    @cached_property
    def _template(self) -> "jinja2.Template":
        from jinja2 import TemplateError
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        if self._source is None:
            raise MissingChatTemplate(str(self._folder))
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals["raise_exception"] = _refuse
        environment.globals["strftime_now"] = lambda form: datetime.now().strftime(form)
        source = _GENERATION_TAGS.sub(
            lambda tag: tag[1] + ("endif" if tag[2] else "if true") + tag[3], self._source
        )
        try:
            return environment.from_string(source)
        except (TemplateError, RecursionError) as error:
            raise ModelError(error, path=str(self._path), key="chat_template") from error

    def encode(self, messages: Sequence[Message]) -> list[int]:
        """The prompt for the assistant's next turn.

        Only the template can produce special tokens. Their spelling within a message stays
        text, so that no user can forge a turn.
        """
        specials, mark = self._tokenizer.specials, secrets.token_hex(8)
        hidden: list[str] = []

        def hide(found: re.Match[str]) -> str:
            hidden.append(found[0])
            return f"{mark}{len(hidden) - 1}{mark}"

        def masked(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {key: masked(item) for key, item in value.items()}
            if isinstance(value, list | tuple):
                return [masked(item) for item in value]
            return specials.sub(hide, value) if isinstance(value, str) else value

        rendered = self._render(masked(list(messages)))
        if not hidden:
            return self._tokenizer.encode(rendered, framed=False)
        ids = []
        for i, piece in enumerate(re.split(f"({specials.pattern})", rendered)):
            text = re.sub(f"{mark}([0-9]+){mark}", lambda found: hidden[int(found[1])], piece)
            ids += self._tokenizer.encode(text, framed=False, literal=i % 2 == 0)
        return ids

    def _render(self, messages: list[Message]) -> str:
        template = self._template
        try:
            return template.render(messages=messages, add_generation_prompt=True, **self._tokens)
        except FaultbookError:
            raise
        except Exception as error:
            raise InvalidPrompt(f"the chat template fails on it: {error}") from error


def _find_source(folder: Path) -> tuple[Path, str | None]:
    path = folder / "chat_template.jinja"
    if path.exists():
        return path, read_text(path).replace("\r\n", "\n")
    for file in ("tokenizer_config.json", "chat_template.json"):
        config = Config.read(folder / file, optional=True)
        if isinstance(config.get("chat_template"), list):
            for named in config.items("chat_template", dict):
                if named.get("name") == "default":
                    return config.path, Config(named, config.path).text("template")
        elif "chat_template" in config:
            return config.path, config.text("chat_template")
    return path, None


def _to_json(value: object, **options: Any) -> str:
    # Jinja's own filter escapes HTML, which models were not trained on.
    return json.dumps(value, **{"ensure_ascii": False, **options})


def _refuse(message: object) -> NoReturn:
    raise InvalidPrompt(f"the chat template refuses it: {message}")
