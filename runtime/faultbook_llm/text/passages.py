"""Turns texts, and pairs of them, into an encoder's tokens as sentence-transformers does."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice

from faultbook_errors import ContextOverflow, InvalidPrompt

from ..checkpoint.recipe import Recipe
from ..request.encoded import UNORDERED, Passage
from .tokenizer import Tokenizer

# Texts are tokenized so many at a time, which the library spreads over its threads.
_BATCH = 256
# Tokenizing takes many times a text's size in memory, so a longer text is tried in part.
_ALWAYS_WHOLE = 1 << 13


class Passages:
    def __init__(self, tokenizer: Tokenizer, recipe: Recipe, limit: int, truncate: bool) -> None:
        self._tokenizer, self._recipe, self._limit = tokenizer, recipe, limit
        self._truncate = truncate

    def texts(self, texts: Iterable[str], prompt: str | None) -> Iterator[Passage]:
        """`prompt` is the name of one of the checkpoint's."""
        known = self._recipe.prompts
        if prompt is not None and not (isinstance(prompt, str) and prompt in known):
            raise InvalidPrompt.UnknownName(repr(prompt), ", ".join(known))
        prefix = self._recipe.default_prompt if prompt is None else known[prompt]
        before, _, after, _ = self._tokenizer.frame(pair=False)
        own = len(before) + len(self._tokenizer.encode(prefix, framed=False)) if prefix else 0
        room = self._room(len(before) + len(after))
        for index, (ids, whole) in enumerate(self._tokenized(_checked(texts), prefix)):
            if len(ids) > room and not self._truncate:
                raise self._overflow(index, len(ids) - room, whole)
            ids = before + ids[:room] + after
            yield Passage(ids, second=len(ids), prompt=own)

    def pairs(self, query: str, documents: Iterable[str]) -> Iterator[Passage]:
        if not isinstance(query, str):
            raise InvalidPrompt.QueryNotText(type(query).__name__)
        ((first, all_of_query),) = self._tokenized(iter([query]), self._recipe.default_prompt)
        before, between, after, second_length = self._tokenizer.frame(pair=True)
        room = self._room(len(before) + len(between) + len(after))
        for index, (second, whole) in enumerate(self._tokenized(_checked(documents), "")):
            if (excess := len(first) + len(second) - room) > 0 and not self._truncate:
                raise self._overflow(index, excess, whole and all_of_query)
            # The longer of the two gives way first, until they have half the room each.
            half = room // 2 + room % 2 * (len(first) > len(second))
            start = first[: max(room - len(second), half)]
            rest = second[: room - len(start)]
            ids = before + start + between + rest + after
            marked = 0 if second_length is None else len(rest) + second_length
            yield Passage(ids, second=len(ids) - marked)

    def _room(self, frame: int) -> int:
        if frame >= self._limit:
            raise ContextOverflow(frame + 1, self._limit)
        return self._limit - frame

    def _overflow(self, index: int, excess: int, counted: bool) -> ContextOverflow:
        case = ContextOverflow.Text if counted else ContextOverflow.TextAtLeast
        return case(tokens=self._limit + excess, limit=self._limit, index=index)

    def _tokenized(self, texts: Iterator[str], prefix: str) -> Iterator[tuple[list[int], bool]]:
        """Each text's tokens, and whether those are all. If not, they are still past the limit."""
        length = 4 * self._limit + _ALWAYS_WHOLE
        while batch := list(islice(texts, _BATCH)):
            starts = self._tokenizer.encode_all([prefix + text[:length] for text in batch])
            for text, ids in zip(batch, starts, strict=True):
                taken = length
                # The cut may have changed the last few tokens.
                while taken < len(text) and len(ids) < 2 * self._limit + 64:
                    taken *= 2
                    (ids,) = self._tokenizer.encode_all([prefix + text[:taken]])
                whole = taken >= len(text)
                yield ids if whole else ids[: len(ids) // 2 + 16], whole


def _checked(texts: Iterable[object]) -> Iterator[str]:
    # A table would give the names of its columns.
    is_table = getattr(texts, "ndim", 1) != 1
    if is_table or isinstance(texts, (str, bytes, *UNORDERED)) or not isinstance(texts, Iterable):
        raise InvalidPrompt.NotTexts(type(texts).__name__)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise InvalidPrompt.NotText(index, type(text).__name__)
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InvalidPrompt.TextNotUnicode(index, json.dumps(text[error.start])) from error
        yield text
