"""Checking a tree against the JSON Schema.

What the schema refuses is reported and dropped, so later stages can trust the shape and still
find their own faults in the same run.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from faultbook.catalog.parse import PROSE_KEYS, quoted
from faultbook.catalog.schema import schema_of_key
from faultbook.catalog.tree import Items, Node, Table, Text
from faultbook.diagnostics import Report, listed

# What a scalar is depends on what is asked for: `7` is both text and a number.
_SCALARS: dict[str, Callable[[Any], bool]] = {
    "string": lambda node: isinstance(node, str) and not _is_absent(node),
    "null": lambda node: isinstance(node, Text) and node.is_null,
    "boolean": lambda node: isinstance(node, Text) and node.truth is not None,
    "integer": lambda node: isinstance(node, Text) and node.integer is not None,
    "number": lambda node: False,
}
_TYPE_NAMES = {
    "string": "text",
    "integer": "a whole number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
}


def check_shape(root: Node, rules: dict[str, Any], report: Report) -> Table | None:
    if not isinstance(root, Table):
        hint = "it starts with a line such as `package: my_errors`"
        report.error(root.span, "a catalog is a mapping of keys to values", hint)
        return None
    if _is_plainly_valid(root, rules):
        return root
    drops: list[tuple[Node, Any]] = []
    for error in _validator()(rules).iter_errors(root):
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


def _is_plainly_valid(node: Node, rule: dict[str, Any] | None) -> bool:
    """Pass a sound tree without jsonschema, which is slow to load and to descend with."""
    if not rule:
        return rule is not None
    types = rule.get("type")
    if isinstance(node, Text):
        if choices := rule.get("then", rule).get("enum"):
            return node in choices
        if types is None or ("string" in types and (node or not node.plain)):
            return True
        fits = any(name in types and test(node) for name, test in _SCALARS.items())
        return fits and _is_in_range(node, rule)
    if "enum" in rule:
        return False
    if isinstance(node, Items):
        fits = types is None or "array" in types
        return fits and all(_is_plainly_valid(item, rule.get("items", {})) for item in node)
    if (types and "object" not in types) or not all(k in node for k in rule.get("required", ())):
        return False
    known = rule.get("properties", {})
    for key, item in node.items():
        if not _is_plainly_valid(item, known.get(key) or schema_of_key(rule, key)):
            return False
    return True


@cache
def _validator() -> Any:
    from jsonschema import Draft202012Validator, ValidationError, validators

    def properties(validator: Any, rules: Any, node: Any, _: Any) -> Iterator[ValidationError]:
        for key, value in node.items() if isinstance(node, Table) else ():
            if key in rules and not _is_plainly_valid(value, rules[key]):
                yield from validator.descend(value, rules[key], path=key, schema_path=key)

    def others(validator: Any, rule: Any, node: Any, whole: Any) -> Iterator[ValidationError]:
        if isinstance(node, Table) and rule:
            yield from properties(validator, dict.fromkeys(node, rule), node, whole)
        elif isinstance(node, Table) and not node.keys() <= whole["properties"].keys():
            yield ValidationError("it may have unknown keys")

    def in_range(_: Any, least: int, node: Any, rule: Any) -> Iterator[ValidationError]:
        if not _is_in_range(node, rule):
            yield ValidationError(f"must be from {least} to {rule['maximum']}")

    tests = {name: lambda _, node, test=test: test(node) for name, test in _SCALARS.items()}
    keywords = {"properties": properties, "additionalProperties": others}
    return validators.extend(  # type: ignore[no-untyped-call]
        Draft202012Validator,
        keywords | {"minimum": in_range, "maximum": None},
        type_checker=Draft202012Validator.TYPE_CHECKER.redefine_many(tests),
    )


def _is_absent(node: object) -> bool:
    return isinstance(node, Text) and node.plain and not node


def _is_in_range(node: Node, rule: dict[str, Any]) -> bool:
    number = node.integer if isinstance(node, Text) and "minimum" in rule else None
    return number is None or bool(rule["minimum"] <= number <= rule["maximum"])


def _unknown_keys(error: Any, table: Table, report: Report) -> list[tuple[Node, Any]]:
    known = error.schema["properties"]
    unknown = [key for key in table if schema_of_key(error.schema, key) is None]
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
