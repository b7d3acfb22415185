"""Routes tokens to experts and sums their results, with no read-back."""

from typing import NamedTuple

import numpy as np

from faultbook_errors import InvalidRouter

from ..device import Buffer
from ..kernels.arguments import MAX_EXPERTS, MAX_GROUPS, Combine, Operand, Route
from .library import THREADS, Library, ceil_div, need


def check(count: int, top_k: int) -> None:
    if not 1 <= count <= MAX_EXPERTS:
        raise InvalidRouter.ExpertCount(count, MAX_EXPERTS)
    if not 1 <= top_k <= count:
        raise InvalidRouter.TopK(top_k, count)


class Sigmoid(NamedTuple):
    """A router whose weights are sigmoids, times a factor. It chooses within its best groups."""

    groups: int = 1
    top_groups: int = 1
    factor: float = 1.0

    def check(self, count: int, top_k: int) -> None:
        size, rest = divmod(count, self.groups)
        narrows = self.top_groups < self.groups
        if narrows and (
            rest or size < 2 or self.groups > MAX_GROUPS or size * self.top_groups < top_k
        ):
            raise InvalidRouter.Groups(top_k, count, self.top_groups, self.groups, MAX_GROUPS)


class Routing:
    """Each token's chosen experts and their weights. A slot is one choice of one token."""

    def __init__(
        self, library: Library, count: int, top_k: int, max_tokens: int, *, normalize: bool
    ) -> None:
        check(count, top_k)
        self._library = library
        self.count, self.top_k, self._normalize = count, top_k, normalize
        self.experts = library.work("experts", max_tokens * top_k, np.int32)
        self.weights = library.work("expert weights", max_tokens * top_k)
        self._order = library.work("expert order", max_tokens * top_k, np.int32)
        self._offsets = library.work("expert offsets", count + 1, np.int32)

    def grouped(self, tokens: int) -> bool:
        """Whether tokens share experts often enough that sorting them by expert pays."""
        return tokens > (max(4, self.count // self.top_k) if self._library.cuda else 1)

    def choose(
        self,
        logits: Buffer,
        tokens: int,
        scales: Buffer | None = None,
        sigmoid: tuple[Sigmoid, Buffer] | None = None,
    ) -> None:
        """By a softmax, unless there is a `sigmoid` with each expert's correction."""
        grouped, (rule, corrections) = self.grouped(tokens), sigmoid or (Sigmoid(), None)
        rule.check(self.count, self.top_k)
        route = Route(
            logits=need(logits, tokens * self.count),
            scales=scales and need(scales, self.count),
            corrections=corrections and need(corrections, self.count),
            experts=need(self.experts, tokens * self.top_k),
            weights=self.weights,
            order=self._order if grouped else None,
            offsets=self._offsets if grouped else None,
            arrivals=self._library.arrivals,
            tokens=tokens,
            count=self.count,
            top_k=self.top_k,
            normalize=self._normalize,
            groups=rule.groups,
            top_groups=rule.top_groups,
            factor=rule.factor,
        )
        self._library.launch(
            route, ceil_div(tokens, THREADS // 32) if self._library.cuda else tokens
        )

    def arguments(self, tokens: int, matrices: int) -> tuple[Buffer, Buffer | None, Buffer | None]:
        if matrices != self.count:
            raise InvalidRouter.OtherBank(self.count, matrices)
        experts = need(self.experts, tokens * self.top_k)
        return (
            (experts, self._order, self._offsets) if self.grouped(tokens) else (experts, None, None)
        )

    def combine(
        self,
        y: Buffer,
        out: Buffer,
        tokens: int,
        multiplier: float,
        next: Operand | None = None,
        *,
        accumulate: bool = True,
        shared: Buffer | None = None,
        shared_gate: Buffer | None = None,
    ) -> None:
        """The weighted sum of each token's rows of `y`, and of a `shared` expert's row."""
        cols, slots = out.shape[-1], tokens * self.top_k
        combine = Combine(
            y=need(y, slots * cols),
            weights=need(self.weights, slots),
            shared=shared and need(shared, tokens * cols),
            shared_gate=shared_gate and need(shared_gate, tokens),
            accumulate=accumulate,
            out=need(out, tokens * cols),
            next=next,
            cols=cols,
            top_k=self.top_k,
            multiplier=multiplier,
        )
        grid = (tokens, ceil_div(cols, 4 * THREADS)) if self._library.cuda else tokens
        self._library.launch(combine, grid)
