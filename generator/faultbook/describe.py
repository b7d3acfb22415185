"""A catalog as plain data: `errors.json`, and what templates and `explain` read."""

import json
import math
from typing import Any

from faultbook.catalog import specimens
from faultbook.catalog.model import (
    REDACTED,
    Boundary,
    Catalog,
    ErrorClass,
    Field,
    Rule,
    StatusTable,
)
from faultbook.catalog.names import short_name
from faultbook.literals import literal

# Raised only when a key goes or changes its meaning.
FORMAT = 1


def describe(catalog: Catalog) -> dict[str, Any]:
    entries = [_class(catalog.classes[name], page) for name, page in _page_names(catalog).items()]
    return {
        "format": FORMAT,
        "package": catalog.package,
        "title": catalog.title,
        "doc": catalog.doc,
        "url": catalog.url,
        "triggers": catalog.triggers,
        "missing_triggers": catalog.missing_triggers,
        "features": {name: {"doc": each.doc} for name, each in catalog.features.items()},
        "errors": [entry for entry in entries if entry["kind"] == "error"],
        "categories": [entry for entry in entries if entry["kind"] != "error"],
        "statuses": [_table(table) for table in catalog.tables.values()],
        "boundaries": [_boundary(boundary) for boundary in catalog.boundaries.values()],
        "conversions": [_rule(rule) for rule in catalog.conversions],
        "retired_codes": list(catalog.retired_codes),
    }


def entries_of(data: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each category, error and case, by the name that users call it."""
    cases = [case for error in data["errors"] for case in error.get("cases", ())]
    return {entry["name"]: entry for entry in (*data["categories"], *data["errors"], *cases)}


def listing(data: dict[str, Any]) -> str:
    """An entry to a line: quick to write, and a change to one error is one line of a diff."""
    members, encode = [], json.JSONEncoder(check_circular=False).encode
    for key, value in data.items():
        if isinstance(value, list) and value:
            text = "[\n    " + ",\n    ".join(map(encode, value)) + "\n  ]"
        else:
            text = json.dumps(value)
        members.append(f'  "{key}": {text}')
    return "{\n" + ",\n".join(members) + "\n}\n"


def _page_names(catalog: Catalog) -> dict[str, str]:
    """Names that differ only in letter case must not share a file on macOS or Windows."""
    taken = {"index", "readme"}
    pages = {}
    for name in (name for name, cls in catalog.classes.items() if not cls.case_name):
        stem = name
        while stem.lower() in taken:
            stem += "-"
        taken.add(stem.lower())
        pages[name] = stem
    return pages


def _class(cls: ErrorClass, page: str) -> dict[str, Any]:
    source, table = cls.source, cls.table
    entry = {
        "name": cls.label,
        "kind": cls.kind,
        "slug": cls.slug,
        "page": page,
        "code": cls.code,
        "number": cls.number,
        "title": cls.title,
        "doc": cls.doc,
        "help": cls.settings.get("help"),
        "parents": [parent.name for parent in cls.parents],
        "bases": [short_name(b) for b in cls.outside_ancestors if b != "builtins.Exception"],
        "fields": [_field(field) for field in cls.fields],
        "source": source and {"types": [short_name(name) for name in source.types]},
        "table": table and {"name": table.name},
        "exit": cls.exit,
        "http": cls.http,
        "retryable": cls.retryable,
        "poison": cls.poison_rule,
        "feature": cls.settings.get("feature"),
        "deprecated": cls.deprecated,
        "renamed_from": list(cls.renamed_from),
        "message": cls.message or None,
        "freeform": cls.freeform,
        "transparent": cls.transparent,
    }
    if cls.kind == "error":
        entry["cases"] = [_class(case, page) | {"case": case.case_name} for case in cls.cases]
    if cls.kind in ("error", "case"):
        specimen = cls.specimen
        entry["example"] = {
            "message": specimens.text_of(specimen),
            "help": specimens.help_of(specimen),
        }
    return {**entry, **_as_json(cls.extensions)} if cls.extensions else entry


def _field(field: Field) -> dict[str, Any]:
    default = None if field.required else literal(field.default)
    entry = {
        "name": field.name,
        "python_name": field.python_name,
        "type": "Location" if field.role == "location" else str(field.type),
        "role": "fixed" if field.fixed else "extra" if field.extra else field.role,
        "doc": field.doc,
        "default": REDACTED if default and field.sensitive else default,
        "keyword_only": field.keyword_only,
        "sensitive": field.sensitive,
        "internal": field.internal,
        "header": field.header,
    }
    return entry | _as_json(field.extensions) if field.extensions else entry


def _as_json(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [*map(_as_json, value)]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _table(table: StatusTable) -> dict[str, Any]:
    values = []
    for status in table.values.values():
        target = table.poisoned if status.poison and table.poisoned else status.becomes
        values.append(
            {
                "status": status.number,
                "name": status.name,
                "doc": status.doc,
                "help": status.help,
                "success": table.is_success(status.number),
                "poison": status.poison,
                "becomes": target.error.label if target else None,
            }
        )
    return {
        "name": table.name,
        "doc": table.doc,
        "error": table.error.name,
        "check": table.check,
        "values": values,
    }


def _boundary(boundary: Boundary) -> dict[str, Any]:
    return {
        "name": boundary.name,
        "doc": boundary.doc,
        "fields": [_field(field) for field in boundary.fields],
        "rules": [_rule(rule) for rule in boundary.rules],
    }


def _rule(rule: Rule) -> dict[str, Any]:
    return {
        "from": short_name(rule.source),
        "to": rule.target.error.label,
        "statuses": list(rule.statuses),
        "if_poisoned": rule.if_poisoned,
    }
