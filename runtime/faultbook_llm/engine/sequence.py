"""One request as the engine sees it: its tokens, its state and how far it has come."""

import secrets
from collections import deque
from collections.abc import Callable
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import FaultbookError

from ..request.encoded import Encoded
from ..request.sampling import Sampling
from .allocations import Allocation
from .constraint import Constraint

FinishReason = Literal["stop", "length", "tool_calls"]


class TokenLogprobs(NamedTuple):
    """Log-probabilities under the model itself, before penalties and temperature."""

    chosen: float
    # The likeliest tokens by id, the likeliest first.
    top: dict[int, float]


class Token(NamedTuple):
    id: int
    logprobs: TokenLogprobs | None = None
    # Only a sequence's last token has this.
    finish_reason: FinishReason | None = None


class Sequence:
    def __init__(self, prompt: Encoded, sampling: Sampling, limit: int) -> None:
        self.tokens = list(prompt.ids)
        self.spans, self.scope = prompt.spans, prompt.scope
        self.prompt_length = len(prompt.ids)
        self.sampling = sampling
        # The length at which it ends.
        self.limit = limit
        self.seed = secrets.randbits(64) if sampling.seed is None else int(sampling.seed)
        # These tokens have been generated, and their reader has not taken them yet.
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

        # Its row of the page tables, or -1 while it is not running.
        self.row = -1
        self.allocations: list[Allocation] = []
        # How many of its tokens have their state committed.
        self.computed = 0
        # The prefix cache knows each of its pages by one of these.
        self.digests: list[bytes] = []
        # Long RoPE has other frequencies for short sequences. This says whether it is using those.
        self.short_rope = False
        # How many of the prompt's tokens were found in the prefix cache.
        self.reused = 0
        # How many of a scored prompt's tokens have had their logits, committed or not.
        self.scored = 0
        # The embeddings of a span that a step has cut, by its start, for the steps that follow.
        self.embeddings: dict[int, NDArray[np.float32]] = {}

    @cached_property
    def request(self) -> int:
        """The choices of one request have the same prompt, and share one turn in the queue."""
        return hash(tuple(self.tokens[: self.prompt_length]))

    @property
    def is_running(self) -> bool:
        return self.row >= 0

    def cut_before(self, position: int) -> int:
        """The last position up to this one where a step may end.

        A span whose tokens attend both ways, as some pictures' do, must run in one step.
        """
        for span in self.spans:
            if span.both_ways and span.start < position < span.end:
                return span.start
        return position

    def cut_after(self, position: int) -> int:
        """The first position from this one on where a step may end."""
        for span in self.spans:
            if span.both_ways and span.start < position < span.end:
                return span.end
        return position

    @property
    def scores_prompt(self) -> bool:
        """Whether every position needs logits, and not only the last."""
        wanted = self.sampling.prompt_logprobs and len(self.tokens) == self.prompt_length
        return wanted or self.logits is not None
