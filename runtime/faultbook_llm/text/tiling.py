"""Each family's preprocessing: resizing, cutting into tiles, and the tokens that stand for them."""

import hashlib
import math
from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from faultbook_errors import InvalidValue, InvalidVisionKernel

from ..checkpoint.config import Config
from ..checkpoint.container import Container
from ..models.tower import Tile
from ..models.towers.qwen3_5 import pixel_limits
from ..models.towers.source import lacking
from ..models.vision import CHANNELS, VisionSpec, picture_settings

_MAX_EDGE = 4096
_BORDER, _WHOLE, _IMAGE = "<fake_token_around_image>", "<global-img>", "<image>"

# A width and a height, as Pillow has them.
Size = tuple[int, int]


class Tiler(ABC):
    # What transformers takes for settings that the checkpoint leaves out.
    defaults: ClassVar[dict[str, object]]
    # How many line breaks go on each side of a picture.
    margin = 0

    def __init__(self, container: Container, spec: VisionSpec) -> None:
        self.spec = spec
        config = picture_settings(container)
        config.values = self.defaults | {k: v for k, v in config.values.items() if v is not None}
        if (resample := config.integer("resample", least=0)) > 5:
            raise config.invalid("resample", InvalidValue.Range, 0, 5)
        self.filter = Image.Resampling(resample)
        scale = config.number("rescale_factor", 1 / 255) if config.flag("do_rescale", True) else 1
        mean: NDArray[np.float64]
        deviation: NDArray[np.float64]
        mean, deviation = np.zeros(CHANNELS), np.ones(CHANNELS)
        if config.flag("do_normalize", True):
            mean, deviation = _per_channel(config, "image_mean"), _per_channel(config, "image_std")
            if not (deviation > 0).all():
                raise config.invalid("image_std", InvalidValue.Positive)
        self.scale, self.shift = scale / deviation, -mean / deviation
        self.read(config, container.document("processor_config.json"))

    @abstractmethod
    def read(self, config: Config, processor: Config) -> None:
        """The family's own settings, of the image processor and of the processor around it."""

    @abstractmethod
    def cut(self, picture: Image.Image) -> tuple[list[Tile], str | list[int]]:
        """The tiles, and the text or the tokens that take the placeholder's place."""

    def tile(self, picture: Image.Image) -> Tile:
        pixels = np.ascontiguousarray(np.asarray(picture, np.uint8).transpose(2, 0, 1))
        # Plain pictures of different shapes can have the same bytes.
        digest = hashlib.sha256(str(pixels.shape).encode())
        digest.update(pixels.data)
        return Tile(pixels, tuple(self.scale), tuple(self.shift), digest.digest())

    def check_square(self, side: int, tokens: int) -> None:
        if (side, tokens) != (self.spec.side, self.spec.tile_tokens):
            raise InvalidVisionKernel.OtherTiles(
                side, tokens, self.spec.side, self.spec.tile_tokens
            )


class Idefics3(Tiler):
    """Squares cut from the picture, and one more for the whole of it."""

    defaults: ClassVar = {"resample": Image.Resampling.LANCZOS.value}

    def read(self, config: Config, processor: Config) -> None:
        self._side = config.section("max_image_size").integer("longest_edge", self.spec.side)
        self.check_square(self._side, processor.integer("image_seq_len", self.spec.tile_tokens))
        self._resizes = config.flag("do_resize", True)
        self._splits = config.flag("do_image_splitting", True)
        size = config.section("size")
        self._fixed = None
        if "height" in size and "longest_edge" not in size:
            self._fixed = (
                min(size.integer("width"), _MAX_EDGE),
                min(size.integer("height"), _MAX_EDGE),
            )
        self._edge = size.integer("longest_edge", 4 * self._side)

    def cut(self, picture: Image.Image) -> tuple[list[Tile], str]:
        side, tokens = self._side, _IMAGE * self.spec.tile_tokens
        # Even a processor that does not resize must not make thousands of tiles.
        if self._resizes or max(picture.size) > _MAX_EDGE:
            picture = picture.resize(self._fixed or self._scaled(picture.size), self.filter)
        squares, text = [], ""
        if self._splits:
            picture = picture.resize(self._whole_tiles(picture.size), self.filter)
        if self._splits and picture.size != (side, side):
            for row, top in enumerate(range(0, picture.height, side), 1):
                for column, left in enumerate(range(0, picture.width, side), 1):
                    squares.append(picture.crop((left, top, left + side, top + side)))
                    text += f"{_BORDER}<row_{row}_col_{column}>{tokens}"
                text += "\n"
            text += "\n"
        squares.append(picture.resize((side, side), self.filter))
        return list(map(self.tile, squares)), f"{text}{_BORDER}{_WHOLE}{tokens}{_BORDER}"

    def _scaled(self, size: Size) -> Size:
        """The long side takes the configured length, and the short one is made even."""
        long = min(self._edge, _MAX_EDGE) if self._resizes else _MAX_EDGE
        short = _short_side(size, long)
        return _oriented(size, long, max(short + short % 2, 1))

    def _whole_tiles(self, size: Size) -> Size:
        long = math.ceil(max(size) / self._side) * self._side
        short = max(math.ceil(_short_side(size, long) / self._side), 1) * self._side
        return _oriented(size, long, short)


class OneTile(Tiler):
    """The whole picture, resized to a grid of tokens."""

    @abstractmethod
    def grid(self, size: Size) -> list[int]:
        """The tokens along each side, with transformers' own steps, since they are truncated."""

    def cut(self, picture: Image.Image) -> tuple[list[Tile], list[int]]:
        spec = self.spec
        # Proportions that transformers refuses are squeezed until the tower can take them.
        short, long = (min(max(side, 1), spec.widest) for side in sorted(self.grid(picture.size)))
        long = min(long, spec.tile_tokens // short)
        size = _oriented(picture.size, long * spec.unit, short * spec.unit)
        tokens = [*spec.marks[:1], *[spec.image_token] * (long * short), *spec.marks[1:]]
        return [self.tile(picture.resize(size, self.filter))], tokens


class Gemma3(OneTile):
    defaults: ClassVar = {"resample": Image.Resampling.BILINEAR.value}
    margin = 2

    def read(self, config: Config, processor: Config) -> None:
        _require(config, do_resize=True, do_pan_and_scan=False)
        tokens = processor.integer("image_seq_length", self.spec.tile_tokens)
        if type(side := config.get("size")) is int:
            self.check_square(side, tokens)
        elif side is not None and not {"width", "height"} <= config.section("size").values.keys():
            raise lacking(config, "size")
        else:
            for key in "width", "height":
                self.check_square(config.section("size").integer(key, self.spec.side), tokens)

    def grid(self, size: Size) -> list[int]:
        return [self.spec.widest] * 2


class Gemma4(OneTile):
    """As many tokens as are allowed, however small the picture is."""

    defaults: ClassVar = {
        "resample": Image.Resampling.BICUBIC.value,
        "do_normalize": False,
        "image_mean": 0,
        "image_std": 1,
    }

    def read(self, config: Config, processor: Config) -> None:
        spec = self.spec
        _require(config, do_resize=True, patch_size=spec.patch, pooling_kernel_size=spec.merge)
        # The model itself takes values from between 0 and 1 to between -1 and 1.
        self.scale, self.shift = 2 * self.scale, 2 * self.shift - 1

    def grid(self, size: Size) -> list[int]:
        unit = self.spec.unit
        factor = math.sqrt(self.spec.tile_tokens * unit**2 / math.prod(size))
        grid = [math.floor(factor * side / unit) for side in size]
        return grid if all(grid) else [1, max(size) // min(size)]


class Qwen(OneTile):
    """About the picture's own size, within limits."""

    defaults: ClassVar = {
        "resample": Image.Resampling.BICUBIC.value,
        "image_mean": [0.48145466, 0.4578275, 0.40821073],
        "image_std": [0.26862954, 0.26130258, 0.27577711],
    }

    def read(self, config: Config, processor: Config) -> None:
        spec = self.spec
        _require(config, do_resize=True, patch_size=spec.patch, merge_size=spec.merge)
        self._least, self._most = (
            min(n, spec.tile_tokens * spec.unit**2) for n in pixel_limits(config)
        )

    def grid(self, size: Size) -> list[int]:
        unit, pixels = self.spec.unit, math.prod(size)
        grid = [round(side / unit) for side in size]
        if math.prod(grid) * unit**2 > self._most:
            return [math.floor(side / math.sqrt(pixels / self._most) / unit) for side in size]
        if math.prod(grid) * unit**2 < self._least:
            return [math.ceil(side * math.sqrt(self._least / pixels) / unit) for side in size]
        return grid


TILERS: dict[str, type[Tiler]] = {
    "idefics3": Idefics3,
    "gemma3": Gemma3,
    "gemma4": Gemma4,
    "qwen3_5": Qwen,
}


def _require(config: Config, **values: object) -> None:
    for key, value in values.items():
        if key in config and config.get(key) != value:
            raise lacking(config, key)


def _short_side(size: Size, long: int) -> int:
    # The same floating-point steps as in transformers, since the result is truncated.
    aspect = size[0] / size[1]
    return int(long / aspect if aspect >= 1 else long * aspect)


def _oriented(size: Size, long: int, short: int) -> Size:
    return (long, short) if size[0] >= size[1] else (short, long)


def _per_channel(config: Config, key: str) -> NDArray[np.float64]:
    value = config.get(key)
    values = value if isinstance(value, list) else [0.5 if value is None else value] * CHANNELS
    if len(values) != CHANNELS:
        raise config.invalid(key, InvalidValue.Length, CHANNELS)
    return np.array([Config({key: v}, config.path).number(key, positive=False) for v in values])
