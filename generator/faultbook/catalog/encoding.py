"""A catalog's bytes as text."""

import io
import json
import re
from itertools import islice
from pathlib import Path

from faultbook.diagnostics import FaultbookFailure, Report, SourceFile, Span

MAX_BYTES = 32 * 1024 * 1024

_PIECE = 1 << 18
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")


def read_bytes(path: Path, allowed: int) -> bytes:
    try:
        with path.open("rb") as file:
            # In pieces, as one read would take memory for all that is allowed.
            data = b"".join(islice(iter(lambda: file.read(_PIECE), b""), allowed // _PIECE + 1))
    except OSError as error:
        raise FaultbookFailure(f"cannot read {path}: {error.strerror}") from error
    if len(data) > allowed:
        raise FaultbookFailure(f"{path} takes the catalog past the limit of {MAX_BYTES >> 20} MiB")
    return data


def decode(name: str, data: bytes, report: Report) -> str | None:
    # YAML and JSON tell their encodings apart by the same first bytes.
    encoding = json.detect_encoding(data)
    try:
        return io.TextIOWrapper(io.BytesIO(data), encoding).read().lstrip("\ufeff")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        span = span_at(name, data.decode(encoding, "replace"), len(before))
        report.error(span, f"this is not {error.encoding.upper()} text", "save the file as UTF-8")
        return None


def source_file(name: str, text: str) -> SourceFile:
    """Split lines where YAML does, so that its positions are right."""
    return SourceFile(name, _LINE_BREAK.split(text))


def span_at(name: str, text: str, offset: int) -> Span:
    before = _LINE_BREAK.split(text[:offset])
    line, column = len(before) - 1, len(before[-1])
    return Span(source_file(name, text), line, column, line, column + 1)
