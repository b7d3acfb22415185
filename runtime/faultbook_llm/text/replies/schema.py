"""Resolves a JSON schema into plain alternatives, and gives arguments the types that it allows."""

import json
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from faultbook_errors import InvalidConstraint

Json = dict[str, Any]

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}
_TYPES |= {dict: "object", type(None): "null"}
_COMBINERS = {"$ref", "allOf", "anyOf", "oneOf", "const"}
ANNOTATIONS = {"$comment", "$defs", "$id", "$schema", "default", "definitions", "deprecated"}
ANNOTATIONS |= {"description", "discriminator", "examples", "readOnly", "title", "writeOnly"}
_MAX_STEPS, _MAX_DEPTH = 4096, 64
# Templates write these as Python does.
CONSTANTS = {"true": True, "false": False, "null": None, "True": True, "False": False, "None": None}


def read_json(text: str) -> Any:
    value = json.loads(text, strict=False)
    # This refuses NaN and infinity, which a client could not read back.
    json.dumps(value, allow_nan=False)
    return value


def options(schema: Any, root: Json) -> list[Json]:
    """The alternatives that a schema allows. Each has one `type`, and perhaps an `enum`."""
    try:
        flat = _flatten(schema, root, iter(range(_MAX_STEPS)), 0)
        return [option for alternative in flat for option in _by_type(alternative)]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        if isinstance(error, InvalidConstraint):
            raise
        raise InvalidConstraint.Malformed(repr(error)[:200]) from error


def member(option: Json, key: str) -> Any:
    """The schema of one property of an object."""
    return option.get("properties", {}).get(key, option.get("additionalProperties", True))


def _flatten(schema: Any, root: Json, steps: Iterator[int], depth: int) -> list[Json]:
    if isinstance(schema, bool):
        return [{}] if schema else []
    own = {k: v for k, v in schema.items() if k not in _COMBINERS and k not in ANNOTATIONS}
    if "properties" in own:
        own["properties"] = dict(own["properties"])
    groups = [[part] for part in schema.get("allOf", [])]
    groups += [schema[key] for key in ("anyOf", "oneOf") if key in schema]
    if "$ref" in schema:
        groups.append([pointed(schema["$ref"], root)])
    if "const" in schema:
        groups.append([{"enum": [schema["const"]]}])
    found = [own]
    for group in groups:
        pairs = []
        for part in group:
            if depth == _MAX_DEPTH:
                raise InvalidConstraint.TooIntricate(_MAX_DEPTH, _MAX_STEPS)
            for alternative in _flatten(part, root, steps, depth + 1):
                for earlier in found:
                    if next(steps, None) is None:
                        raise InvalidConstraint.TooIntricate(_MAX_DEPTH, _MAX_STEPS)
                    pairs.append((earlier, alternative))
        found = [_both(*pair) for pair in pairs]
    return found


def pointed(reference: str, root: Any) -> Any:
    start, *path = unquote(reference).split("/")
    if start != "#":
        raise InvalidConstraint.Malformed(reference[:200])
    for step in path:
        key = step.replace("~1", "/").replace("~0", "~")
        root = root[int(key) if isinstance(root, list) else key]
    return root


def _both(first: Json, second: Json) -> Json:
    both = first | second
    for key in first.keys() & second.keys():
        one, other = first[key], second[key]
        if key == "type":
            both[key] = [kind for kind in _types(first) if kind in _types(second)]
        elif key == "enum":
            both[key] = [value for value in one if value in other]
        elif key == "required":
            both[key] = [*one, *other]
        elif key in ("items", "additionalProperties"):
            both[key] = {"allOf": [one, other]}
        elif key.lower().removeprefix("exclusive").startswith(("min", "max")):
            both[key] = max(one, other) if "min" in key.lower() else min(one, other)
        elif key != "properties" and one != other:
            raise InvalidConstraint.Keyword(key)
    if "properties" in both and first and second:
        keys = first.get("properties", {}) | second.get("properties", {})
        both["properties"] = {k: {"allOf": [member(first, k), member(second, k)]} for k in keys}
    return both


def _types(schema: Json) -> list[str]:
    """With every `number`, its subset `integer`."""
    given = schema.get("type", list(_TYPES.values()))
    kinds = [given] if isinstance(given, str) else list(given)
    return list(dict.fromkeys(kinds + ["integer"] * ("number" in kinds)))


def _by_type(schema: Json) -> Iterator[Json]:
    kinds = _types(schema)
    for kind in kinds:
        if "enum" not in schema:
            if kind != "integer" or "number" not in kinds:
                yield schema | {"type": kind}
        elif values := [value for value in schema["enum"] if _TYPES.get(type(value)) == kind]:
            yield {"type": kind, "enum": values}


def _fits(value: Any, allowed: list[Json]) -> bool:
    kind = _TYPES[type(value)]
    return any(
        value in option.get("enum", [value])
        for option in allowed
        if option["type"] == kind or (option["type"], kind) == ("number", "integer")
    )


def typed(arguments: Json, schema: Mapping[str, Any], *, all_text: bool) -> Json:
    """Text becomes another value where the schema asks for one.

    With `all_text`, the format has no types of its own.
    """
    root, result = dict(schema), dict(arguments)
    try:
        objects = [option for option in options(root, root) if option["type"] == "object"]
        for key, text in arguments.items():
            if not isinstance(text, str):
                continue
            allowed = options({"anyOf": [member(option, key) for option in objects]}, root)
            if text.strip() or _fits(text, allowed) or not allowed:
                result[key] = _value(text, allowed, all_text)
            elif _fits(None, allowed):
                result[key] = None
            elif not any(key in required(option) for option in objects):
                del result[key]
    except InvalidConstraint:
        # A schema that is not enforced may be anything, and then tells nothing more.
        return result
    return result


def required(option: Json) -> list[str]:
    names = option.get("required")
    return names if isinstance(names, list) else []


def _value(text: str, allowed: list[Json], all_text: bool) -> Any:
    """What fits no type stays text, so that the caller can tell the model what is wrong with it."""
    is_listed = _fits(text, [option for option in allowed if "enum" in option])
    if is_listed or (_fits(text, allowed) and not all_text):
        return text
    try:
        value = CONSTANTS[text.strip()] if text.strip() in CONSTANTS else read_json(text)
    except (ValueError, RecursionError):
        return text
    if isinstance(value, float) and value.is_integer() and not _fits(value, allowed):
        value = int(value)
    # Where it could be either, `3.1` is how a template writes a number, and `3.10` is not.
    written = str(value), json.dumps(value), json.dumps(value, ensure_ascii=False)
    is_value = _fits(value, allowed) and (text in written or not _fits(text, allowed))
    return value if is_value and not isinstance(value, str) else text
