"""Opens pictures as people have them, and gives them back upright and in plain RGB."""

import io
import os
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from faultbook_errors import FaultbookError, InvalidImage

MAX_PIXELS = 80_000_000
_MAX_PATH = 4096
# Pillow knows more, but some of its other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF")


class _File(bytes):
    """A file's bytes, which remember its name for errors."""

    name: str


def keep_picture(source: object, number: int) -> object:
    """A form of the picture that stays the same, whatever becomes of the file or the object."""
    if isinstance(source, str | os.PathLike) and os.path.isfile(source):  # noqa: PTH113
        try:
            file = _File(Path(source).read_bytes())
        except OSError as error:
            raise InvalidImage(os.fsdecode(source), error.strerror or str(error)) from error
        file.name = os.fsdecode(source)
        return file
    return source if isinstance(source, bytes) else open_picture(source, number)


def _name(source: object, number: int) -> str:
    if isinstance(source, _File):
        return source.name
    if isinstance(source, str | os.PathLike) and not _is_base64(source):
        return os.fsdecode(source)
    return f"image {number}"


def _is_base64(source: object) -> bool:
    return isinstance(source, str) and (source.startswith("data:") or len(source) > _MAX_PATH)


def open_picture(source: object, number: int) -> Image.Image:
    """`source` is a path, a file's bytes, or a Pillow image."""
    name = _name(source, number)
    try:
        if isinstance(source, Image.Image):
            return _to_rgb(source, name)
        if isinstance(source, str) and source.startswith(("http://", "https://")):
            raise InvalidImage.Url(name)
        if _is_base64(source):
            raise InvalidImage.Base64(name)
        if not isinstance(source, str | os.PathLike | bytes | bytearray):
            raise InvalidImage.WrongType(name, type(source).__name__)
        file = io.BytesIO(source) if isinstance(source, bytes | bytearray) else Path(source)
        with warnings.catch_warnings():
            # The limit here is lower, and is an error.
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            opened = Image.open(file, formats=_FORMATS)
        with opened:
            return _to_rgb(opened, name)
    except FaultbookError:
        raise
    except Image.DecompressionBombError as error:
        raise InvalidImage.FarTooLarge(name, MAX_PIXELS) from error
    except UnidentifiedImageError as error:
        raise InvalidImage.UnknownFormat(name, ", ".join(_FORMATS)) from error
    except Exception as error:
        # Pillow's decoders report damage with many types of exception.
        raise InvalidImage(name, getattr(error, "strerror", None) or str(error)) from error


def _to_rgb(picture: Image.Image, name: str) -> Image.Image:
    # Only the header has been read so far.
    if not 0 < picture.width * picture.height <= MAX_PIXELS:
        raise InvalidImage.Size(name, picture.width, picture.height, MAX_PIXELS)
    picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith(("I", "F")):
        picture = _to_eight_bits(picture)
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture.convert("RGB")


def _to_eight_bits(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which turns deep greyscale white."""
    values, white = np.nan_to_num(np.asarray(picture, np.float32)), 65535
    if picture.mode in ("I", "F"):
        # These have no range of their own, and filters overshoot the one that was meant.
        most = values.max()
        white = next((usual for usual in (1, 255) if most < 2 * usual), white)
    if "transparency" in picture.info:
        values = np.where(values == picture.info["transparency"], np.float32(white), values)
    return Image.fromarray(np.rint(values.clip(0, white) * (255 / white)).astype(np.uint8))
