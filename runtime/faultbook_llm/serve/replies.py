"""Answers in OpenAI's shapes, whole and in chunks."""

import secrets
import time
from abc import ABC, abstractmethod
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

    def __init__(self, model: str, tokenizer: Tokenizer | None, token_ids: bool) -> None:
        self._head = {
            "id": f"{self.prefix}-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": model,
        }
        self._tokenizer = tokenizer
        # Without a tokenizer, ids are all that there is to give.
        self._token_ids = token_ids or tokenizer is None

    def whole(self, choices: list[list[Step]], usage: Json) -> Json:
        described = [self._choice(steps, streamed=False) for steps in choices]
        return {**self._head, "object": self.whole_kind, "choices": described, "usage": usage}

    def chunk(self, choices: list[Json], **more: object) -> Json:
        return {**self._head, "object": self.chunk_kind, "choices": choices, **more}

    def opening(self, count: int) -> list[Json]:
        """The choices that are streamed before any token."""
        return []

    def streamed(self, step: Step) -> Json:
        return self._choice([step], streamed=True)

    def _choice(self, steps: list[Step], streamed: bool) -> Json:
        choice = {
            "index": steps[0].choice,
            **self._text("".join(step.text for step in steps), streamed),
            "logprobs": self._logprobs(steps) if steps[0].token.logprobs else None,
            "finish_reason": steps[-1].finish_reason,
        }
        if self._token_ids:
            choice["token_ids"] = [step.token.id for step in steps]
        return choice

    def _spell(self, token: int) -> str:
        text = self._tokenizer.decode([token], specials=True) if self._tokenizer else ""
        # Parts of characters would all look alike.
        return text if text and "\ufffd" not in text else f"token_id:{token}"

    @abstractmethod
    def _text(self, text: str, streamed: bool) -> Json: ...

    @abstractmethod
    def _logprobs(self, steps: list[Step]) -> Json: ...


class TextReply(Reply):
    prefix, whole_kind, chunk_kind = "cmpl", "text_completion", "text_completion"

    def _text(self, text: str, streamed: bool) -> Json:
        return {"text": text}

    def _logprobs(self, steps: list[Step]) -> Json:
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

    def _logprobs(self, steps: list[Step]) -> Json:
        return {
            "content": [
                self._entry(step.token.id, found.chosen)
                | {"top_logprobs": [self._entry(*pair) for pair in found.top.items()]}
                for step in steps
                if (found := step.token.logprobs)
            ]
        }

    def _entry(self, token: int, logprob: float) -> Json:
        text = self._spell(token)
        spelt = None if text == f"token_id:{token}" else list(text.encode())
        return {"token": text, "logprob": max(logprob, _IMPOSSIBLE), "bytes": spelt}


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
