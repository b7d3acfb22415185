"""What blocks keep of each sequence, gathered into pools of equal pieces."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..device import Buffer
from ..kernels.arguments import PAGE
from ..ops.kv_cache import CachedLayer, Heads, KvCache, page_elements
from ..ops.library import Library, ceil_div
from ..ops.recurrent import Recurrence, RecurrentLayer


class Pages(NamedTuple):
    """Keys and values: of the last `window` tokens, or of all."""

    heads: Heads
    window: int | None


State = Pages | Recurrence


def pages_needed(window: int | None, length: int) -> int:
    """The most that a sequence must hold at once, as it grows to `length` a page at a time."""
    return min(ceil_div(length, PAGE), ceil_div(window or length, PAGE) + 1)


@dataclass(frozen=True)
class StateSize:
    """How many pages there are for each window, and how many slots of recurrent state."""

    pages: Mapping[int | None, int]
    slots: int
    context: int
    # The most sequences in one step.
    sequences: int
    # The longest sequence that they hold.
    tokens: int = PAGE


class StateLayout:
    """Layers with one window share their pages, and all recurrent layers their slots."""

    def __init__(self, layers: Sequence[State | None]) -> None:
        self.paged: dict[int | None, dict[int, Heads]] = {}
        self.recurrent = {i: s for i, s in enumerate(layers) if isinstance(s, Recurrence)}
        for index, state in enumerate(layers):
            if isinstance(state, Pages):
                self.paged.setdefault(state.window, {})[index] = state.heads
        self.page_bytes = {w: 2 * page_elements([*some.values()]) for w, some in self.paged.items()}
        self.slot_bytes = 4 * sum(state.size for state in self.recurrent.values())

    def nbytes(self, pages: Mapping[int | None, int], slots: int) -> int:
        return sum(self.page_bytes[w] * n for w, n in pages.items()) + self.slot_bytes * slots


class States:
    """The pools on a device, and each layer's share."""

    def __init__(self, library: Library, layout: StateLayout, size: StateSize) -> None:
        self.size = size
        self.caches: list[KvCache] = []
        self.cached: dict[int, CachedLayer] = {}
        for window, layers in layout.paged.items():
            heads, pages = [*layers.values()], size.pages[window]
            cache = KvCache(library, heads, pages, size.sequences, size.context, window)
            self.caches.append(cache)
            self.cached |= {index: cache.layer(i) for i, index in enumerate(layers)}
        self._slots = library.device.buffer((size.slots, layout.slot_bytes // 4))
        # The tokens of sequences that have penalties.
        self.history = library.device.buffer((size.sequences, size.context), np.int32)
        self.recurrent: dict[int, RecurrentLayer] = {}
        offset = 0
        for index, state in layout.recurrent.items():
            self.recurrent[index] = RecurrentLayer(self._slots, offset, state)
            offset += state.size

    @classmethod
    def for_one_pass(
        cls, library: Library, layers: Sequence[State | None], tokens: int, texts: int
    ) -> "States":
        """For texts that are run whole. Nothing is kept, so like layers share their pages.

        A text's pages are consecutive, and a token's row of the table is the first of them.
        """
        kinds = list(dict.fromkeys(layers))
        layout = StateLayout(kinds)
        pages = dict.fromkeys(layout.paged, tokens // PAGE + texts)
        states = cls(library, layout, StateSize(pages, 0, tokens, 1))
        for cache in states.caches:
            cache.table = library.device.upload(np.arange(cache.pages, dtype=np.int32)[:, None])
        states.cached = {i: states.cached[kinds.index(kind)] for i, kind in enumerate(layers)}
        return states

    @property
    def buffers(self) -> list[Buffer]:
        paged = [buffer for cache in self.caches for buffer in (cache.data, cache.table)]
        return [*paged, self._slots, self.history]

    def allocate(self) -> None:
        for cache in self.caches:
            cache.data.allocate()
        if self.recurrent:
            self._slots.allocate()
