"""An example of each error, and the text that it must show.

The text is worked out here with plain `str.format`, apart from the generated code, so that a
contract test compares two independent answers.
"""

from collections.abc import Mapping
from string import Formatter
from typing import Any

from faultbook.catalog.model import Catalog, ErrorClass, Specimen
from faultbook.catalog.names import builtin_exception
from faultbook.catalog.tree import Items, Table, Text
from faultbook.catalog.types import OBJECT
from faultbook.catalog.values import read_value, sample
from faultbook.diagnostics import Report

EXAMPLE_FILE, EXAMPLE_LINE = "app.py", 42
MAX_SOURCE_DEPTH = 4

_SOURCE_TEXT = "the underlying failure"
_REDACTED = "<redacted>"


def read_examples(catalog: Catalog, bodies: Mapping[ErrorClass, Table], report: Report) -> None:
    for cls in catalog.classes.values():
        example = bodies[cls].table("example")
        inherited = cls.parents[0].example if cls.parents else {}
        cls.example = _values(cls, example, inherited, report)
        if cls.freeform:
            cls.example_args = _arguments(cls, example, report)
    for cls in catalog.classes.values():
        node = bodies[cls].table("example").get("source")
        if cls.source and cls.source.types:
            cls.example_source = _source(catalog, cls.source.types[0], node, report)


def specimen_of(catalog: Catalog, name: str, **values: Any) -> Specimen:
    if cls := catalog.classes.get(name):
        return Specimen(name, cls, cls.example | values)
    return Specimen(name, text=_SOURCE_TEXT)


def text_of(specimen: Specimen, depth: int = 0) -> str | None:
    """What `str` gives, or None if hand-written code decides."""
    cls = specimen.error
    if cls is None:
        return repr(specimen.text) if specimen.type == "builtins.KeyError" else specimen.text
    if cls.handwritten_constructor or any(each.mixin for each in cls.lineage if _shapes_text(each)):
        return None
    if cls.message is not None:
        return render(cls.message, specimen, depth)
    plain = all(builtin_exception(base) for base in cls.outside_ancestors)
    if (
        not plain
        or len(cls.example_args) != 1
        or not set(cls.builtin_ancestors).isdisjoint(_OWN_TEXT)
    ):
        return None
    return str(cls.example_args[0])


_OWN_TEXT = (KeyError, SyntaxError, UnicodeDecodeError, UnicodeEncodeError, UnicodeTranslateError)


def _shapes_text(cls: ErrorClass) -> bool:
    return cls.mixin is not None and "message" in cls.mixin.replaces


def help_of(specimen: Specimen) -> str | None:
    cls = specimen.error
    if cls is None:
        return None
    status = cls.table.values.get(specimen.values.get("status", 0)) if cls.table else None
    if status and status.help:
        return status.help
    return None if cls.setting("help") is None else render(cls.setting("help"), specimen)


def is_poisoned(specimen: Specimen | None, depth: int = 0) -> bool:
    cls = specimen.error if specimen else None
    if specimen is None or cls is None or cls.poison == "never":
        return False
    status = cls.table.values.get(specimen.values.get("status", 0)) if cls.table else None
    if cls.poison == "always" or (status and status.poison):
        return True
    return is_poisoned(source_of(specimen, depth), depth + 1)


def source_of(specimen: Specimen, depth: int) -> Specimen | None:
    """An error may wrap its own kind, so a chain of examples has to be cut somewhere."""
    source = specimen.error.example_source if specimen.error else None
    if source and depth >= MAX_SOURCE_DEPTH:
        return Specimen("builtins.Exception", text=_SOURCE_TEXT)
    return source


def render(template: str, specimen: Specimen, depth: int = 0) -> str | None:
    cls = specimen.error
    pieces = []
    for text, name, spec, conversion in Formatter().parse(template):
        pieces.append(text)
        if name is not None and cls is not None:
            piece = _placeholder(cls, specimen, name, spec or "", conversion, depth)
            if piece is None:
                return None
            pieces.append(piece)
    return "".join(pieces)


def _placeholder(
    cls: ErrorClass, specimen: Specimen, name: str, spec: str, conversion: str | None, depth: int
) -> str | None:
    field = cls.field_named(name)
    value = specimen.values.get(name)
    if field is None:
        status = cls.table.values.get(specimen.values["status"]) if cls.table else None
        value = status.name if status else "an unknown status"
    elif field.sensitive:
        return format(_REDACTED, spec if conversion else "")
    elif field.role != "field" and conversion in ("r", "a"):
        return None
    elif field.role == "location":
        value = f"{EXAMPLE_FILE}:{EXAMPLE_LINE}"
    elif field.role == "source":
        source = source_of(specimen, depth)
        if source is None or (value := text_of(source, depth + 1)) is None:
            return None
    elif value is None and field.if_none is not None:
        return format(field.if_none, spec if conversion else "")
    if _varies(value):
        return None
    try:
        return format(Formatter().convert_field(value, conversion), spec)
    except (TypeError, ValueError, OverflowError):
        return str(value)


def _varies(value: object) -> bool:
    """Whether a value shows differently from one run to the next."""
    if isinstance(value, set | frozenset) and len(value) > 1:
        return True
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return isinstance(value, list | tuple | set | frozenset) and any(map(_varies, value))


def _values(
    cls: ErrorClass, example: Table, inherited: Mapping[str, Any], report: Report
) -> dict[str, Any]:
    values = {}
    for field in cls.fields:
        if field.role != "field":
            continue
        if field.name in example:
            values[field.name] = read_value(
                example.get(field.name), field.type, report, example=True
            )
        elif not field.required:
            values[field.name] = field.default
        else:
            values[field.name] = inherited.get(field.name, sample(field.type, field.name))
    known = [*values, *(["source"] if cls.source else []), *(["args"] if cls.freeform else [])]
    for key in example:
        if key not in known:
            hint = "it is filled in for you" if key == "location" else report.suggest(key, known)
            report.error(key.span, f"`{cls.name}` takes no example of `{key}`", hint)
    return values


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
