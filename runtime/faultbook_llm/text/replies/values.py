"""Turns the text of a field into a value, as a checkpoint's own `response_template` says."""

import ast
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import regex

from .schema import CONSTANTS, read_json
from .syntax import JSON_STRING

Options = Mapping[str, Any]

_PLACEHOLDER = re.compile(r"\{(\w+(?:\.\w+)*)\}")


def _text(text: str, options: Options) -> str:
    return text.strip() if options.get("strip", True) else text


def _json(text: str, options: Options) -> Any:
    strict = text
    for start, end in options.get("string_delims", []):
        pattern = f"{re.escape(start)}(.*?){re.escape(end)}"
        strict = re.sub(pattern, lambda found: json.dumps(found[1]), strict, flags=re.DOTALL)
    if options.get("unquoted_keys"):
        # Strings are matched too, so that nothing inside one is taken for a key.
        pattern = rf"{JSON_STRING}|(?<=[{{,])\s*(\w+)\s*:"
        strict = re.sub(pattern, lambda found: f'"{found[1]}":' if found[1] else found[0], strict)
    try:
        return read_json(strict)
    except ValueError:
        if options.get("allow_non_json"):
            return _text(text, options)
        raise


def _nested(text: str, parser: Options | None) -> Any:
    return PARSERS[parser.get("name", "text")](text, parser.get("args", {})) if parser else text


def _tags(text: str, options: Options) -> dict[str, Any]:
    values: dict[str, list[Any]] = {}
    choice = options.get("value_parser_by")
    for found in regex.finditer(options["tag_pattern"], text, regex.DOTALL):
        parser = choice and choice["parsers"].get(found[choice["group"]])
        value = _nested(found.groupdict().get("value") or "", parser or options.get("value_parser"))
        values.setdefault(found["key"], []).append(value)
    merges = options.get("merge_duplicates")
    return {key: some if merges and some[1:] else some[-1] for key, some in values.items()}


def _lines(text: str, options: Options) -> dict[str, Any]:
    lines = text.split(options.get("line_sep", "\n"))
    parts = (line.partition(options.get("kv_sep", ":")) for line in lines)
    return {
        _text(key, options): _nested(_text(value, options), options.get("value_parser"))
        for key, found, value in parts
        if found
    }


class _JsonConstants(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        return ast.Constant(CONSTANTS[node.id])


def _python_calls(text: str, options: Options) -> Any:
    def call(node: ast.expr) -> dict[str, Any] | None:
        if not isinstance(node, ast.Call) or node.args:
            return None
        given = {k.arg: ast.literal_eval(_JsonConstants().visit(k.value)) for k in node.keywords}
        name = ast.unparse(node.func).replace(" - ", "-")
        return {"name": name, "arguments": read_json(json.dumps(given))}

    calls = ast.parse(text.strip(), mode="eval").body
    return list(map(call, calls.elts)) if isinstance(calls, ast.List) else None


PARSERS: dict[str, Callable[[str, Options], Any]] = {
    "text": _text,
    "int": lambda text, _: int(text),
    "float": lambda text, _: float(text),
    "bool": lambda text, _: text.strip().lower() in ("true", "1"),
    "json": _json,
    "xml-inline": _tags,
    "kv-lines": _lines,
    "python-call-list": _python_calls,
}


def _filled(shape: Any, names: Options) -> Any:
    if isinstance(shape, dict):
        return {key: _filled(item, names) for key, item in shape.items()}
    if isinstance(shape, list):
        return [_filled(item, names) for item in shape]
    if not (isinstance(shape, str) and (path := _PLACEHOLDER.fullmatch(shape))):
        return shape
    value: Any = names
    for key in path[1].split("."):
        value = value[key]
    return value


def parse(text: str, spec: Options, captures: Options) -> Any:
    """None if the text is not of the field's form."""
    try:
        value = PARSERS[spec.get("content", "text")](text, spec.get("content_args", {}))
        if spec.get("transform") is None:
            return value
        if spec.get("transform_each"):
            return [_filled(spec["transform"], {**captures, **item}) for item in value]
        return _filled(spec["transform"], {**captures, "content": value})
    except (LookupError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
        return None
