"""OpenAI's completions of plain text."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

from faultbook_errors import InvalidRequest

from ...api.transcript import Completion, Delta
from ...engine.sequence import TokenLogprobs
from ...text.detokenizer import Detokenizer
from .. import failures
from ..generation import Generation, Wanted
from ..served import Context, Served
from ..tasks import Json, Task, Usage
from .openai import IMPOSSIBLE, USAGE, Choices, Parameters, spelling

_USUAL_LENGTH = 16
_LOGPROBS = {
    "tokens": [str],
    "token_logprobs": [(float, None)],
    "top_logprobs": [(dict, None)],
    "text_offset": [int],
}
_CHOICE = {
    "index": int,
    "text": str,
    "finish_reason": ("stop", "length"),
    "logprobs": (_LOGPROBS, None),
    "token_ids?": [int],
}


class CompletionRequest(Parameters):
    path = "/v1/completions"
    errors = failures.PROMPT + failures.PICTURES + failures.GENERATION
    answer: ClassVar[Json] = {
        "id": str,
        "object": "text_completion",
        "created": int,
        "model": str,
        "choices": [_CHOICE],
        "usage": USAGE,
    }

    prompt: Any
    logprobs: int | None = None
    echo: bool = False

    def read(self, context: Context) -> Task:
        prompts = [self.prompt] if _is_prompt(self.prompt) else self.prompt
        if not isinstance(prompts, list) or not all(map(_is_prompt, prompts)):
            raise InvalidRequest.NotPrompt("prompt")
        limit = self.agreed("max_tokens", "n_predict")
        # To echo alone, one token is generated and left out.
        echo_only = self.echo and limit == 0
        sampling = self.sampling() | {
            "max_tokens": _USUAL_LENGTH if limit is None else 1 if echo_only else limit,
            "logprobs": self.logprobs,
            "prompt_logprobs": self.echo and self.logprobs is not None,
        }
        writer = _Writer(self, context.served, echo_only)
        return Generation(context, Wanted(prompts, sampling, self.owner, self.n), writer)


def _is_prompt(value: object) -> bool:
    return isinstance(value, str) or (
        isinstance(value, list) and all(type(token) is int for token in value)
    )


class _Writer(Choices):
    prefix, whole_kind, chunk_kind = "cmpl", "text_completion", "text_completion"

    def __init__(self, request: CompletionRequest, served: Served, echo_only: bool) -> None:
        super().__init__(request, served, request.logprobs is not None)
        self._echo, self._echo_only = request.echo, echo_only
        self._unechoed: dict[int, list[int]] = {}
        self._echoes: dict[int, str] = {}

    def opening(self, prompts: list[list[int]]) -> Iterable[bytes]:
        self._unechoed = dict(enumerate(prompts)) if self._echo else {}
        return ()

    def add(self, choice: int, deltas: list[Delta]) -> Iterator[bytes]:
        echo = []
        if ids := self._unechoed.pop(choice, None):
            echo = self._echoed(ids, deltas[0].prompt_logprobs)
            self._echoes[choice] = "".join(delta.text for delta in echo)
        if self._echo_only:
            return super().add(choice, [*echo[:-1], echo[-1]._replace(finish_reason="length")])
        if start := len(self._echoes.get(choice, "")):
            deltas = [delta._replace(offset=start + delta.offset) for delta in deltas]
        return super().add(choice, echo + deltas)

    def closing(self, completions: list[Completion], usage: Usage) -> Iterator[bytes]:
        if self._echo_only:
            completions = [
                replace(whole, text="", token_ids=[], finish_reason="length")
                for whole in completions
            ]
        echoed = [
            replace(whole, text=self._echoes.get(choice, "") + whole.text)
            for choice, whole in enumerate(completions)
        ]
        return super().closing(echoed, usage)

    def _echoed(self, ids: list[int], logprobs: list[TokenLogprobs]) -> list[Delta]:
        pieces = [""] * len(ids)
        if self._tokenizer:
            detokenizer = Detokenizer(partial(self._tokenizer.decode, specials=True), [])
            pieces = list(map(detokenizer.add, ids))
            pieces[-1] += detokenizer.unfinished()
        # Nothing comes before the first token to give it a probability.
        scores = itertools.chain([None], logprobs, itertools.repeat(None))
        offsets = itertools.accumulate(map(len, pieces), initial=0)
        return [
            Delta(token, score, text, "", [], None, [], offset)
            for token, score, text, offset in zip(ids, scores, pieces, offsets, strict=False)
        ]

    def _piece(self, choice: int, delta: Delta) -> Json:
        return {"text": delta.text}

    def _all(self, whole: Completion) -> Json:
        return {"text": whole.text}

    def _logprobs(self, deltas: list[Delta]) -> Json:
        return {
            "tokens": [self._spell(delta.token_id) for delta in deltas],
            "token_logprobs": [d.logprobs and max(d.logprobs.chosen, IMPOSSIBLE) for d in deltas],
            "top_logprobs": [d.logprobs and self._top(d.token_id, d.logprobs) for d in deltas],
            "text_offset": [delta.offset for delta in deltas],
        }

    def _top(self, chosen: int, found: TokenLogprobs) -> Json:
        listed = found.top | {chosen: found.chosen}
        return {self._spell(token): max(score, IMPOSSIBLE) for token, score in listed.items()}

    def _spell(self, token: int) -> str:
        return spelling(self._tokenizer, token)[0]
