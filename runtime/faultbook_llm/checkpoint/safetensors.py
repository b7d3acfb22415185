"""Parses safetensors headers and maps tensors. Unlike the library's, its errors name the cause."""

from __future__ import annotations

import math
import mmap
import os
import reprlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import (
    DTypeMismatch,
    DuplicateTensor,
    FaultbookError,
    InvalidTensorSize,
    ModelError,
    TruncatedCheckpoint,
    UnsupportedDType,
)

from ..device.buffer import as_dtype
from .files import MAX_FILE_BYTES, malformed, opened, parse_object

MAX_DIMENSIONS = 32

# Each storage type's size, and NumPy's name for it.
DTYPES = {
    "BOOL": (1, "bool"),
    "BF16": (2, "bfloat16"),
    "F8_E4M3": (1, "float8_e4m3fn"),
    "F8_E5M2": (1, "float8_e5m2"),
    **{f"F{8 * size}": (size, f"float{8 * size}") for size in (2, 4, 8)},
    **{f"I{8 * size}": (size, f"int{8 * size}") for size in (1, 2, 4, 8)},
    **{f"U{8 * size}": (size, f"uint{8 * size}") for size in (1, 2, 4, 8)},
}
FLOATS = ("BF16", "F16", "F32")


def item_size(dtype: str) -> int:
    return DTYPES[dtype][0]


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    return as_dtype(DTYPES[dtype][1])


@dataclass(frozen=True)
class Tensor:
    """Where a tensor lies. It holds no data and no open file."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    path: Path
    offset: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * item_size(self.dtype)

    def blame(self, error: FaultbookError) -> FaultbookError:
        error.add_note(f"tensor {self.name} is in {self.path}")
        return error

    def expect(self, *dtypes: str) -> Tensor:
        if self.dtype not in dtypes:
            error = DTypeMismatch(self.name, " or ".join(dtypes))
            error.add_note(f"it is stored as {self.dtype}")
            raise self.blame(error)
        return self

    def rows(self, first: int, count: int) -> Tensor:
        """Some rows, counting through every axis but the last."""
        offset = self.offset + first * self.shape[-1] * item_size(self.dtype)
        return replace(self, shape=(count, self.shape[-1]), offset=offset)

    def map(self) -> NDArray[Any]:
        """A read-only array on the file's own pages, which are let go with the array."""
        return self.map_bits().view(numpy_dtype(self.dtype))

    def map_bits(self) -> NDArray[Any]:
        """The same as unsigned integers, for those who only pass the elements on."""
        bits = np.dtype(f"u{item_size(self.dtype)}")
        if not self.nbytes:
            return np.empty(self.shape, bits)
        with opened(self.path) as file:
            # Touching a mapping past the end of its file would kill the process.
            size = os.fstat(file.fileno()).st_size
            if size < self.offset + self.nbytes:
                raise TruncatedCheckpoint(str(self.path), self.offset + self.nbytes - size)
            lead = self.offset % mmap.ALLOCATIONGRANULARITY
            mapping = mmap.mmap(
                file.fileno(),
                lead + self.nbytes,
                flags=mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0),
                prot=mmap.PROT_READ,
                offset=self.offset - lead,
            )
        return np.frombuffer(mapping, bits, offset=lead).reshape(self.shape)


def read_header(path: Path) -> dict[str, Tensor]:
    with opened(path) as file:
        size = os.fstat(file.fileno()).st_size
        start = file.read(8)
        if len(start) < 8:
            raise TruncatedCheckpoint(str(path), 8 - size)
        length = int.from_bytes(start, "little")
        if not 0 < length <= MAX_FILE_BYTES:
            raise malformed(path, _explain_start(path, start, length))
        if 8 + length > size:
            raise TruncatedCheckpoint(str(path), 8 + length - size)
        raw = file.read(length)

    def repeated(key: str, first: object, second: object) -> None:
        if not isinstance(first, dict) or key == "__metadata__":
            raise malformed(path, f"the header has the key {key} twice", key)
        error = DuplicateTensor(key)
        error.add_note(f"it is listed twice in {path}")
        raise error

    try:
        entries = parse_object(raw.decode(), path, repeated)
    except UnicodeDecodeError as error:
        raise ModelError(error, path=str(path)) from error
    entries.pop("__metadata__", None)
    tensors = {name: _tensor(path, 8 + length, name, entry) for name, entry in entries.items()}
    _check_coverage(path, list(tensors.values()), 8 + length, size)
    return tensors


def _explain_start(path: Path, start: bytes, length: int) -> str:
    guesses = {b"GGUF": "GGUF", b"PK\3\4": "a PyTorch archive", b"<": "a web page"}
    if not length:
        return f"{path.name} starts with zeros, as a download that never finished does"
    for magic, kind in guesses.items():
        if start.startswith(magic):
            return f"{path.name} seems to be {kind}, not safetensors"
    if start.isascii() and start.decode().isprintable():
        return f"{path.name} seems to be text, not safetensors: it starts with {start.decode()!r}"
    return f"{path.name} claims a header of {length:,} bytes; the limit is {MAX_FILE_BYTES:,}"


def _sizes(value: object, most: int) -> bool:
    return (
        isinstance(value, list)
        and len(value) <= most
        and all(type(size) is int and 0 <= size < 1 << 63 for size in value)
    )


def _tensor(path: Path, data_start: int, name: str, entry: Any) -> Tensor:
    def invalid(key: str, expected: str) -> ModelError:
        found = reprlib.repr(entry.get(key))
        return malformed(path, f"the {key} of tensor {name} must be {expected}, not {found}", name)

    if not isinstance(entry, dict):
        raise malformed(path, f"the entry of tensor {name} must be an object", name)
    dtype, shape, offsets = entry.get("dtype"), entry.get("shape"), entry.get("data_offsets")
    if not isinstance(dtype, str):
        raise invalid("dtype", "text")
    if shape is None or not _sizes(shape, MAX_DIMENSIONS):
        raise invalid("shape", f"a list of up to {MAX_DIMENSIONS} sizes")
    if not offsets or not _sizes(offsets, 2) or len(offsets) != 2 or offsets[0] > offsets[1]:
        raise invalid("data_offsets", "a start and an end")
    tensor = Tensor(name, dtype, tuple(shape), path, data_start + offsets[0])
    if dtype not in DTYPES:
        raise tensor.blame(UnsupportedDType(dtype))
    if tensor.nbytes != offsets[1] - offsets[0]:
        raise tensor.blame(InvalidTensorSize(name, tensor.nbytes, offsets[1] - offsets[0]))
    return tensor


def _check_coverage(path: Path, tensors: list[Tensor], end: int, size: int) -> None:
    for tensor in sorted(tensors, key=lambda tensor: (tensor.offset, tensor.nbytes)):
        if tensor.offset != end:
            problem = "overlaps the one before it" if tensor.offset < end else "follows a gap"
            raise malformed(path, f"tensor {tensor.name} {problem}", tensor.name)
        end += tensor.nbytes
    if end > size:
        raise TruncatedCheckpoint(str(path), end - size)
    if end < size:
        raise malformed(path, f"{path.name} has {size - end:,} bytes after its last tensor")
