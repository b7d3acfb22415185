"""A vision tower on a device. It turns one tile of a picture into embeddings for the decoder."""

from collections import OrderedDict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..device import Buffer
from ..kernels.arguments import AXES
from ..ops.kv_cache import Tokens
from ..ops.linear import Output
from ..ops.vision import blend
from .stack import LoadedStack
from .state import States
from .upload import Placeholders
from .vision import CHANNELS, COLUMN, ROW, Vision

# The host keeps recent embeddings, as a cached prefix mostly ends before its picture does.
_KEPT_BYTES = 64 << 20


@dataclass(frozen=True)
class Tile:
    """Pixels as [channel, y, x]. They stay bytes until needed, which is a quarter of the memory."""

    pixels: NDArray[np.uint8] | NDArray[np.float32]
    # For each channel: value = pixel * scale + shift.
    scale: tuple[float, ...]
    shift: tuple[float, ...]
    digest: bytes

    def values(self) -> NDArray[np.float32]:
        scale, shift = (np.array(v, np.float32)[:, None, None] for v in (self.scale, self.shift))
        return (self.pixels * scale + shift).astype(np.float32, copy=False)


class Tower:
    def __init__(self, vision: Vision, source: Placeholders) -> None:
        self.spec, self._family = spec, family = vision.spec, vision.stack
        self._library = library = source.library
        most = spec.tile_tokens * spec.merge**2
        states = States.for_one_pass(library, family.layer_states, most, 1)
        self.stack = LoadedStack(family, vision.weights, source, states, most)
        (self._first,), (last,) = (self.stack.outer.matrices[x] for x in ("patches", "projector"))
        self._patches = library.device.buffer((most, self._first.cols))
        self._out = library.device.buffer((spec.tile_tokens, last.rows))
        self._kept: OrderedDict[tuple[bytes, bytes], NDArray[np.float32]] = OrderedDict()

    def embeddings(self, tile: Tile, scope: bytes) -> NDArray[np.float32]:
        """A row for each token. The latest tiles are remembered, each for its own scope alone."""
        key, kept = (scope, tile.digest), self._kept
        if key not in kept:
            rows, columns = self.spec.grid(tile.pixels.shape)
            patches = self._cut(tile, rows, columns)
            self._patches.view(0, patches.shape).write(patches)
            kept[key] = self.encode(rows, columns).read()
            while len(kept) > 1 and sum(each.nbytes for each in kept.values()) > _KEPT_BYTES:
                kept.popitem(last=False)
        kept.move_to_end(key)
        return kept[key]

    def encode(self, rows: int, columns: int) -> Buffer:
        """The patches that have been written, for so many rows and columns of tokens."""
        library, family, stack, merge = self._library, self._family, self.stack, self.spec.merge
        row, column, down, across = np.indices((rows, columns, merge, merge), np.int32)
        y, x, count = (row * merge + down).ravel(), (column * merge + across).ravel(), row.size
        hidden, upload = stack.hidden.view(0, (count, family.hidden)), library.device.upload

        stack.project("patches", self._patches, Output(hidden), count)
        (table,), looked_up = stack.outer.matrices["embedding"], library.work("tap", hidden.shape)
        library.begin("embedding", table.layout, table.geometry)
        for tap in family.taps(y, x):
            table.embed(upload(tap.rows), looked_up, count)
            blend(library, looked_up, upload(np.full(count, tap.weights, np.float32)), hidden)
        places = np.zeros((count, AXES), np.int32)
        places[:, ROW], places[:, COLUMN] = y, x
        first, last = (upload(np.full(count, at, np.int32)) for at in (0, count - 1))
        positions = upload(np.arange(count, dtype=np.int32))
        stack.run(stack.begin(Tokens(count, positions, first, 0, None, last, upload(places))))
        if family.norm:
            family.norm.apply(library, stack.outer, hidden, hidden, count)
        out = self._out.view(0, (rows * columns, self._out.shape[1]))
        family.head(stack, hidden, out)
        return out

    def _cut(self, tile: Tile, rows: int, columns: int) -> NDArray[np.float32]:
        """A row for each patch. A tower that also takes video sees the picture in every frame."""
        patch, merge = self.spec.patch, self.spec.merge
        values = tile.values().reshape(CHANNELS, 1, rows, merge, patch, columns, merge, patch)
        frames = self._first.cols // (CHANNELS * patch**2)
        values = np.broadcast_to(values, (CHANNELS, frames, *values.shape[2:]))
        within = (1, 4, 7, 0) if self._family.channels_last else (0, 1, 4, 7)
        return values.transpose(2, 5, 3, 6, *within).reshape(-1, self._first.cols)
