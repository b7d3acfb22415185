"""Turns text, conversations and pictures into prompts, with whatever the checkpoint has for it."""

import copy
import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from faultbook_errors import (
    ContextOverflow,
    FaultbookError,
    InvalidPrompt,
    InvalidVisionKernel,
    MissingTokenizer,
)

from .._extras import needs_extra
from ..checkpoint.container import Container
from ..models.tower import Tile
from ..models.vision import VisionSpec
from ..request.encoded import UNORDERED, Encoded
from ..request.grammar import Vocabulary
from .chat_template import ChatTemplate
from .margins import with_margins
from .messages import Message, split_pictures
from .replies.template import ResponseTemplate, read_template
from .tokenizer import Tokenizer, read_tokenizer
from .tools import Tool

if TYPE_CHECKING:
    from .tiling import Tiler

Prompt = str | Iterable[int]

_ALWAYS_WHOLE = 1 << 17


class Processor:
    """The tokenizer, the chat template and the picture settings, as transformers groups them."""

    def __init__(
        self,
        container: Container,
        vision: VisionSpec | FaultbookError,
        context: int,
        tokenizer: Tokenizer | None = None,
    ) -> None:
        """`vision` is the tower, or the reason why pictures are refused.

        `tokenizer` is the container's, if that has been read already.
        """
        self._vision = vision
        self._context = context
        self.tokenizer = tokenizer or read_tokenizer(container)
        self._container = container = container.in_memory()
        self._template = ChatTemplate(container, self.tokenizer) if self.tokenizer else None

        # The three places disagree in many checkpoints, and a token from any of them ends a turn.
        config = container.document("config.json")
        generation = container.document("generation_config.json")
        sources = config, config.section("text_config"), generation
        self.stop_ids = {token for s in sources for token in s.items("eos_token_id", int)}
        if self.tokenizer:
            ending = self.tokenizer.token_id(self.tokenizer.named.get("eos_token", ""))
            self.stop_ids |= {ending} - {None}
        self.generation_config = generation
        # The model's makers found that it writes these by mistake.
        self.suppressed_ids = generation.items("suppress_tokens", int)

    @property
    def vocabulary(self) -> Vocabulary:
        """It is empty if there is no tokenizer, and then grammars are refused before it is used."""
        return self.tokenizer.vocabulary if self.tokenizer else Vocabulary("{}", {}, {}, 0, "")

    def required_tokenizer(self) -> Tokenizer:
        if self.tokenizer is None:
            raise MissingTokenizer(str(self._container.path))
        return self.tokenizer

    def ids(self, prompt: Prompt) -> list[int]:
        if isinstance(prompt, str):
            return self.required_tokenizer().encode(prompt)
        if isinstance(prompt, bytes | bytearray):
            raise InvalidPrompt.Bytes()
        if isinstance(prompt, UNORDERED):
            raise InvalidPrompt.Unordered(type(prompt).__name__)
        try:
            return [operator.index(token) for token in prompt]
        except TypeError as error:
            raise InvalidPrompt.NotTokens(str(error)) from error

    def refuse_if_too_long(self, text: str) -> None:
        """Tokenizing takes many times a text's size in memory, so a long one is tried in part."""
        length = 4 * self._context + _ALWAYS_WHOLE
        while 2 * length < len(text):
            # The cut may have changed the last few tokens.
            if (tokens := len(self.ids(text[:length]))) > 2 * self._context:
                raise ContextOverflow.AtLeast(tokens // 2, self._context)
            length *= 2

    def encode(self, prompt: Prompt, pictures: Sequence[object] = ()) -> Encoded:
        """The prompt has a placeholder for each picture, which becomes that picture's tokens."""
        if not isinstance(pictures, list | tuple):
            raise InvalidPrompt.ImagesNotList()
        if not (pictures or isinstance(self._vision, VisionSpec)):
            return Encoded(self.ids(prompt))
        spec, ids = self._tower(), self.ids(prompt)
        # A fault in the processor's settings comes first, as no prompt could mend it.
        tiler = self._tiler if pictures else None
        if (places := ids.count(spec.placeholder)) != len(pictures):
            raise InvalidVisionKernel.PictureCount(len(pictures), places)
        ids, tiles = self._expanded(tiler, ids, pictures) if tiler else (ids, [])
        return Encoded.with_tiles(ids, tiles, spec)

    @cached_property
    def response_template(self) -> ResponseTemplate:
        templates = [template for template in (self._tool_template, self._template) if template]
        source = "".join(template.source or "" for template in templates)
        config = self._container.document("tokenizer_config.json")
        return read_template(config, source, templates[0].sample)

    @cached_property
    def _tool_template(self) -> ChatTemplate | None:
        own = ChatTemplate(self._container, self.required_tokenizer(), "tool_use")
        return own if own.source else None

    def encode_chat(
        self,
        messages: Sequence[Message],
        tools: Sequence[Tool] | None = None,
        variables: Mapping[str, Any] | None = None,
        continues: bool = False,
    ) -> Encoded:
        messages, pictures = split_pictures(messages)
        if pictures:
            self._tower()
        if self._template is None:
            raise MissingTokenizer(str(self._container.path))
        template = (tools and self._tool_template) or self._template
        return self.encode(template.encode(messages, tools, variables, continues), pictures)

    def _tower(self) -> VisionSpec:
        if isinstance(self._vision, FaultbookError):
            raise copy.copy(self._vision)
        return self._vision

    @cached_property
    def _tiler(self) -> "Tiler":
        with needs_extra("vision"):
            from .tiling import TILERS

        spec = self._tower()
        return TILERS[spec.family](self._container, spec)

    def _expanded(
        self, tiler: "Tiler", ids: list[int], pictures: Sequence[object]
    ) -> tuple[list[int], list[Tile]]:
        from .pictures import open_picture

        placeholder = tiler.spec.placeholder
        if tiler.margin:
            ids = with_margins(ids, placeholder, tiler.margin, self.tokenizer)
        remaining = enumerate(pictures, 1)
        expanded: list[int] = []
        tiles: list[Tile] = []
        for token in ids:
            if token != placeholder:
                expanded.append(token)
                continue
            # Checked as it grows, so that a flood of pictures is not decoded to no purpose.
            if len(expanded) > self._context:
                raise ContextOverflow(len(expanded), self._context)
            number, source = next(remaining)
            cut, tokens = tiler.cut(open_picture(source, number))
            if isinstance(tokens, str):
                tokens = self.required_tokenizer().encode(tokens, framed=False)
            tiles += cut
            expanded += tokens
        return expanded, tiles
