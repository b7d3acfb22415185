"""The catalog's JSON Schema, which says what keys there are and what they take."""

import json
from functools import cache
from pathlib import Path
from typing import Any


def schema_text() -> str:
    return (Path(__file__).parent.parent / "catalog.schema.json").read_text(encoding="utf-8")


@cache
def schema() -> dict[str, Any]:
    """With references resolved once, rather than for each of many thousand fields."""
    whole = json.loads(schema_text())
    resolved: dict[str, Any] = _inlined(whole, whole["$defs"])
    return resolved


def _inlined(part: Any, definitions: dict[str, Any]) -> Any:
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        return _inlined(definitions[part["$ref"].rpartition("/")[2]], definitions)
    return {key: _inlined(value, definitions) for key, value in part.items()}


def schema_of_key(mapping: dict[str, Any], key: str) -> dict[str, Any] | None:
    """What the value under `key` must be; None if the mapping takes no such key."""
    known: dict[str, Any] | None = mapping.get("properties", {}).get(key)
    if known is not None:
        return known
    if key.startswith("x-") and "patternProperties" in mapping:
        return {}
    others = mapping.get("additionalProperties", {})
    return None if others is False else others
