"""A target's `target.yaml`: the files that it writes, and the template of each."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faultbook.catalog.compose import Budget
from faultbook.catalog.encoding import MAX_BYTES, decode, read_bytes
from faultbook.catalog.parse import parse
from faultbook.catalog.shape import check_shape
from faultbook.catalog.tree import Table, Text
from faultbook.diagnostics import MAX_SHOWN, CatalogFailure, Report

_TEXT = {"type": "string"}
_STYLE = {"comment": _TEXT, "comment_end": _TEXT, "format": {"enum": ["python"]}}
_FILE = {
    "type": "object",
    "properties": {"template": _TEXT, "path": _TEXT, "each": _TEXT, "when": _TEXT, **_STYLE},
    "required": ["template", "path"],
    "additionalProperties": False,
}
_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {"files": {"type": "array", "items": _FILE}, **_STYLE},
    "additionalProperties": False,
}


@dataclass(frozen=True)
class FileRule:
    template: Text
    path: Text
    each: Text | None = None
    when: Text | None = None
    comment: str = ""
    comment_end: str = ""
    format: str = ""


def read_manifest(folder: Path) -> list[FileRule]:
    """The keys on comments and format that stand beside `files` hold for each file."""
    path, report = folder / "target.yaml", Report(MAX_SHOWN)
    text = decode(str(path), read_bytes(path, MAX_BYTES), report)
    tree = None if text is None else parse(str(path), text, Budget(), report)
    if isinstance(tree, Table):
        check_shape(tree, _SCHEMA, report)
    if tree is not None and not (isinstance(tree, Table) and tree.mentions("files")):
        hint = "for example `files: [{template: errors.go.jinja, path: errors.go}]`"
        report.error(tree.span._replace(end_line=-1), "a target needs `files`", hint)
    if report.diagnostics or not isinstance(tree, Table):
        raise CatalogFailure(report.diagnostics)
    shared = {key: value for key, value in tree.items() if key in _STYLE}
    return [FileRule(**(shared | entry)) for entry in tree.get("files")]
