"""A catalog as plain data: `errors.json`, from which the pages and `explain` are also made."""

from typing import Any

from faultbook.catalog import specimens
from faultbook.catalog.model import Boundary, Catalog, ErrorClass, Field, Rule, StatusTable
from faultbook.catalog.names import short_name
from faultbook.emit.python import flat, literal
from faultbook.support._text import _REDACTED

# Raised only when a key goes or changes its meaning.
FORMAT = 1


def describe(catalog: Catalog) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "package": catalog.package,
        "errors": [_error(cls) for cls in catalog.errors],
        "categories": [_class(cls) for cls in catalog.classes.values() if cls.kind != "error"],
        "statuses": [_table(table) for table in catalog.tables.values()],
        "boundaries": [_boundary(boundary) for boundary in catalog.boundaries.values()],
        "conversions": [_rule(rule) for rule in catalog.conversions],
        "retired_codes": list(catalog.retired_codes),
    }


def _class(cls: ErrorClass) -> dict[str, Any]:
    return {
        "name": cls.name,
        "code": cls.code,
        "doc": cls.doc,
        "help": cls.setting("help"),
        "parents": [parent.name for parent in cls.parents],
        "bases": [short_name(b) for b in cls.outside_ancestors if b != "builtins.Exception"],
        "fields": [_field(field) for field in cls.fields],
        "exit": cls.exit,
        "http": cls.http,
        "retryable": cls.retryable,
        "poison": cls.poison_rule,
        "feature": cls.setting("feature"),
        "deprecated": cls.deprecated,
        "renamed_from": list(cls.renamed_from),
    }


def _error(cls: ErrorClass) -> dict[str, Any]:
    specimen = cls.specimen
    return _class(cls) | {
        "message": cls.message or None,
        "transparent": cls.transparent,
        "example": {"message": specimens.text_of(specimen), "help": specimens.help_of(specimen)},
    }


def _field(field: Field) -> dict[str, Any]:
    default = None if field.required else flat(literal(field.default))
    return {
        "name": field.name,
        "python_name": field.python_name,
        "type": "Location" if field.role == "location" else str(field.type),
        "doc": field.doc,
        "default": _REDACTED if default and field.sensitive else default,
        "keyword_only": field.keyword_only,
        "sensitive": field.sensitive,
    }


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
                "becomes": target.error.name if target else None,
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
        "to": rule.target.error.name,
        "statuses": list(rule.statuses),
        "if_poisoned": rule.if_poisoned,
    }
