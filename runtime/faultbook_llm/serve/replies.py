"""Answers in OpenAI's shapes, whole and in chunks."""

import itertools
import json
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, NamedTuple

from ..api.transcript import Completion, Delta
from ..engine.sequence import FinishReason
from ..text.detokenizer import Detokenizer
from ..text.replies.fields import ToolCall
from ..text.tokenizer import Tokenizer

Json = dict[str, Any]
# JSON has no infinity. This is OpenAI's stand-in.
_IMPOSSIBLE = -9999.0
# Roughly what Python keeps for each log-probability.
LOGPROB_BYTES = 100


class Piece(NamedTuple):
    """One token of one choice."""

    choice: int
    delta: Delta
    # Where its text starts in the choice's.
    offset: int


class Reply(ABC):
    prefix: str

    def __init__(
        self, model: str, tokenizer: Tokenizer | None, token_ids: bool, streams_usage: bool
    ) -> None:
        self._streams_usage = streams_usage
        self._head: Json = {
            "id": f"{self.prefix}-{secrets.token_hex(12)}",
            "created": int(time.time()),
            "model": model,
        }
        self._tokenizer = tokenizer
        # Without a tokenizer, ids are all that there is to give.
        self._token_ids = token_ids or tokenizer is None

    def opening(self, count: int) -> list[Json]:
        """The events before any token."""
        return []

    def deltas(self, choice: int, delta: Delta) -> list[Delta]:
        """What to report for a token."""
        return [delta]

    def usage(self, completions: list[Completion], n: int) -> Json:
        """A prompt counts once, however many choices it has."""
        prompt = sum(completion.prompt_tokens for completion in completions[::n])
        cached = sum(completion.cached_tokens for completion in completions[::n])
        generated = sum(len(self._reported(completion).token_ids) for completion in completions)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": generated,
            "total_tokens": prompt + generated,
            "prompt_tokens_details": {"cached_tokens": cached},
        }

    def _reported(self, whole: Completion) -> Completion:
        return whole

    @abstractmethod
    def events(self, step: Piece) -> Iterator[Json]: ...

    @abstractmethod
    def closing(self, completions: list[Completion], usage: Json) -> Iterator[Json]: ...


class Choices(Reply):
    whole_kind: str
    chunk_kind: str

    def whole(self, usage: Json) -> Json:
        """All but the choices."""
        return {**self._head, "object": self.whole_kind, "usage": usage}

    def events(self, step: Piece) -> Iterator[Json]:
        delta = step.delta
        choice = self._choice(step.choice, self._piece(step), [delta.token_id], delta.finish_reason)
        yield self._chunk([choice | {"logprobs": delta.logprobs and self.logprobs([step])}])

    def closing(self, completions: list[Completion], usage: Json) -> Iterator[Json]:
        if self._streams_usage:
            yield self._chunk([]) | {"usage": usage}

    def finished(self, index: int, whole: Completion) -> Json:
        """A choice, but for its log-probabilities."""
        whole = self._reported(whole)
        return self._choice(index, self._all(index, whole), whole.token_ids, whole.finish_reason)

    def _chunk(self, choices: list[Json]) -> Json:
        chunk = {**self._head, "object": self.chunk_kind, "choices": choices}
        return chunk | {"usage": None} if self._streams_usage else chunk

    def _choice(self, index: int, text: Json, ids: list[int], reason: FinishReason | None) -> Json:
        choice = {"index": index, **text, "finish_reason": reason}
        return choice | {"token_ids": ids} if self._token_ids else choice

    @abstractmethod
    def _piece(self, step: Piece) -> Json: ...

    @abstractmethod
    def _all(self, index: int, whole: Completion) -> Json: ...

    @abstractmethod
    def logprobs(self, steps: list[Piece]) -> Json:
        """Lists that have an item for each step."""


class TextReply(Choices):
    prefix, whole_kind, chunk_kind = "cmpl", "text_completion", "text_completion"

    def __init__(self, *details: Any, echoed: list[list[int]], echo_only: bool) -> None:
        """`echoed` is empty, or has the prompt of each choice."""
        super().__init__(*details)
        self._unechoed, self._echo_only = dict(enumerate(echoed)), echo_only
        self._echoes: dict[int, str] = {}

    def deltas(self, choice: int, delta: Delta) -> list[Delta]:
        if (ids := self._unechoed.pop(choice, None)) is None:
            return [delta]
        pieces = [""] * len(ids)
        if self._tokenizer:
            detokenizer = Detokenizer(partial(self._tokenizer.decode, specials=True), [])
            pieces = list(map(detokenizer.add, ids))
            pieces[-1] += detokenizer.unfinished()
        self._echoes[choice] = "".join(pieces)
        # Nothing comes before the first token to give it a probability.
        scores = itertools.chain([None], delta.prompt_logprobs, itertools.repeat(None))
        echo = [Delta(*token, "", [], None, []) for token in zip(ids, scores, pieces, strict=False)]
        if self._echo_only:
            return [*echo[:-1], echo[-1]._replace(finish_reason="length")]
        return [*echo, delta]

    def _reported(self, whole: Completion) -> Completion:
        if self._echo_only:
            return replace(whole, text="", token_ids=[], finish_reason="length")
        return whole

    def _piece(self, step: Piece) -> Json:
        return {"text": step.delta.text}

    def _all(self, index: int, whole: Completion) -> Json:
        return {"text": self._echoes.get(index, "") + whole.text}

    def logprobs(self, steps: list[Piece]) -> Json:
        found = [step.delta.logprobs for step in steps]
        return {
            "tokens": [self._spell(step.delta.token_id) for step in steps],
            "token_logprobs": [entry and max(entry.chosen, _IMPOSSIBLE) for entry in found],
            "top_logprobs": [
                entry and {self._spell(t): max(p, _IMPOSSIBLE) for t, p in entry.top.items()}
                for entry in found
            ],
            "text_offset": [step.offset for step in steps],
        }

    def _spell(self, token: int) -> str:
        return _spelling(self._tokenizer, token)[0]


class ChatReply(Choices):
    prefix, whole_kind, chunk_kind = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def opening(self, count: int) -> list[Json]:
        self._calls_sent = [itertools.count() for _ in range(count)]
        choice = {"delta": {"role": "assistant", "content": ""}, "finish_reason": None}
        return [self._chunk([{"index": index, **choice}]) for index in range(count)]

    def _piece(self, step: Piece) -> Json:
        fields = _message(step.delta)
        for call in fields.get("tool_calls", ()):
            call["index"] = next(self._calls_sent[step.choice])
        return {"delta": fields}

    def _all(self, index: int, whole: Completion) -> Json:
        content = None if whole.tool_calls and not whole.text else whole.text
        return {"message": {"role": "assistant", **_message(whole), "content": content}}

    def logprobs(self, steps: list[Piece]) -> Json:
        return {
            "content": [
                self._entry(step.delta.token_id, found.chosen)
                | {"top_logprobs": [self._entry(*pair) for pair in found.top.items()]}
                for step in steps
                if (found := step.delta.logprobs)
            ]
        }

    def _entry(self, token: int, logprob: float) -> Json:
        text, spelt = _spelling(self._tokenizer, token)
        return {"token": text, "logprob": max(logprob, _IMPOSSIBLE), "bytes": spelt}


def arguments_of(call: ToolCall) -> str:
    return json.dumps(call.arguments, ensure_ascii=False)


def _message(parts: Delta | Completion) -> Json:
    calls = [
        {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": arguments_of(c)}}
        for c in parts.tool_calls
    ]
    others = {"reasoning_content": parts.reasoning, "tool_calls": calls}
    return {"content": parts.text} | {key: value for key, value in others.items() if value}


@lru_cache(maxsize=1 << 14)
def _spelling(tokenizer: Tokenizer | None, token: int) -> tuple[str, tuple[int, ...] | None]:
    data = tokenizer.token_bytes(token) if tokenizer else None
    text = (data or b"").decode(errors="replace")
    # Parts of characters would all look alike.
    return text if text and text.encode() == data else f"token_id:{token}", tuple(
        data
    ) if data else None
