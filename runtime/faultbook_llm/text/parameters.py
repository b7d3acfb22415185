"""Rewrites a tool's schema, for a template that writes it in a notation of its own.

Such a template knows a few keywords, and passes over the rest. The model would then never learn of
a parameter that is called `type`, or of what a `$ref` points to.
"""

import json
from collections.abc import Mapping
from typing import Any

from faultbook_errors import InvalidConstraint

from .probes import Probes
from .replies.schema import Json, pointed
from .spellings import disguised

# References can multiply, so they are written out only up to this many times a schema's size.
_MAX_GROWTH = 8
_NULL = {"type": "null"}


class Parameters:
    def __init__(self, root: Mapping[str, Any], probes: Probes) -> None:
        self._root, self._lacks = root, probes.schema_gaps
        self._room = 0

    def shown(self) -> Any:
        if not self._lacks:
            return self._root
        try:
            self._room = _MAX_GROWTH * len(repr(self._root))
            return self._plain(self._root, ())
        except RecursionError:
            return self._root

    def _plain(self, given: Any, within: tuple[str, ...]) -> Any:
        """`within` has the references that led here, which must not be followed again."""
        if not isinstance(given, Mapping):
            return given
        schema = dict(given)
        if "anyOf" in self._lacks and (inner := _only_option(schema)) is not None:
            return self._plain(inner, within)
        if "$ref" in self._lacks and (target := self._target(schema, within)) is not None:
            reference = schema.pop("$ref")
            return self._plain({**target, **schema}, (*within, reference))
        if "items" in schema:
            schema["items"] = self._plain(schema["items"], within)
        if isinstance(properties := schema.get("properties"), Mapping):
            schema["properties"] = {
                self._name(key): self._plain(value, within) for key, value in properties.items()
            }
            if isinstance(schema.get("required"), list):
                schema["required"] = list(map(self._name, schema["required"]))
        is_chosen = "enum" in schema and not isinstance(schema.get("default", ""), str)
        if is_chosen and "default of a choice" in self._lacks:
            schema["default"] = json.dumps(schema["default"], default=str)
        return schema

    def _target(self, schema: Json, within: tuple[str, ...]) -> Mapping[str, Any] | None:
        reference = schema.get("$ref")
        if not isinstance(reference, str) or reference in within or self._room < 0:
            return None
        try:
            target = pointed(reference, self._root)
        except (InvalidConstraint, LookupError, TypeError, ValueError):
            # A schema that is not enforced may be anything.
            return None
        self._room -= len(repr(target))
        return target if isinstance(target, Mapping) else None

    def _name(self, key: Any) -> Any:
        return disguised(key) if f"name {key}" in self._lacks else key


def _only_option(schema: Json) -> Json | None:
    """The schema without the wrapper that pydantic puts around one type, or that type and null."""
    for keyword in "anyOf", "allOf":
        if isinstance(options := schema.get(keyword), list):
            others = [option for option in options if option != _NULL]
            if len(others) == 1 and isinstance(others[0], Mapping):
                own = {key: value for key, value in schema.items() if key != keyword}
                return {**others[0], **own} | ({"nullable": True} if _NULL in options else {})
    return None
