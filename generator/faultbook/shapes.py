"""A field's type as the description has it: a tree, and the JSON that its values travel as."""

import math
from base64 import b64encode
from collections.abc import Collection
from datetime import date, time, timedelta
from typing import Any

from faultbook.catalog.model import REDACTED
from faultbook.catalog.types import ELLIPSIS, LITERAL, PATH, UNION, Type
from faultbook.catalog.values import EnumValue, RecordValue

Tree = dict[str, Any]

# The kind of each type that the generator knows. A kind says what a language needs to know of it.
_KINDS = {
    **{name: name for name in ("str", "int", "float", "bool", "bytes", "dict", "list", "set")},
    **{f"datetime.{name}": name for name in ("date", "datetime", "time", "timedelta")},
    "None": "none",
    "object": "any",
    "typing.Any": "any",
    "frozenset": "set",
    "decimal.Decimal": "decimal",
    "uuid.UUID": "uuid",
    "Location": "location",
    PATH: "path",
    LITERAL: "literal",
    UNION: "union",
}
_TEXT = {"type": "string"}
_SHAPES: dict[str, dict[str, Any]] = {
    "none": {"type": "null"},
    "bool": {"type": "boolean"},
    "int": {"type": "integer"},
    "float": {"format": "double", "anyOf": [{"type": "number"}, {"enum": ["nan", "inf", "-inf"]}]},
    "bytes": {**_TEXT, "contentEncoding": "base64"},
    "uuid": {**_TEXT, "format": "uuid"},
    "date": {**_TEXT, "format": "date"},
    "error": {"type": "object"},
    # JSON Schema's formats for times forbid some that Python has, such as one with no zone.
    **dict.fromkeys(["datetime", "time", "timedelta", "str", "location", "decimal", "path"], _TEXT),
}
# The generator cannot see into a value of these kinds, which may be or hold an exception.
_OPAQUE = ("any", "outside", "error", "exception")
_NEVER_TEXT = ("none", "bool", "int", "dict", "list", "set", "tuple", "record")


def type_tree(kind: Type, classes: Collection[str]) -> Tree:
    """A union's `tagged` lists the members whose text is tagged, to tell it from another's."""
    if declared := kind.declared:
        opaque = any(type_tree(field.type, classes)["opaque"] for field in declared.fields)
        name = "enum" if declared.values else "record"
        return {"kind": name, "name": kind.name, "args": [], "opaque": opaque}
    if kind.name == "tuple":
        name = "list" if ELLIPSIS in kind.args else "tuple"
    elif kind.name in classes:
        name = "error"
    else:
        name = _KINDS.get(
            kind.name, "exception" if kind.name.startswith("builtins.") else "outside"
        )
    args = [type_tree(each, classes) for each in kind.args if each != ELLIPSIS]
    opaque = name in _OPAQUE or any(each["opaque"] for each in args)
    tree: Tree = {"kind": name, "name": kind.name, "args": args, "opaque": opaque}
    if name == "literal":
        tree["choices"] = list(kind.choices)
    elif name == "union":
        texts = {each["kind"] for each in args if _may_be_text(each)}
        tree["tagged"] = [k for k in ("bytes", "float") if k in texts and texts - {k, "float"}]
    return tree


def _may_be_text(tree: Tree) -> bool:
    if tree["kind"] == "literal":
        return any(isinstance(choice, str) for choice in tree["choices"])
    return tree["kind"] not in _NEVER_TEXT


def json_shape(tree: Tree) -> dict[str, Any]:
    """JSON Schema. The empty one, which takes anything, is for a type that we cannot see into."""
    inside = [*map(json_shape, tree["args"])]
    match tree["kind"]:
        case "union":
            tags = [{"type": "object", "additionalProperties": _TEXT}] if tree["tagged"] else []
            return {"anyOf": inside + tags} if all(inside) else {}
        case "enum" | "record":
            return {"$ref": f"#/components/schemas/{tree['name']}"}
        case "literal":
            return {"enum": tree["choices"]}
        case "dict":
            return {"type": "object", "additionalProperties": inside[1]}
        case "tuple":
            count = len(inside)
            return {"type": "array", "prefixItems": inside, "minItems": count, "maxItems": count}
        case "list" | "set":
            return {"type": "array", "items": inside[0]}
    return _SHAPES.get(tree["kind"], {})


def json_value(value: Any, tree: Tree | None = None) -> Any:
    """A value that a catalog spells, as it travels to a client."""
    if value is None or isinstance(value, str | int):
        return str(value) if isinstance(value, EnumValue) else value
    if isinstance(value, RecordValue):
        return {
            f.name: REDACTED if f.sensitive else json_value(value[f.name], type_tree(f.type, ()))
            for f in value.declared.fields
            if f.public
        }
    options = [] if tree is None else tree["args"] if tree["kind"] == "union" else [tree]
    name = type(value).__name__
    inside: list[Tree | None] = next((each["args"] for each in options if each["name"] == name), [])
    if isinstance(value, dict):
        held = inside[1] if inside else None
        return {str(key): json_value(item, held) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        trees = inside if len(inside) > 1 else (inside or [None]) * len(value)
        items = [*map(json_value, value, trees)]
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, timedelta):
        seconds = f"{abs(value).total_seconds():f}".rstrip("0").rstrip(".")
        return f"{'-' * (value.days < 0)}PT{seconds}S"
    if isinstance(value, date | time):
        return value.isoformat()
    text = b64encode(value).decode() if isinstance(value, bytes) else str(value)
    return {f"${name}": text} if tree and name in tree.get("tagged", ()) else text
