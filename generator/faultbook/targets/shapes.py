"""The JSON that a field travels as, in JSON Schema."""

from typing import Any

from faultbook.catalog.model import REDACTED, Catalog, Field
from faultbook.catalog.types import ELLIPSIS, PATH, SEQUENCES, Type
from faultbook.targets.python.helpers._encoder import _Encoder
from faultbook.targets.python.settings import wire_type

_TEXT = {"type": "string"}
_SCALARS: dict[str, dict[str, Any]] = {
    "None": {"type": "null"},
    "bool": {"type": "boolean"},
    "int": {"type": "integer"},
    "float": {"format": "double", "anyOf": [{"type": "number"}, {"enum": ["nan", "inf", "-inf"]}]},
    "bytes": {**_TEXT, "contentEncoding": "base64"},
    "uuid.UUID": {**_TEXT, "format": "uuid"},
    "datetime.date": {**_TEXT, "format": "date"},
    # JSON Schema's formats for times forbid some that Python has, such as one with no zone.
    **dict.fromkeys(["datetime.datetime", "datetime.time", "datetime.timedelta"], _TEXT),
    **dict.fromkeys(["str", "complex", "Location", "decimal.Decimal", PATH], _TEXT),
}


def is_public(field: Field) -> bool:
    return field.role == "field" and not field.internal


def field_shape(field: Field, catalog: Catalog) -> dict[str, Any]:
    if field.sensitive:
        return {"enum": [REDACTED, None] if field.type.optional else [REDACTED]}
    shape = {} if field.role == "source" else _shape(field.type, catalog)
    if field.required or field.is_template:
        return shape
    return shape | {"default": _Encoder().value(field.default, wire_type(field.type, catalog))}


def _shape(kind: Type, catalog: Catalog) -> dict[str, Any]:
    """The empty schema, which takes anything, is for types that the generator cannot see into."""
    if len(kind.options) > 1:
        members = [_shape(option, catalog) for option in kind.options]
        names = {option.name for option in kind.options}
        for name in sorted(names & {"bytes", "float"}):
            tagged = _Encoder().text("", wire_type(kind, catalog), name)
            members += [{"type": "object", "additionalProperties": _TEXT}] if tagged else []
        return {"anyOf": members} if all(members) else {}
    if kind.choices:
        return {"enum": list(kind.choices)}
    inside = [_shape(arg, catalog) for arg in kind.args if arg != ELLIPSIS]
    if kind.name == "dict":
        return {"type": "object", "additionalProperties": inside[1]}
    if kind.name == "tuple" and ELLIPSIS not in kind.args:
        return {
            "type": "array",
            "prefixItems": inside,
            "minItems": len(inside),
            "maxItems": len(inside),
        }
    if kind.name in SEQUENCES:
        return {"type": "array", "items": inside[0]}
    return {"type": "object"} if kind.name in catalog.classes else _SCALARS.get(kind.name, {})
