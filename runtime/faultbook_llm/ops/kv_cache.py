"""The paged K/V cache on a device, and the table of which sequence holds which pages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faultbook_errors import InvalidDecoderKernel, InvalidPagedKv, MissingCapability

from ..device import Buffer
from ..kernels.arguments import PAGE, PagedCache
from .library import Library, ceil_div, need

MAX_HEAD_SIZE = 256


@dataclass(frozen=True)
class Heads:
    queries: int
    keys: int
    size: int

    def __str__(self) -> str:
        return f"{self.queries} heads over {self.keys} K/V heads of {self.size}"

    def check(self) -> None:
        if self.queries % self.keys:
            raise InvalidPagedKv.UnevenHeads(self.queries, self.keys)
        if self.size % 2:
            raise InvalidDecoderKernel.OddHeadSize(self.size)
        if self.size > MAX_HEAD_SIZE:
            raise MissingCapability.HeadSize(str(self), MAX_HEAD_SIZE)

    @property
    def padded(self) -> int:
        return ceil_div(self.size, 16) * 16

    @property
    def qkv_width(self) -> int:
        return (self.queries + 2 * self.keys) * self.size

    def page_elements(self, layers: int) -> int:
        # An odd number of heads' worth keeps pages from falling on the same cache sets.
        return (2 * layers * self.keys + 1) * PAGE * self.padded


@dataclass(frozen=True)
class Tokens:
    """The tokens of a step: for each, its position and its sequence's row of the page table."""

    count: int
    positions: Buffer
    sequences: Buffer
    # How many of the first tokens attend one by one, as decoding ones do.
    singles: int = 0


class KvCache:
    """A page holds all layers of its tokens, so the CPU commits memory only for pages in use."""

    def __init__(
        self, library: Library, heads: Heads, layers: int, pages: int, sequences: int, context: int
    ) -> None:
        heads.check()
        self.library = library
        self.heads = heads
        self.pages = pages
        self.context = context
        device = library.device
        self.data = device.buffer((pages, heads.page_elements(layers)), np.float16)
        self._table = device.buffer((sequences, ceil_div(context, PAGE)), np.int32)
        self._assigned: list[list[int]] = [[] for _ in range(sequences)]

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + self._table.nbytes

    def assign(self, sequence: int, pages: list[int], length: int) -> None:
        """Give a row of the table the pages for `length` tokens. Only a change is uploaded."""
        rows, width = self._table.shape
        if not 0 <= sequence < rows:
            raise InvalidPagedKv.UnknownSequence(sequence, rows)
        if not 0 < length <= min(len(pages) * PAGE, self.context):
            raise InvalidPagedKv.TooFewPages(length, len(pages), self.context)
        if pages != self._assigned[sequence]:
            self._check_pages(pages)
            self._assigned[sequence] = []
            self._table.view(sequence * width, len(pages)).write(np.array(pages, np.int32))
            self._assigned[sequence] = list(pages)

    def _check_pages(self, pages: Sequence[int]) -> None:
        if len(pages) > self._table.shape[1] or min(pages) < 0 or max(pages) >= self.pages:
            raise InvalidPagedKv.UnknownPage(min(pages), max(pages), self.pages)

    def argument(self, layer: int, tokens: Tokens) -> PagedCache:
        heads, stride = self.heads, self.data.shape[1]
        share = 2 * heads.keys * PAGE * heads.padded
        if not 0 <= layer < stride // share:
            raise InvalidPagedKv.UnknownLayer(layer)
        return PagedCache(
            data=self.data.view(layer * share, share),
            positions=need(tokens.positions, tokens.count),
            sequences=need(tokens.sequences, tokens.count),
            table=self._table,
            page_stride=stride,
            table_stride=self._table.shape[1],
            heads=heads.queries,
            kv_heads=heads.keys,
            head_size=heads.size,
        )
