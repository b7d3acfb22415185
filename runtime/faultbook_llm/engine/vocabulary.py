"""A checkpoint's tokenizer, chat template and end tokens, any of which may be absent."""

import operator
from collections.abc import Iterable, Sequence
from pathlib import Path

from faultbook_errors import InvalidPrompt, MissingTokenizer

from ..checkpoint.config import Config
from .chat_template import ChatTemplate, Message, named_tokens
from .tokenizer import Tokenizer

Prompt = str | Iterable[int]


class Vocabulary:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        path = folder / "tokenizer.json"
        self.tokenizer = Tokenizer(path) if path.exists() else None
        self._template = ChatTemplate(folder, self.tokenizer) if self.tokenizer else None

        # The three places disagree in many checkpoints, and a token from any of them ends a turn.
        config = Config.read(folder / "config.json")
        generation = Config.read(folder / "generation_config.json", optional=True)
        sources = config, config.section("text_config"), generation
        self.stop_ids = {token for s in sources for token in s.items("eos_token_id", int)}
        if self.tokenizer and (name := named_tokens(folder).get("eos_token")):  # noqa: SIM102
            if (token := self.tokenizer.token_id(name)) is not None:
                self.stop_ids.add(token)

    def required_tokenizer(self) -> Tokenizer:
        if self.tokenizer is None:
            raise MissingTokenizer(str(self._folder))
        return self.tokenizer

    def encode(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, str):
            return self.required_tokenizer().encode(prompt)
        try:
            if isinstance(prompt, bytes | bytearray):
                raise TypeError("got bytes")
            return [operator.index(token) for token in prompt]
        except TypeError as error:
            raise InvalidPrompt(f"a prompt is text or a list of token ids ({error})") from error

    def encode_chat(self, messages: Sequence[Message]) -> list[int]:
        if self._template is None:
            raise MissingTokenizer(str(self._folder))
        return self._template.encode(messages)
