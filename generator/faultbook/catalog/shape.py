"""Checking a tree against its JSON Schema.

What the schema refuses is reported and dropped, so later stages can trust the shape and still
find their own faults in the same run. The jsonschema package is not used: it would double the time
to read a catalog, and here a scalar has no type until a key asks for one.
"""

from typing import Any

from faultbook.catalog.parse import PROSE_KEYS, quoted
from faultbook.catalog.schema import schema_of_key
from faultbook.catalog.tree import Items, Node, Table, Text
from faultbook.diagnostics import Report, listed

_TYPE_NAMES = {
    "string": "text",
    "integer": "a whole number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a mapping",
}


def check_shape(root: Node, rule: dict[str, Any], report: Report) -> Table | None:
    if not isinstance(root, Table):
        hint = "it starts with a line such as `package: my_errors`"
        report.error(root.span, "a catalog is a mapping of keys to values", hint)
        return None
    _check_entries(root, rule, report)
    return root


def _is_kept(node: Node, rule: dict[str, Any], key: Text | None, report: Report) -> bool:
    """Check the value of `key`, or an item of a list if that is None."""
    if type(node) is Text and node and "string" in rule.get("type", ()) and "if" not in rule:
        return True  # Most values are text.
    if "type" in rule and not _has_type(node, rule["type"]):
        _report_type(node, rule["type"], key, report)
        return False
    choices = (rule.get("then", rule) if isinstance(node, Text) else rule).get("enum")
    if choices and node not in choices:
        hint = report.suggest(node, choices) if isinstance(node, Text) else ""
        span = key.span if key and _is_absent(node) else node.span
        report.error(span, f"{_name(key)} must be {listed(choices, 'or')}", hint)
        return False
    if isinstance(node, Text):
        if "minimum" in rule and not rule["minimum"] <= node.integer <= rule["maximum"]:
            limits = f"from {rule['minimum']} to {rule['maximum']}"
            report.error(node.span, f"{_name(key)} must be {limits}")
            return False
    elif isinstance(node, Items):
        node[:] = [item for item in node if _is_kept(item, rule.get("items", {}), None, report)]
    elif rule:
        absent = [name for name in rule.get("required", ()) if name not in node]
        _check_entries(node, rule, report)
        if missing := [name for name in absent if not node.mentions(name)]:
            report.error((key or node).span, f"{_name(key)} needs {listed(missing)}")
        return not absent
    return True


def _check_entries(table: Table, rule: dict[str, Any], report: Report) -> None:
    known = rule.get("properties", {})
    for key, node in list(table.items()):
        inner = known.get(key) or schema_of_key(rule, key)
        if inner is None:
            _report_unknown(key, table, known, report)
        if inner is None or not _is_kept(node, inner, key, report):
            table.refused |= {key}
            del table[key]


def _has_type(node: Node, types: str | list[str]) -> bool:
    """What a scalar is depends on what is asked for: `7` is both text and a number."""
    if not isinstance(node, Text):
        return ("array" if isinstance(node, Items) else "object") in types
    return (
        ("string" in types and not _is_absent(node))
        or ("null" in types and node.is_null)
        or ("boolean" in types and node.truth is not None)
        or ("integer" in types and node.integer is not None)
    )


def _is_absent(node: Node) -> bool:
    return not node and isinstance(node, Text) and node.plain


def _name(key: Text | None) -> str:
    return "this item" if key is None else f"`{key}`"


def _report_unknown(key: Text, table: Table, known: dict[str, Any], report: Report) -> None:
    hint = report.suggest(key, known)
    if hint:
        # The key that was meant is not also reported as missing.
        table.refused |= {hint.split("`")[1]}
    elif _is_absent(table[key]):
        hint = "between braces a comma ends a value, so quote text that holds one"
    report.error(key.span, f"unknown key `{key}`", hint or f"the keys here are {listed(known)}")


def _report_type(node: Node, types: str | list[str], key: Text | None, report: Report) -> None:
    span = node.span
    if _is_absent(node):
        hint = "give one or remove the key; quote text that starts with `#`"
        report.error((key or node).span, f"{_name(key)} has no value", hint)
    elif key in PROSE_KEYS and span.file.lines[span.line].startswith(("{", "["), span.column):
        text = span.file.lines[span.line][span.column : span.end_column]
        hint = f"quote it: {quoted(text)}" if span.line == span.end_line else "quote it"
        report.error(span, f"YAML reads this {key} as {_kind(node)}, not as text", hint)
    else:
        wanted = [types] if isinstance(types, str) else types
        names = [_TYPE_NAMES[each] for each in wanted if each in _TYPE_NAMES]
        report.error(span, f"{_name(key)} must be {' or '.join(names)}, not {_kind(node)}")


def _kind(node: Node) -> str:
    if isinstance(node, Text):
        return f"`{node}`" if node.plain else "quoted text"
    return "a list" if isinstance(node, Items) else "a mapping"
