"""Routes tokens to experts and sums their results, with no read-back."""

import numpy as np

from faultbook_errors import InvalidRouter

from ..device import Buffer
from ..device.arguments import Argument
from .library import THREADS, KernelName, Library, ceil_div, need

MAX_EXPERTS = 1024

ROUTE = KernelName("experts", "route")
GROUP = KernelName("experts", "group")
COMBINE = KernelName("experts", "combine")


def check(count: int, top_k: int) -> None:
    if not 1 <= count <= MAX_EXPERTS:
        raise InvalidRouter(f"there are {count} experts, but the router takes 1 to {MAX_EXPERTS}")
    if not 1 <= top_k <= count:
        raise InvalidRouter(f"each token is to use {top_k} experts, but there are {count}")


class Routing:
    """Each token's chosen experts and their weights. A slot is one choice of one token."""

    def __init__(
        self, library: Library, count: int, top_k: int, max_tokens: int, *, normalize: bool
    ) -> None:
        check(count, top_k)
        self._library = library
        self.count, self.top_k, self._normalize = count, top_k, normalize
        self.experts = library.device.buffer(max_tokens * top_k, np.int32).allocate()
        self.weights = library.device.buffer(max_tokens * top_k).allocate()
        self._order = library.device.buffer(max_tokens * top_k, np.int32).allocate()
        self._offsets = library.device.buffer(count + 1, np.int32).allocate()

    def grouped(self, tokens: int) -> bool:
        """Whether tokens share experts often enough that sorting them by expert pays."""
        return tokens > (max(4, self.count // self.top_k) if self._library.cuda else 1)

    def choose(self, logits: Buffer, tokens: int) -> None:
        slots = tokens * self.top_k
        operands = need(logits, tokens * self.count), need(self.experts, slots, np.int32)
        arguments = *operands, self.weights, self.count, self.top_k, self._normalize
        self._library.launch(ROUTE, arguments, tokens, threads=32)
        if self.grouped(tokens):
            sorting = self.experts, self._order, self._offsets, slots, self.count
            self._library.launch(GROUP, sorting, 1)

    def arguments(self, tokens: int, matrices: int) -> tuple[Argument, Argument, Argument]:
        if matrices != self.count:
            raise InvalidRouter(f"the router picks among {self.count} experts, not {matrices}")
        experts = need(self.experts, tokens * self.top_k, np.int32)
        return (
            (experts, self._order, self._offsets) if self.grouped(tokens) else (experts, None, None)
        )

    def combine(self, y: Buffer, out: Buffer, tokens: int, multiplier: float = 1.0) -> None:
        """Add the weighted sum of each token's rows of `y` to its row of `out`."""
        cols, slots = out.shape[-1], tokens * self.top_k
        operands = need(y, slots * cols), need(self.weights, slots), need(out, tokens * cols)
        grid = (tokens, ceil_div(cols, THREADS)) if self._library.cuda else tokens
        self._library.launch(COMBINE, (*operands, cols, self.top_k, multiplier), grid)
