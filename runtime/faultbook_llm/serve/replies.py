"""Answers in OpenAI's shapes, whole and in chunks."""

import secrets
import time
from abc import ABC, abstractmethod
from functools import lru_cache
from typing import Any, NamedTuple

from ..engine.prompts.tokenizer import Tokenizer
from ..engine.sequence import FinishReason, Token
from ..engine.stream import Completion

Json = dict[str, Any]
# JSON has no infinity. This is OpenAI's stand-in.
_IMPOSSIBLE = -9999.0


class Step(NamedTuple):
    """One token of one choice, and the text that it settles."""

    choice: int
    token: Token
    text: str
    # Where that text starts in the choice's.
    offset: int
    finish_reason: FinishReason | None


class Reply(ABC):
    prefix: str
    whole_kind: str
    chunk_kind: str

    def __init__(
        self, model: str, tokenizer: Tokenizer | None, token_ids: bool, streams_usage: bool
    ) -> None:
        self.streams_usage = streams_usage
        self._head = {
            "id": f"{self.prefix}-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": model,
        }
        self._tokenizer = tokenizer
        # Without a tokenizer, ids are all that there is to give.
        self._token_ids = token_ids or tokenizer is None

    def whole(self, usage: Json) -> Json:
        """All but the choices."""
        return {**self._head, "object": self.whole_kind, "usage": usage}

    def chunk(self, choices: list[Json]) -> Json:
        chunk = {**self._head, "object": self.chunk_kind, "choices": choices}
        return chunk | {"usage": None} if self.streams_usage else chunk

    def opening(self, count: int) -> list[Json]:
        """The choices that are streamed before any token."""
        return []

    def streamed(self, step: Step) -> Json:
        text, logprobs = self._text(step.text, streamed=True), step.token.logprobs
        choice = self._choice(step.choice, text, [step.token.id], step.finish_reason)
        return choice | {"logprobs": logprobs and self.logprobs([step])}

    def finished(self, index: int, whole: Completion) -> Json:
        """A choice, but for its log-probabilities."""
        text = self._text(whole.text, streamed=False)
        return self._choice(index, text, whole.token_ids, whole.finish_reason)

    def _choice(self, index: int, text: Json, ids: list[int], reason: FinishReason | None) -> Json:
        choice = {"index": index, **text, "finish_reason": reason}
        return choice | {"token_ids": ids} if self._token_ids else choice

    def _spell(self, token: int) -> str:
        return _spelling(self._tokenizer, token)[0]

    @abstractmethod
    def _text(self, text: str, streamed: bool) -> Json: ...

    @abstractmethod
    def logprobs(self, steps: list[Step]) -> Json:
        """Lists that have an item for each step."""


class TextReply(Reply):
    prefix, whole_kind, chunk_kind = "cmpl", "text_completion", "text_completion"

    def _text(self, text: str, streamed: bool) -> Json:
        return {"text": text}

    def logprobs(self, steps: list[Step]) -> Json:
        found = [step.token.logprobs for step in steps if step.token.logprobs]
        return {
            "tokens": [self._spell(step.token.id) for step in steps],
            "token_logprobs": [max(entry.chosen, _IMPOSSIBLE) for entry in found],
            "top_logprobs": [
                {self._spell(token): max(value, _IMPOSSIBLE) for token, value in entry.top.items()}
                for entry in found
            ],
            "text_offset": [step.offset for step in steps],
        }


class ChatReply(Reply):
    prefix, whole_kind, chunk_kind = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def opening(self, count: int) -> list[Json]:
        delta = {"role": "assistant", "content": ""}
        return [{"index": i, "delta": delta, "finish_reason": None} for i in range(count)]

    def _text(self, text: str, streamed: bool) -> Json:
        if streamed:
            return {"delta": {"content": text}}
        return {"message": {"role": "assistant", "content": text}}

    def logprobs(self, steps: list[Step]) -> Json:
        return {
            "content": [
                self._entry(step.token.id, found.chosen)
                | {"top_logprobs": [self._entry(*pair) for pair in found.top.items()]}
                for step in steps
                if (found := step.token.logprobs)
            ]
        }

    def _entry(self, token: int, logprob: float) -> Json:
        text, spelt = _spelling(self._tokenizer, token)
        return {"token": text, "logprob": max(logprob, _IMPOSSIBLE), "bytes": spelt}


@lru_cache(maxsize=1 << 14)
def _spelling(tokenizer: Tokenizer | None, token: int) -> tuple[str, tuple[int, ...] | None]:
    data = tokenizer.token_bytes(token) if tokenizer else None
    text = (data or b"").decode(errors="replace")
    # Parts of characters would all look alike.
    return text if text and text.encode() == data else f"token_id:{token}", tuple(
        data
    ) if data else None


def usage(completions: list[Completion], n: int) -> Json:
    """A prompt counts once, however many choices it has."""
    prompt = sum(completion.prompt_tokens for completion in completions[::n])
    cached = sum(completion.cached_tokens for completion in completions[::n])
    generated = sum(len(completion.token_ids) for completion in completions)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": generated,
        "total_tokens": prompt + generated,
        "prompt_tokens_details": {"cached_tokens": cached},
    }
