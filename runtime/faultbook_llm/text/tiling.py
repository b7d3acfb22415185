"""Idefics3's preprocessing: resizing, cutting into tiles, and the tokens that stand for them."""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from faultbook_errors import InvalidValue, InvalidVisionKernel

from ..checkpoint.config import Config
from ..checkpoint.container import Container
from ..models.tower import Tile
from ..models.vision import CHANNELS, VisionSpec

_MAX_EDGE = 4096
_BORDER, _WHOLE, _IMAGE = "<fake_token_around_image>", "<global-img>", "<image>"


class Tiler:
    def __init__(self, container: Container, spec: VisionSpec) -> None:
        # transformers 5 keeps these settings inside the processor's config, and 4 beside it.
        processor = container.document("processor_config.json")
        config = processor.section("image_processor")
        if not config.values:
            config = container.document("preprocessor_config.json")
        self._side = config.section("max_image_size").integer("longest_edge", spec.side)
        self._tokens = processor.integer("image_seq_len", spec.tile_tokens)
        if (self._side, self._tokens) != (spec.side, spec.tile_tokens):
            raise InvalidVisionKernel.OtherTiles(
                self._side, self._tokens, spec.side, spec.tile_tokens
            )
        self._resizes = config.flag("do_resize", True)
        self._splits = config.flag("do_image_splitting", True)
        size = config.section("size")
        self._fixed = None
        if "height" in size and "longest_edge" not in size:
            self._fixed = (
                min(size.integer("width"), _MAX_EDGE),
                min(size.integer("height"), _MAX_EDGE),
            )
        self._edge = size.integer("longest_edge", 4 * spec.side)
        if (resample := config.integer("resample", 1, least=0)) > 5:
            raise config.invalid("resample", InvalidValue.Range, 0, 5)
        self._filter = Image.Resampling(resample)
        scale = config.number("rescale_factor", 1 / 255) if config.flag("do_rescale", True) else 1
        mean: NDArray[np.float64]
        deviation: NDArray[np.float64]
        mean, deviation = np.zeros(CHANNELS), np.ones(CHANNELS)
        if config.flag("do_normalize", True):
            mean, deviation = _per_channel(config, "image_mean"), _per_channel(config, "image_std")
            if not (deviation > 0).all():
                raise config.invalid("image_std", InvalidValue.Positive)
        self._scale, self._shift = tuple(scale / deviation), tuple(-mean / deviation)

    def cut(self, picture: Image.Image) -> tuple[list[Tile], str]:
        """The tiles, and the text that stands for them in a prompt."""
        side, tokens = self._side, _IMAGE * self._tokens
        # Even a processor that does not resize must not make thousands of tiles.
        if self._resizes or max(picture.size) > _MAX_EDGE:
            picture = picture.resize(self._fixed or self._scaled(picture.size), self._filter)
        squares, text = [], ""
        if self._splits:
            picture = picture.resize(self._whole_tiles(picture.size), self._filter)
        if self._splits and picture.size != (side, side):
            for row, top in enumerate(range(0, picture.height, side), 1):
                for column, left in enumerate(range(0, picture.width, side), 1):
                    squares.append(picture.crop((left, top, left + side, top + side)))
                    text += f"{_BORDER}<row_{row}_col_{column}>{tokens}"
                text += "\n"
            text += "\n"
        squares.append(picture.resize((side, side), self._filter))
        return list(map(self._tile, squares)), f"{text}{_BORDER}{_WHOLE}{tokens}{_BORDER}"

    def _scaled(self, size: tuple[int, int]) -> tuple[int, int]:
        """The long side takes the configured length, and the short one is made even."""
        long = min(self._edge, _MAX_EDGE) if self._resizes else _MAX_EDGE
        short = _short_side(size, long)
        return _oriented(size, long, max(short + short % 2, 1))

    def _whole_tiles(self, size: tuple[int, int]) -> tuple[int, int]:
        long = math.ceil(max(size) / self._side) * self._side
        short = max(math.ceil(_short_side(size, long) / self._side), 1) * self._side
        return _oriented(size, long, short)

    def _tile(self, square: Image.Image) -> Tile:
        pixels = np.ascontiguousarray(np.asarray(square, np.uint8).transpose(2, 0, 1))
        return Tile(pixels, self._scale, self._shift, hashlib.sha256(pixels.data).digest())


def _short_side(size: tuple[int, int], long: int) -> int:
    # The same floating-point steps as in transformers, since the result is truncated.
    aspect = size[0] / size[1]
    return int(long / aspect if aspect >= 1 else long * aspect)


def _oriented(size: tuple[int, int], long: int, short: int) -> tuple[int, int]:
    return (long, short) if size[0] >= size[1] else (short, long)


def _per_channel(config: Config, key: str) -> NDArray[np.float64]:
    value = config.get(key)
    values = value if isinstance(value, list) else [0.5 if value is None else value] * CHANNELS
    if len(values) != CHANNELS:
        raise config.invalid(key, InvalidValue.Length, CHANNELS)
    return np.array([Config({key: v}, config.path).number(key, positive=False) for v in values])
