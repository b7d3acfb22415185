"""What a family of towers must provide: a stack between patches and a decoder's embeddings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidVisionKernel

from ..checkpoint.config import Config
from ..checkpoint.container import Container
from ..device import Buffer
from ..ops.rows import pool
from .decoder import Decoder
from .stack import LoadedStack, Stack
from .weights import Weights

CHANNELS = 3
# A tile has at most this many patches, as attention's time grows with their square.
MAX_PATCHES = 16_384
# The axes of a token's place.
TIME, ROW, COLUMN = range(3)

Indices = NDArray[np.int32]


@dataclass(frozen=True)
class VisionSpec:
    """What a prompt and a step must know of a tower, which takes a picture a tile at a time."""

    family: str
    patch: int
    # A token stands for a square of patches with this side.
    merge: int
    # The most tokens in a tile, and along one side of it.
    tile_tokens: int
    widest: int
    image_token: int
    # The tokens before and after a picture's own, unless the prompt has them already.
    marks: tuple[int, ...] = ()
    # Whether a tile's tokens see each other in the decoder.
    both_ways: bool = False
    # The decoder's, if a tile's tokens have a row and a column there.
    axes: tuple[int, ...] = ()
    # The token whose per-layer inputs they take, if not their own.
    filler: int | None = None

    @property
    def placeholder(self) -> int:
        """The token that stands for a picture in a prompt."""
        return self.marks[0] if self.family == "gemma3" else self.image_token

    @property
    def unit(self) -> int:
        """The side of a token's square, in pixels."""
        return self.patch * self.merge

    @property
    def side(self) -> int:
        return self.widest * self.unit

    def fit(self, decoder: Decoder) -> Decoder:
        """The decoder, with what it needs to take this tower's tokens."""
        longest = self.tile_tokens if self.both_ways else 0
        return replace(decoder, axes=self.axes, longest_span=longest, filler=self.filler)

    def grid(self, shape: tuple[int, ...]) -> tuple[int, int]:
        """The rows and the columns of tokens that a tile of this shape becomes."""
        rows, columns = (side // self.unit for side in shape[-2:])
        fits = 0 < rows * columns <= self.tile_tokens and max(rows, columns) <= self.widest
        if not fits or shape != (CHANNELS, rows * self.unit, columns * self.unit):
            raise InvalidVisionKernel.TileShape(shape, (CHANNELS, self.side, self.side))
        return rows, columns


class Tap(NamedTuple):
    """For each patch, a row of the table of positions that is added to it, and its weight."""

    rows: Indices
    weights: NDArray[np.floating] | float = 1.0


@dataclass(frozen=True)
class PatchStack(Stack, ABC):
    """Outside its layers it has the matrices `patches`, `embedding` and `projector`, at least.

    The patches of one token follow each other, so merging them moves no rows.
    """

    # A patch's values are [channel, frame, y, x], or else [frame, y, x, channel].
    channels_last: bool

    @abstractmethod
    def taps(self, y: Indices, x: Indices) -> list[Tap]:
        """Given each patch's row and column."""

    @abstractmethod
    def head(self, stack: LoadedStack, hidden: Buffer, out: Buffer) -> None:
        """From the normalized rows of the patches to those of the tokens."""


@dataclass(frozen=True)
class Vision:
    spec: VisionSpec
    stack: PatchStack
    weights: Weights


def picture_settings(container: Container) -> Config:
    """transformers 5 keeps them inside the processor's config, and 4 beside it."""
    inner = container.document("processor_config.json").section("image_processor")
    return inner if inner.values else container.document("preprocessor_config.json")


def averaged(stack: LoadedStack, hidden: Buffer, tokens: int) -> Buffer:
    """The mean of each token's patches."""
    library, (patches, width) = stack.library, hidden.shape
    spans = (np.arange(tokens, dtype=np.int32)[:, None] + np.arange(2, dtype=np.int32)) * (
        patches // tokens
    )
    out = library.work("pooled", (tokens, width))
    library.begin("pooling", "F32", width)
    pool(library, hidden, library.device.upload(spans), out, tokens)
    return out
