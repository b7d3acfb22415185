"""Parses GGUF headers. The `gguf` package takes seconds over a vocabulary, and has no limits."""

import os
import struct
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from faultbook_errors import InvalidGguf, TruncatedCheckpoint, UnsupportedDType

from ..config import Config
from ..files import MAX_FILE_BYTES, opened
from .tensor import BLOCKS, TYPE_NAMES, GgufTensor

MAX_ENTRIES = 1 << 16
MAX_ELEMENTS = 1 << 23
MAX_DIMENSIONS = 4

_STRING, _ARRAY = 8, 9
# This maps the number of each value type to its letter in `struct`.
_NUMBERS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_READ_AHEAD = 1 << 21
_LENGTH = struct.Struct("<Q")

# Gives up to so many bytes from an offset.
Read = Callable[[int, int], bytes]


class Header(NamedTuple):
    metadata: Config
    tensors: list[GgufTensor]


def read_header(path: Path) -> Header:
    with opened(path) as file:
        header = parse_header(path, lambda at, count: os.pread(file.fileno(), count, at))
        size = os.fstat(file.fileno()).st_size
    missing = max((t.offset + t.nbytes for t in header.tensors), default=0) - size
    if missing > 0:
        raise TruncatedCheckpoint(str(path), missing)
    return header


def parse_header(path: Path, read: Read) -> Header:
    reader = _Reader(path, read)
    if (magic := reader.take(4)) != b"GGUF":
        raise InvalidGguf.Start(str(path), repr(bytes(magic)))
    if (version := reader.number("I")) not in (2, 3):
        raise InvalidGguf.Version(str(path), version)
    tensor_count, key_count = (reader.count(what, MAX_ENTRIES) for what in ("tensors", "keys"))
    values: dict[str, Any] = {}
    for _ in range(key_count):
        if (key := reader.string()) in values:
            raise InvalidGguf.RepeatedKey(str(path), key)
        values[key] = reader.value(key, reader.number("I"))
    tensors = [reader.tensor() for _ in range(tensor_count)]

    metadata = Config(values, path)
    alignment, end = metadata.integer("general.alignment", 32), 0
    for tensor in sorted(tensors, key=lambda tensor: tensor.offset):
        if tensor.offset != (expected := end + -end % alignment):
            raise InvalidGguf.Offset(str(path), tensor.name, tensor.offset, expected)
        end = tensor.offset + tensor.nbytes
    start = reader.at + -reader.at % alignment
    return Header(metadata, [replace(t, offset=start + t.offset) for t in tensors])


class _Reader:
    def __init__(self, path: Path, read: Read) -> None:
        self._path, self._read = path, read
        self._data = bytearray()
        self._elements = 0
        self.at = 0

    def take(self, count: int) -> bytearray:
        start, self.at = self.at, self.at + count
        self._read_up_to(self.at)
        return self._data[start : self.at]

    def _read_up_to(self, end: int) -> None:
        if end > (held := len(self._data)):
            self._limit("bytes", end, MAX_FILE_BYTES)
            self._data += self._read(held, end - held + _READ_AHEAD)
            if end > len(self._data):
                raise TruncatedCheckpoint(str(self._path), end - len(self._data))

    def _limit(self, what: str, count: int, limit: int) -> int:
        if count > limit:
            raise InvalidGguf.TooLarge(str(self._path), count, what, limit)
        return count

    def numbers(self, kind: str, count: int) -> list[Any]:
        return list(struct.unpack(f"<{count}{kind}", self.take(count * struct.calcsize(kind))))

    def number(self, kind: str) -> Any:
        return self.numbers(kind, 1)[0]

    def count(self, what: str, limit: int) -> int:
        return self._limit(what, self.number("Q"), limit)

    def string(self) -> str:
        return self.strings(1)[0]

    def strings(self, count: int) -> list[str]:
        """A vocabulary has hundreds of thousands, so the loop calls no method for most of them."""
        data, end, found = self._data, self.at, []
        for _ in range(count):
            if (start := end + _LENGTH.size) > len(data):
                self._read_up_to(start)
            if (end := start + _LENGTH.unpack_from(data, end)[0]) > len(data):
                self._read_up_to(end)
            try:
                found.append(data[start:end].decode())
            except UnicodeDecodeError as error:
                raise InvalidGguf.NotText(str(self._path), start) from error
        self.at = end
        return found

    def value(self, key: str, kind: int) -> Any:
        count, listed = 1, kind == _ARRAY
        if listed:
            kind, count = self.number("I"), self.number("Q")
            self._elements = self._limit("items", self._elements + count, MAX_ELEMENTS)
        if kind == _STRING:
            items = self.strings(count)
        elif kind in _NUMBERS:
            items = self.numbers(_NUMBERS[kind], count)
        else:
            raise InvalidGguf.ValueType(str(self._path), key, kind)
        return items if listed else items[0]

    def tensor(self) -> GgufTensor:
        name = self.string()
        rank = self._limit("dimensions", self.number("I"), MAX_DIMENSIONS)
        shape = tuple(reversed(self.numbers("Q", rank))) or (1,)
        kind, offset = self.number("I"), self.number("Q")
        if (dtype := TYPE_NAMES.get(kind, f"number {kind}")) not in BLOCKS:
            raise UnsupportedDType.InGguf(dtype, name, str(self._path), ", ".join(BLOCKS))
        width = shape[-1] if len(shape) > 1 or BLOCKS[dtype][0] > 1 else 1
        if width % BLOCKS[dtype][0] or not all(shape):
            raise InvalidGguf.Shape(str(self._path), name, shape, dtype)
        return GgufTensor(name, dtype, shape, self._path, offset, name, width)
