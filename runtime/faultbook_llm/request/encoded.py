"""A prompt as the engine takes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from faultbook_errors import InvalidVisionKernel

from ..models.tower import Tile
from ..models.vision import VisionSpec

# These have no order for tokens or results to keep, so they are refused as prompts and batches.
UNORDERED = Mapping, set, frozenset


class Span(NamedTuple):
    """Positions whose embeddings come from a tile of a picture, a row of tokens after another."""

    start: int
    end: int
    tile: Tile
    columns: int
    # If its tokens all see each other, no step may end inside it.
    both_ways: bool


@dataclass(frozen=True)
class Encoded:
    ids: list[int]
    spans: tuple[Span, ...] = ()
    # Only prompts of one scope share cached prefixes, as a hit tells what another prompt held.
    scope: bytes = b""

    @classmethod
    def with_tiles(cls, ids: list[int], tiles: list[Tile], spec: VisionSpec) -> "Encoded":
        """Each tile takes the next run of image tokens."""
        places = [i for i, token in enumerate(ids) if token == spec.image_token]
        spans, taken = [], list[int]()
        for tile in tiles:
            rows, columns = spec.grid(tile.pixels.shape)
            start = places[len(taken)] if len(taken) < len(places) else len(ids)
            spans.append(Span(start, start + rows * columns, tile, columns, spec.both_ways))
            taken += range(start, spans[-1].end)
        if places != taken:
            raise InvalidVisionKernel.ImageTokens(len(places), len(tiles), spec.tile_tokens)
        return cls(ids, tuple(spans))


@dataclass(frozen=True, kw_only=True)
class Passage(Encoded):
    """A text or a pair of texts for an encoder."""

    # Where the second text's segment starts, which is the end if there is none.
    second: int
    # How many of the first tokens are the checkpoint's prompt, with the marks before it.
    prompt: int = 0
