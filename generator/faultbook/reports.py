"""Findings in the forms that other programs read."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from faultbook import __version__
from faultbook.diagnostics import Diagnostic, Span, printable

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"


def formatted(findings: Sequence[Diagnostic], form: str) -> str:
    if form == "github":
        return "".join(map(_annotation, findings))
    document = _sarif(findings) if form == "sarif" else {"findings": [*map(_finding, findings)]}
    return json.dumps(document, indent=2) + "\n"


def _place(span: Span) -> dict[str, Any]:
    """Lines and columns count from one, and the last column is past the end."""
    path = Path(span.file.name)
    if path.is_absolute() and path.is_relative_to(Path.cwd()):
        path = Path(os.path.relpath(path))
    start = span.line + 1, span.column + 1
    end = max(start, (span.end_line + 1, span.end_column + 1))
    keys = ("file", "line", "column", "end_line", "end_column")
    return dict(zip(keys, (path.as_posix(), *start, *end), strict=True))


def _finding(found: Diagnostic) -> dict[str, Any]:
    heading = {"severity": found.severity, "rule": found.rule, "message": found.message}
    related = found.related and {"message": found.related[1], **_place(found.related[0])}
    return heading | _place(found.span) | {"help": found.hint or None, "related": related}


def _text(found: Diagnostic) -> str:
    return printable(f"{found.message}\nhelp: {found.hint}" if found.hint else found.message)


def _annotation(found: Diagnostic) -> str:
    """A workflow command of GitHub Actions, which takes columns only within one line."""
    place = _place(found.span)
    facts = {"file": place["file"], "line": place["line"], "endLine": place["end_line"]}
    if place["line"] == place["end_line"]:
        facts |= {"col": place["column"], "endColumn": place["end_column"]}
    facts["title"] = found.rule
    escapes = {ord(char): quote(char) for char in "%\r\n"}
    in_fact = escapes | {ord(char): quote(char) for char in ":,"}
    listed = ",".join(f"{key}={str(value).translate(in_fact)}" for key, value in facts.items())
    level = "notice" if found.severity == "note" else found.severity
    return f"::{level} {listed}::{_text(found).translate(escapes)}\n"


def _sarif(findings: Sequence[Diagnostic]) -> dict[str, Any]:
    results = []
    for found in findings:
        result: dict[str, Any] = {"ruleId": found.rule, "level": found.severity}
        result |= {"message": {"text": _text(found)}, "locations": [_location(found.span)]}
        if found.related:
            span, note = found.related
            result["relatedLocations"] = [_location(span) | {"message": {"text": note}}]
        results.append(result)
    rules = [{"id": rule} for rule in sorted({found.rule for found in findings})]
    tool = {"driver": {"name": "faultbook", "version": __version__, "rules": rules}}
    run = {"tool": tool, "columnKind": "unicodeCodePoints", "results": results}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}


def _location(span: Span) -> dict[str, Any]:
    file, *numbers = _place(span).values()
    uri = Path(file).as_uri() if Path(file).is_absolute() else quote(os.fsencode(file))
    region = dict(zip(("startLine", "startColumn", "endLine", "endColumn"), numbers, strict=True))
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
