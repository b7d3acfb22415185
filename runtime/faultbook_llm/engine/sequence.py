"""One request as the engine sees it: its tokens, its state and how far it has come."""

import secrets
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import FaultbookError

from ..request.encoded import Encoded
from ..request.sampling import Sampling
from .constraint import Constraint
from .holdings import Holding

FinishReason = Literal["stop", "length", "tool_calls"]


class TokenLogprobs(NamedTuple):
    """Log-probabilities under the model itself, before penalties and temperature."""

    chosen: float
    # The likeliest tokens by id, the likeliest first.
    top: dict[int, float]


class Token(NamedTuple):
    id: int
    logprobs: TokenLogprobs | None = None
    # Set on a sequence's last token.
    finish_reason: FinishReason | None = None


class Sequence:
    def __init__(self, prompt: Encoded, sampling: Sampling, limit: int) -> None:
        self.tokens = list(prompt.ids)
        self.spans, self.scope = prompt.spans, prompt.scope
        self.prompt_length = len(prompt.ids)
        # The choices of one request have the same prompt, and share one turn in the queue.
        self.request = hash(tuple(prompt.ids))
        self.sampling = sampling
        # The length at which it ends.
        self.limit = limit
        self.seed = secrets.randbits(64) if sampling.seed is None else int(sampling.seed)
        # Generated and not yet taken by whoever asked for them.
        self.output: deque[Token] = deque()
        self.error: FaultbookError | None = None
        # Anyone may set this, on any thread; the engine lets go of the pages at its next step.
        self.done = False
        # A supervisor calls this, on its own thread, when there is output or the end has come.
        self.listener: Callable[[], object] | None = None
        # A list here asks for every position's logits in place of new tokens.
        self.logits: list[NDArray[np.float32]] | None = None
        self.prompt_logprobs: list[TokenLogprobs] = []
        self.constraint: Constraint | None = None

        # While it runs: its row of the page tables, its state, and its committed length.
        self.row = -1
        self.holdings: list[Holding] = []
        self.computed = 0
        # The prefix cache's names for its pages, and whether they are of long RoPE's short form.
        self.digests: list[bytes] = []
        self.short = False
        # Prompt tokens that the prefix cache spared it.
        self.reused = 0
        # If it scores its prompt: the tokens that have had their logits, committed or not.
        self.scored = 0
        # The embeddings of a span that a step has cut, by its start, for the steps that follow.
        self.embeddings: dict[int, NDArray[np.float32]] = {}

    def uncut(self, end: int) -> tuple[int, int]:
        """The nearest positions at or before this one, and at or after it, where a step may end."""
        for span in self.spans:
            if span.both_ways and span.start < end < span.end:
                return span.start, span.end
        return end, end

    @property
    def scores_prompt(self) -> bool:
        """Whether every position needs logits, and not only the last."""
        wanted = self.sampling.prompt_logprobs and len(self.tokens) == self.prompt_length
        return wanted or self.logits is not None
