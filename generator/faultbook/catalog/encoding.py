"""A catalog's bytes as text, however an editor saved them."""

import json
import re
from pathlib import Path

from faultbook.diagnostics import FaultbookFailure, Report, SourceFile, Span

MAX_BYTES = 32 * 1024 * 1024

_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")
_NOT_YAML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")
# What JSON strings may hold and YAML reads otherwise: rare characters, and an emoji as two escapes.
_JSON_ONLY = re.compile(
    r"[\x7f-\x9f\u2028\u2029\ufffe\uffff]|\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})"
)


def read_bytes(path: Path, allowed: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(allowed + 1)
    except OSError as error:
        raise FaultbookFailure(f"cannot read {path}: {error.strerror}") from error
    if len(data) > allowed:
        raise FaultbookFailure(f"{path} takes the catalog past the limit of {MAX_BYTES >> 20} MiB")
    return data


def source_file(name: str, text: str) -> SourceFile:
    """Split lines where YAML does, so that its positions are right."""
    return SourceFile(name, _LINE_BREAK.split(text))


def is_json(text: str) -> bool:
    return text.lstrip().startswith("{")


def decode(name: str, data: bytes, report: Report) -> str | None:
    # YAML and JSON tell their encodings apart by the same first bytes.
    encoding = json.detect_encoding(data)
    try:
        text = _tidy(data.decode(encoding))
    except UnicodeDecodeError as error:
        before = _tidy(error.object[: error.start].decode(encoding, "replace"))
        span = _span_at(name, _tidy(data.decode(encoding, "replace")), len(before))
        report.error(span, f"this is not {error.encoding.upper()} text", "save the file as UTF-8")
        return None
    if is_json(text):
        text = _JSON_ONLY.sub(_as_yaml_escape, text)
    if found := _NOT_YAML.search(text):
        code = ord(found.group())
        hint = f"remove it, or write \\u{code:04x} between double quotes"
        span = _span_at(name, text, found.start())
        report.error(span, f"YAML does not allow the character U+{code:04X}", hint)
        return None
    return text


def _as_yaml_escape(found: re.Match[str]) -> str:
    char = json.loads(f'"{found.group()}"')
    return found.group() if char == "\\" else f"\\U{ord(char):08x}"


def _tidy(text: str) -> str:
    return text.lstrip("\ufeff").removesuffix("\x1a").replace("\r\n", "\n").replace("\r", "\n")


def _span_at(name: str, text: str, offset: int) -> Span:
    before = _LINE_BREAK.split(text[:offset])
    line, column = len(before) - 1, len(before[-1])
    return Span(source_file(name, text), line, column, line, column + 1)
