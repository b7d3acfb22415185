"""The paged K/V cache on a device, and the table of which sequence holds which pages."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faultbook_errors import InvalidDecoderKernel, InvalidPagedKv, MissingCapability

from ..device import Buffer
from ..kernels.arguments import MAX_HEAD, PAGE, PagedCache, Qkv
from .library import Library, ceil_div, need


@dataclass(frozen=True)
class Heads:
    queries: int
    keys: int
    size: int
    # Whether each query is followed by a gate for its result.
    gated: bool = False
    # What follows the queries: keys and values (2), keys that are the values too (1), or nothing.
    projected: int = 2

    def __str__(self) -> str:
        return f"{self.queries} heads over {self.keys} K/V heads of {self.size}"

    def check(self) -> None:
        if self.queries % self.keys:
            raise InvalidPagedKv.UnevenHeads(self.queries, self.keys)
        if self.size % 2:
            raise InvalidDecoderKernel.OddHeadSize(self.size)
        if self.size > MAX_HEAD:
            raise MissingCapability.HeadSize(str(self), MAX_HEAD)

    @property
    def padded(self) -> int:
        return ceil_div(self.size, 16) * 16

    @property
    def qkv_width(self) -> int:
        return (self.queries * (1 + self.gated) + self.projected * self.keys) * self.size

    @property
    def page_share(self) -> int:
        return 2 * self.keys * PAGE * self.padded

    def qkv(self, rows: Buffer, count: int) -> Qkv:
        width, block = self.qkv_width, self.keys * self.size
        return Qkv(
            data=need(rows, count * width),
            stride=width,
            query_stride=self.size * (1 + self.gated),
            keys_at=self.projected and width - self.projected * block,
            values_at=self.projected and width - block,
        )


def page_elements(layers: Sequence[Heads]) -> int:
    # An odd number of heads' worth keeps pages from falling on the same cache sets.
    return sum(heads.page_share for heads in layers) + PAGE * layers[0].padded


@dataclass(frozen=True)
class Tokens:
    """The tokens of a step: for each, its position and its sequence's row of the page table."""

    count: int
    positions: Buffer
    sequences: Buffer
    # How many of the first tokens attend one by one, as decoding ones do.
    decoding: int = 0
    # A SequenceInput for each row of the table.
    inputs: Buffer | None = None
    # The last position that each token sees, if any of them attend both ways.
    horizons: Buffer | None = None
    # Each token's position on each axis, for a RoPE that has several.
    places: Buffer | None = None


class KvCache:
    """A page holds all layers of its tokens, so the CPU commits memory only for pages in use.

    Its layers have one `window`. The table's entries from before a token's window are never read.
    """

    def __init__(
        self,
        library: Library,
        layers: Sequence[Heads],
        pages: int,
        sequences: int,
        context: int,
        window: int | None = None,
    ) -> None:
        for heads in layers:
            heads.check()
        self.library = library
        self.pages, self.context, self.window = pages, context, min(window or context, context)
        self.data = library.device.buffer((pages, page_elements(layers)), np.float16)
        self.table = library.device.buffer((sequences, ceil_div(context, PAGE)), np.int32)
        self._layers = layers
        self._assigned: list[list[int]] = [[] for _ in range(sequences)]

    def assign(self, sequence: int, pages: list[int], length: int) -> None:
        """Give a row of the table the pages for `length` tokens. Only a change is uploaded."""
        rows, width = self.table.shape
        if not 0 <= sequence < rows:
            raise InvalidPagedKv.UnknownSequence(sequence, rows)
        if not 0 < length <= min(len(pages) * PAGE, self.context):
            raise InvalidPagedKv.TooFewPages(length, len(pages), self.context)
        if pages != self._assigned[sequence]:
            self._check_pages(pages)
            self._assigned[sequence] = []
            self.table.view(sequence * width, len(pages)).write(np.array(pages, np.int32))
            self._assigned[sequence] = list(pages)

    def _check_pages(self, pages: Sequence[int]) -> None:
        if len(pages) > self.table.shape[1] or min(pages) < 0 or max(pages) >= self.pages:
            raise InvalidPagedKv.UnknownPage(min(pages), max(pages), self.pages)

    def layer(self, index: int) -> "CachedLayer":
        if not 0 <= index < len(self._layers):
            raise InvalidPagedKv.UnknownLayer(index)
        before = sum(heads.page_share for heads in self._layers[:index])
        return CachedLayer(self, before, self._layers[index])


@dataclass(frozen=True)
class CachedLayer:
    cache: KvCache
    offset: int
    heads: Heads
    # What its keys and its values are stored times. See ranges.py.
    scales: tuple[float, float] = (1.0, 1.0)

    def argument(self, tokens: Tokens) -> PagedCache:
        cache, heads = self.cache, self.heads
        return PagedCache(
            data=cache.data.view(self.offset, heads.page_share),
            positions=need(tokens.positions, tokens.count),
            sequences=need(tokens.sequences, tokens.count),
            table=cache.table,
            record=cache.library.record,
            page_stride=cache.data.shape[1],
            pages=cache.pages,
            key_scale=self.scales[0],
            value_scale=self.scales[1],
            table_stride=cache.table.shape[1],
            heads=heads.queries,
            kv_heads=heads.keys,
            head_size=heads.size,
        )
