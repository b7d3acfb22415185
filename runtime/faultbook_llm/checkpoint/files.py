"""Reads the small files of a checkpoint, as people and tools really save them."""

import json
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from faultbook_errors import CheckpointIo, FaultbookError, MalformedFile, ModelError

MAX_FILE_BYTES = 100_000_000
MAX_NESTING = 64

_LFS_POINTER = b"version https://git-lfs"
_STRINGS = re.compile(r'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def malformed(path: Path, problem: FaultbookError, key: str | None = None) -> ModelError:
    """Callers catch one error for any fault in a file. Its text and help are the problem's."""
    error = ModelError(problem, path=str(path), key=key)
    error.help = problem.help
    return error


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    """Open a file for reading. Failures inside the block name the file too."""
    try:
        # Opening a pipe would wait for ever.
        if stat.S_ISFIFO(path.stat().st_mode):
            raise malformed(path, MalformedFile.Pipe(path.name))
        with path.open("rb") as file:
            if file.peek(len(_LFS_POINTER)).startswith(_LFS_POINTER):
                raise malformed(path, MalformedFile.LfsPointer(path.name))
            yield file
    except FaultbookError:
        raise
    except OSError as error:
        raise CheckpointIo(error, path=str(path)) from error


def read_text(path: Path) -> str:
    """UTF-8, 16 or 32, with or without a byte order mark."""
    with opened(path) as file:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise malformed(path, MalformedFile.TooLarge(path.name, MAX_FILE_BYTES))
        data = file.read()
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise ModelError(error, path=str(path)) from error


def read_object(path: Path) -> dict[str, Any]:
    return parse_document(read_text(path), path)


def parse_document(text: str, path: Path) -> dict[str, Any]:
    def repeated(key: str, first: object, second: object) -> None:
        if first != second:
            raise malformed(path, MalformedFile.RepeatedKey(key), key)

    return parse_object(text, path, repeated)


def parse_object(
    text: str, path: Path, repeated: Callable[[str, object, object], None]
) -> dict[str, Any]:
    """Parse a JSON object, calling `repeated` for a key that the parser would silently replace."""

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        built: dict[str, Any] = {}
        for key, value in pairs:
            if key in built:
                repeated(key, built[key], value)
            built[key] = value
        return built

    if _nesting(text) > MAX_NESTING:
        raise malformed(path, MalformedFile.TooDeep(MAX_NESTING))
    try:
        value = json.loads(text, object_pairs_hook=build)
    except FaultbookError:
        raise
    except ValueError as error:
        raise malformed(path, MalformedFile.NotJson(path.name, str(error))) from error
    if not isinstance(value, dict):
        raise malformed(path, MalformedFile.NotObject(path.name))
    return value


def _nesting(text: str) -> int:
    brackets = np.frombuffer(re.sub(r"[^][{}]+", "", _STRINGS.sub("", text)).encode(), np.uint8)
    # Of the four brackets, the two that open have this bit set.
    steps = (brackets & 2).astype(np.int8) - 1
    return int(steps.cumsum(dtype=np.int32).max(initial=0))
