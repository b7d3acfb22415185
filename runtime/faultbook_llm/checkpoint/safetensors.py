"""Parses safetensors headers. Unlike the library's, its errors name the cause."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from faultbook_errors import (
    NOTE_LISTED_TWICE,
    DuplicateTensor,
    InvalidTensorSize,
    MalformedFile,
    ModelError,
    TruncatedCheckpoint,
    UnsupportedDType,
)

from .files import MAX_FILE_BYTES, malformed, opened, parse_object
from .tensor import DTYPES, Tensor

MAX_DIMENSIONS = 32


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
            raise malformed(path, MalformedFile.RepeatedInHeader(key), key)
        error = DuplicateTensor(key)
        error.add_note(NOTE_LISTED_TWICE.format(path=path))
        raise error

    try:
        entries = parse_object(raw.decode(), path, repeated)
    except UnicodeDecodeError as error:
        raise ModelError(error, path=str(path)) from error
    entries.pop("__metadata__", None)
    tensors = {name: _tensor(path, 8 + length, name, entry) for name, entry in entries.items()}
    _check_coverage(path, list(tensors.values()), 8 + length, size)
    return tensors


def _explain_start(path: Path, start: bytes, length: int) -> MalformedFile:
    guesses: dict[bytes, Callable[[str], MalformedFile]] = {
        b"GGUF": MalformedFile.Gguf,
        b"PK\3\4": MalformedFile.Archive,
        b"<": MalformedFile.WebPage,
    }
    if not length:
        return MalformedFile.Zeros(path.name)
    for magic, case in guesses.items():
        if start.startswith(magic):
            return case(path.name)
    if start.isascii() and start.decode().isprintable():
        return MalformedFile.Text(path.name, start.decode())
    return MalformedFile.LongHeader(path.name, length, MAX_FILE_BYTES)


def _sizes(value: object, most: int) -> bool:
    return (
        isinstance(value, list)
        and len(value) <= most
        and all(type(size) is int and 0 <= size < 1 << 63 for size in value)
    )


def _tensor(path: Path, data_start: int, name: str, entry: Any) -> Tensor:
    if not isinstance(entry, dict):
        raise malformed(path, MalformedFile.Entry(name), name)
    dtype, shape, offsets = entry.get("dtype"), entry.get("shape"), entry.get("data_offsets")
    if not isinstance(dtype, str):
        raise malformed(path, MalformedFile.EntryType(name, reprlib.repr(dtype)), name)
    if shape is None or not _sizes(shape, MAX_DIMENSIONS):
        problem = MalformedFile.EntryShape(name, reprlib.repr(shape), MAX_DIMENSIONS)
        raise malformed(path, problem, name)
    if not offsets or not _sizes(offsets, 2) or len(offsets) != 2 or offsets[0] > offsets[1]:
        raise malformed(path, MalformedFile.EntryOffsets(name, reprlib.repr(offsets)), name)
    tensor = Tensor(name, dtype, tuple(shape), path, data_start + offsets[0])
    if dtype not in DTYPES:
        raise tensor.blame(UnsupportedDType(dtype))
    if tensor.nbytes != offsets[1] - offsets[0]:
        raise tensor.blame(InvalidTensorSize(name, tensor.nbytes, offsets[1] - offsets[0]))
    return tensor


def _check_coverage(path: Path, tensors: list[Tensor], end: int, size: int) -> None:
    for tensor in sorted(tensors, key=lambda tensor: (tensor.offset, tensor.nbytes)):
        if tensor.offset != end:
            case = MalformedFile.Overlap if tensor.offset < end else MalformedFile.Gap
            raise malformed(path, case(tensor.name), tensor.name)
        end += tensor.nbytes
    if end > size:
        raise TruncatedCheckpoint(str(path), end - size)
    if end < size:
        raise malformed(path, MalformedFile.Surplus(path.name, size - end))
