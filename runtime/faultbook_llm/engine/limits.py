"""What a request must fit, checked before it is queued."""

from typing import NamedTuple

from faultbook_errors import (
    NOTE_PROMPT_SIZE,
    ContextOverflow,
    InvalidPrompt,
    KvCacheExhausted,
)

from ..kernels.arguments import PAGE
from ..ops.library import ceil_div
from ..request.sampling import Sampling, check_tokens


class RequestLimits(NamedTuple):
    vocab: int
    context: int
    # The longest sequence that the cache holds, and all its pages.
    tokens: int
    pages: int

    def check(self, prompt: list[int], sampling: Sampling) -> int:
        """Refuse a request that can never run. Otherwise give the length at which it ends."""
        self.check_prompt(prompt, sampling.max_tokens or 1)
        check_tokens([*sampling.logit_bias, *sampling.stop_token_ids], self.vocab)
        if sampling.max_tokens is None:
            return min(self.context, self.tokens)
        return len(prompt) + sampling.max_tokens

    def check_prompt(self, prompt: list[int], new_tokens: int) -> None:
        if not prompt:
            raise InvalidPrompt.Empty()
        length = len(prompt) + new_tokens
        if length > self.context:
            error = ContextOverflow(length, self.context)
            error.add_note(NOTE_PROMPT_SIZE.format(tokens=len(prompt), wanted=new_tokens))
            raise error
        if length > self.tokens:
            raise KvCacheExhausted(ceil_div(length, PAGE), self.tokens // PAGE)
        check_tokens(prompt, self.vocab)
