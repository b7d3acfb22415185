"""A prompt as the engine takes it."""

from dataclasses import dataclass
from typing import NamedTuple

from faultbook_errors import InvalidVisionKernel

from ..models.tower import Tile
from ..models.vision import VisionSpec


class Span(NamedTuple):
    """Positions whose embeddings come from a tile of a picture."""

    start: int
    end: int
    tile: Tile


@dataclass(frozen=True)
class Encoded:
    ids: list[int]
    spans: tuple[Span, ...] = ()
    # Only prompts of one scope share cached prefixes, as a hit tells what another prompt held.
    scope: bytes = b""

    @classmethod
    def with_tiles(cls, ids: list[int], tiles: list[Tile], spec: VisionSpec) -> "Encoded":
        """Each tile takes the next run of image tokens."""
        places, size = [i for i, t in enumerate(ids) if t == spec.image_token], spec.tile_tokens
        starts = places[::size]
        if len(starts) != len(tiles) or places != [s + i for s in starts for i in range(size)]:
            raise InvalidVisionKernel.ImageTokens(len(places), len(tiles), size)
        return cls(ids, tuple(Span(s, s + size, t) for s, t in zip(starts, tiles, strict=True)))


@dataclass(frozen=True, kw_only=True)
class Passage(Encoded):
    """A text or a pair of texts for an encoder."""

    # Where the second text's segment starts, which is the end if there is none.
    second: int
    # How many of the first tokens are the checkpoint's prompt, with the marks before it.
    prompt: int = 0
