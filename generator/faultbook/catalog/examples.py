"""Reading the `example` of each class, and making up what it leaves out."""

from collections.abc import Mapping
from typing import Any

from faultbook.catalog.messages import keywords
from faultbook.catalog.model import Catalog, ErrorClass, Field, Specimen
from faultbook.catalog.specimens import specimen_of
from faultbook.catalog.tree import Items, Table, Text
from faultbook.catalog.types import OBJECT
from faultbook.catalog.values import read_value, sample
from faultbook.diagnostics import Report


def read_examples(catalog: Catalog, bodies: Mapping[ErrorClass, Table], report: Report) -> None:
    for cls in catalog.classes.values():
        example = bodies[cls].table("example")
        inherited = cls.parents[0].example if cls.parents else {}
        cls.example = _values(cls, example, inherited, report)
        given = {*example, *inherited.keys() - (cls.parents[0].made_up if inherited else set())}
        cls.made_up = {f.name for f in cls.fields if f.required and f.role == "field"} - given
        if cls.freeform:
            cls.example_args = _arguments(cls, example, report)
    for cls in catalog.classes.values():
        node = bodies[cls].table("example").get("source")
        if cls.source and cls.source.types:
            cls.example_source = _source(catalog, cls.source.types[0], node, report)


def _values(
    cls: ErrorClass, example: Table, inherited: Mapping[str, Any], report: Report
) -> dict[str, Any]:
    values = {}
    for field in cls.fields:
        if field.role != "field":
            continue
        if field.extra and field.name not in example:
            texts = (cls.message or "", cls.detail or "", cls.help or "")
            shown = [name for text in texts for name in keywords(text) if not cls.field_named(name)]
            values[field.name] = {name: sample(field.type.args[1], name) for name in shown}
        elif field.name in example and not field.fixed:
            node = example.get(field.name)
            values[field.name] = read_value(node, field.type, report, example=True)
        elif not field.required:
            values[field.name] = field.default
        elif field.name in inherited and not _is_redeclared(cls, field):
            values[field.name] = inherited[field.name]
        else:
            values[field.name] = sample(field.type, field.name)
    known = [name for name in values if name not in cls.fixed]
    known += [*(["source"] if cls.source else []), *(["args"] if cls.freeform else [])]
    for key in example:
        if key not in known:
            hint = "it is filled in for you" if key == "location" else report.suggest(key, known)
            report.error(key.span, f"`{cls.label}` takes no example of `{key}`", hint)
    return values


def _is_redeclared(cls: ErrorClass, field: Field) -> bool:
    above = cls.parents[0].field_named(field.name)
    return above is None or above.type != field.type or above.is_template


def _arguments(cls: ErrorClass, example: Table, report: Report) -> tuple[Any, ...]:
    node = None if cls.field_named("args") else example.get("args")
    if node is None:
        return ("something went wrong",)
    items = node if isinstance(node, Items) else [node]
    return tuple(read_value(item, OBJECT, report, example=True) for item in items)


def _source(catalog: Catalog, name: str, node: Any, report: Report) -> Specimen:
    cls = catalog.classes.get(name)
    if node is None:
        return specimen_of(catalog, name)
    if cls is not None and isinstance(node, Table):
        return Specimen(name, cls, cls.example | _given(cls, node, report))
    if cls is None and isinstance(node, Text):
        return Specimen(name, text=str(node))
    wanted = f"a mapping of the fields of `{name}`" if cls else "the source's text"
    report.error(node.span, f"this example must be {wanted}")
    return specimen_of(catalog, name)


def _given(cls: ErrorClass, example: Table, report: Report) -> dict[str, Any]:
    values = _values(cls, example, {}, report)
    return {name: value for name, value in values.items() if name in example}
