"""Everything that a catalog generates, as text by path."""

import json
import posixpath
from typing import Any

from faultbook.catalog.model import Catalog
from faultbook.catalog.triggers import find_triggers
from faultbook.diagnostics import Report
from faultbook.emit.code import render_code
from faultbook.emit.describe import describe
from faultbook.emit.docs import render_docs
from faultbook.emit.layout import Layout
from faultbook.emit.templates import Templates
from faultbook.emit.tests import render_tests
from faultbook.output import MARK


def render(catalog: Catalog, report: Report) -> dict[str, str]:
    """Paths are relative to the output folder. Every file carries MARK."""
    output = catalog.output
    templates = Templates(catalog)
    data = describe(catalog)
    listing = _listing(data)
    parts: list[tuple[str, dict[str, str]]] = []
    if output.code is not None:
        code = render_code(catalog, templates)
        if not output.single_module:
            # It travels with the package, for `faultbook explain`.
            code[f"{catalog.package.replace('.', '/')}/errors.json"] = listing
        parts.append((output.code, code))
    if output.docs is not None:
        pages = render_docs(catalog, data, find_triggers(catalog, report), templates)
        parts.append((output.docs, pages | {"errors.json": listing}))
    if output.tests is not None:
        parts.append((output.tests, render_tests(catalog, templates)))
    layout = Layout(output.line_length)
    return {
        posixpath.normpath(f"{folder}/{name}"): _marked(name, text, layout)
        for folder, files in parts
        for name, text in files.items()
    }


def _listing(data: dict[str, Any]) -> str:
    """An entry to a line: quick to write, and a change to one error is one line of a diff."""
    members = []
    for key, value in {"generated": MARK, **data}.items():
        if isinstance(value, list) and value:
            text = "[\n    " + ",\n    ".join(map(json.dumps, value)) + "\n  ]"
        else:
            text = json.dumps(value)
        members.append(f'  "{key}": {text}')
    return "{\n" + ",\n".join(members) + "\n}\n"


def _marked(name: str, text: str, layout: Layout) -> str:
    if name.endswith(".json"):
        return text
    if name.endswith((".md", ".svg")):
        return f"{text.rstrip()}\n\n<!-- {MARK} -->\n"
    return f"# {MARK}\n{_exemptions(text, layout)}{text}"


def _exemptions(source: str, layout: Layout) -> str:
    """Excuse a file from the lint rules that only the catalog's own words break."""
    rules = [] if layout.fits(source) else ["E501"]
    rules += [] if source.isascii() else ["RUF001", "RUF002"]
    return f"# ruff: noqa: {', '.join(rules)}, RUF100\n" if rules else ""
