"""A vision tower on a device. It turns one square tile into embeddings for the decoder."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidVisionKernel

from ..device import Buffer
from ..kernels.arguments import Epilogue
from ..ops.kv_cache import Tokens
from ..ops.linear import Output
from ..ops.rows import gather
from ..ops.vision import cut_patches, shuffle_order
from .stack import LoadedStack
from .state import States
from .upload import Placeholders
from .vision import CHANNELS, Vision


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
        self.spec, self._norm = vision.spec, vision.stack.norm
        self._library = library = source.library
        spec, device, count = vision.spec, library.device, vision.spec.patches
        states = States.for_one_pass(library, vision.stack.layer_states, count, 1)
        self.stack = LoadedStack(vision.stack, vision.weights, source, states, count)
        self._image = device.buffer((CHANNELS, spec.side, spec.side))
        self._out = device.buffer(
            (spec.tile_tokens, self.stack.outer.matrices["projector"][0].rows)
        )
        self._encoded: bytes | None = None
        self._shuffle = device.upload(shuffle_order(spec.side // spec.patch, spec.shuffle))
        self._counting = device.upload(np.arange(count, dtype=np.int32))
        first, last = (device.upload(np.full(count, at, np.int32)) for at in (0, count - 1))
        self._tokens = Tokens(count, self._counting, first, horizons=last)

    def show(self, tile: Tile) -> None:
        """Encode a tile, unless it is the last one again, as when it straddles two steps."""
        if tile.pixels.shape != self._image.shape:
            raise InvalidVisionKernel.TileShape(tile.pixels.shape, self._image.shape)
        if tile.digest != self._encoded:
            self._encoded = None
            self._image.write(tile.values())
            self.encode()
            self._encoded = tile.digest

    def splice(self, first: int, count: int, into: Buffer) -> None:
        """Write `count` of the tile's embeddings, from `first` on, over the rows of `into`."""
        gather(self._library, self._out, self._counting.view(first, count), into, count)

    def encode(self) -> None:
        spec, library, count = self.spec, self._library, self.spec.patches
        hidden, outer = self.stack.hidden, self.stack.outer

        library.begin("tiles", "F32", f"{spec.side} x {spec.side}")
        rows = library.work("tile", max(self._image.size, hidden.size))
        cut_patches(library, self._image, rows, spec.patch)
        outer.matrices["embedding"][0].embed(self._counting, hidden, count)
        self.stack.project("patches", rows, Output(hidden, Epilogue.ADD), count)
        self.stack.run(self.stack.begin(self._tokens))
        if self._norm:
            self._norm.apply(library, outer, hidden, hidden, count)
        gather(library, hidden, self._shuffle, rows, count)
        self.stack.project("projector", rows, Output(self._out), spec.tile_tokens)
