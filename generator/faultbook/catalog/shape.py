"""Checking a tree against the JSON Schema.

What the schema refuses is reported and dropped, so later stages can trust the shape and still
find their own faults in the same run.
"""

import json
import re
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from faultbook.catalog.parse import PROSE_KEYS, quoted
from faultbook.catalog.tree import Items, Node, Table, Text
from faultbook.diagnostics import Report, listed

_TYPE_NAMES = {
    "string": "text",
    "integer": "a whole number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
}


def schema_text() -> str:
    return files("faultbook").joinpath("catalog.schema.json").read_text(encoding="utf-8")


def check_shape(root: Node, report: Report) -> Table | None:
    if not isinstance(root, Table):
        hint = "it starts with a line such as `package: my_errors`"
        report.error(root.span, "a catalog is a mapping of keys to values", hint)
        return None
    drops: list[tuple[Node, Any]] = []
    for error in _validator().iter_errors(root):
        trail: list[Any] = [root]
        for step in error.absolute_path:
            trail.append(trail[-1][step])
        if error.validator == "additionalProperties":
            drops += _unknown_keys(error, trail[-1], report)
        else:
            _describe(error, trail[-1], report)
            drops.append((trail[-2], error.absolute_path[-1]))
    _drop(drops)
    return root


@cache
def _validator() -> Any:
    checker = Draft202012Validator.TYPE_CHECKER.redefine_many(
        {
            "string": lambda _, node: isinstance(node, str) and not _is_absent(node),
            "null": lambda _, node: isinstance(node, Text) and node.is_null,
            "boolean": lambda _, node: isinstance(node, Text) and node.truth is not None,
            "integer": lambda _, node: isinstance(node, Text) and node.integer is not None,
            "number": lambda _, node: False,
        }
    )
    keywords = {
        "properties": _properties,
        "additionalProperties": _other_properties,
        "minimum": _in_range,
        "maximum": None,
    }
    extended = validators.extend(Draft202012Validator, keywords, type_checker=checker)  # type: ignore[no-untyped-call]
    schema = json.loads(schema_text())
    # With `$schema` in place, jsonschema would switch back to its own notion of types.
    del schema["$schema"]
    return extended(_inlined(schema, schema["$defs"]))


def _inlined(schema: Any, definitions: dict[str, Any]) -> Any:
    """Resolve references once, rather than for each of many thousand fields."""
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return _inlined(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    return {key: _inlined(value, definitions) for key, value in schema.items()}


def _is_absent(node: object) -> bool:
    return isinstance(node, Text) and node.plain and not node


def _properties(validator: Any, schemas: Any, node: Any, _: Any) -> Iterator[ValidationError]:
    for key, value in node.items() if isinstance(node, Table) else ():
        if key in schemas and not _is_accepted_text(value, schemas[key]):
            yield from validator.descend(value, schemas[key], path=key, schema_path=key)


def _other_properties(
    validator: Any, schema: Any, node: Any, whole: Any
) -> Iterator[ValidationError]:
    if isinstance(node, Table) and schema:
        yield from _properties(validator, dict.fromkeys(node, schema), node, whole)
    elif isinstance(node, Table) and not node.keys() <= whole["properties"].keys():
        yield ValidationError("it may have unknown keys")


def _is_accepted_text(value: Node, schema: Any) -> bool:
    """Most values are text where any will do. Passing over those halves the time."""
    is_text = isinstance(value, Text) and not _is_absent(value)
    return is_text and "string" in schema.get("type", ()) and "if" not in schema


def _in_range(_: Any, least: int, node: Any, schema: Any) -> Iterator[ValidationError]:
    number = node.integer if isinstance(node, Text) else None
    if number is not None and not least <= number <= schema["maximum"]:
        yield ValidationError(f"must be from {least} to {schema['maximum']}")


def _unknown_keys(error: Any, table: Table, report: Report) -> list[tuple[Node, Any]]:
    known = error.schema["properties"]
    patterns = error.schema.get("patternProperties", ())
    unknown = [k for k in table if k not in known and not any(re.match(p, k) for p in patterns)]
    for key in unknown:
        hint = report.suggest(key, known)
        if hint:
            # The key that was meant is not also reported as missing.
            table.refused |= {hint.split("`")[1]}
        elif _is_absent(table[key]):
            hint = "between braces a comma ends a value, so quote text that holds one"
        report.error(key.span, f"unknown key `{key}`", hint or f"the keys here are {listed(known)}")
    return [(table, key) for key in unknown]


def _describe(error: Any, node: Any, report: Report) -> None:
    step = error.absolute_path[-1]
    what = f"`{step}`" if isinstance(step, str) else "this item"
    own_key = step if isinstance(step, Text) else node
    span = own_key.span if _is_absent(node) else node.span
    if error.validator == "required":
        missing = [key for key in error.validator_value if not node.mentions(key)]
        if missing:
            report.error(own_key.span, f"{what} needs {listed(missing)}")
    elif error.validator == "enum":
        hint = report.suggest(node, error.validator_value) if isinstance(node, Text) else ""
        report.error(span, f"{what} must be {listed(error.validator_value, 'or')}", hint)
    elif error.validator != "type":
        report.error(span, f"{what} {error.message}")
    elif _is_absent(node):
        hint = "give one or remove the key; quote text that starts with `#`"
        report.error(span, f"{what} has no value", hint)
    elif step in PROSE_KEYS and span.file.lines[span.line].startswith(("{", "["), span.column):
        text = span.file.lines[span.line][span.column : span.end_column]
        hint = f"quote it: {quoted(text)}" if span.line == span.end_line else "quote it"
        report.error(span, f"YAML reads this {step} as {_kind(node)}, not as text", hint)
    else:
        types = error.validator_value
        types = [types] if isinstance(types, str) else types
        names = [_TYPE_NAMES[each] for each in types if each in _TYPE_NAMES]
        report.error(span, f"{what} must be {' or '.join(names)}, not {_kind(node)}")


def _kind(node: Node) -> str:
    if isinstance(node, Text):
        return f"`{node}`" if node.plain else "quoted text"
    return "a list" if isinstance(node, Items) else "a mapping"


def _drop(drops: list[tuple[Node, Any]]) -> None:
    gone = {(id(parent), step) for parent, step in drops}
    for parent in {id(parent): parent for parent, _ in drops}.values():
        if isinstance(parent, Items):
            parent[:] = [item for n, item in enumerate(parent) if (id(parent), n) not in gone]
        elif isinstance(parent, Table):
            keys = [key for key in parent if (id(parent), key) in gone]
            parent.refused |= set(keys)
            for key in keys:
                del parent[key]
