"""The parts of the server's OpenAPI document."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pydantic.json_schema import models_json_schema

import faultbook_errors

from . import failures, reference
from .bodies import Body, Errors
from .tasks import Json

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", dict: "object"}
_SCHEMAS = "#/components/schemas/"
KEYS = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "x-api-key"},
}


def schema_of(sketch: Any) -> Json:
    """The JSON schema of a value that is written as it looks.

    A type stands for any of its values, a list for any number of its one item, and a tuple for any
    one of its items. A key that ends in `?` may be absent.
    """
    match sketch:
        case dict():
            members = {key.rstrip("?"): schema_of(value) for key, value in sketch.items()}
            required = [key for key in sketch if not key.endswith("?")]
            return {"type": "object", "properties": members, "required": required}
        case list([item]):
            return {"type": "array", "items": schema_of(item)}
        case tuple() if all(isinstance(each, str) for each in sketch):
            return {"enum": list(sketch)}
        case tuple():
            return {"anyOf": list(map(schema_of, sketch))}
        case type():
            return {"type": _TYPES[sketch]}
    return {"const": sketch}


def requests(bodies: Sequence[type[Body]]) -> tuple[dict[type, Json], Json]:
    """Each route's `requestBody`, and the schemas that those refer to."""
    pairs = [(body, "validation") for body in bodies]
    found, shared = models_json_schema(pairs, ref_template=_SCHEMAS + "{model}")  # type: ignore[arg-type]
    described: dict[type, Json] = {
        body: {"required": True, "content": {"application/json": {"schema": schema}}}
        for (body, _), schema in found.items()
    }
    return described, shared["$defs"]


def responses(
    answer: Json | None, errors: Errors = (), *, streams: bool = False
) -> dict[int | str, Json]:
    """FastAPI's `responses` for a route. A category of errors stands for its members."""
    by_status = defaultdict(list)
    for entry in reference.entries():
        if issubclass(getattr(faultbook_errors, entry["name"]), failures.ANY + errors):
            by_status[entry["http"]].append(entry)
    listed: dict[int | str, Json] = {n: _failure(by_status[n]) for n in sorted(by_status)}
    if answer:
        content = {"application/json": {"schema": schema_of(answer)}}
        content |= {"text/event-stream": {"schema": schema_of(str)}} if streams else {}
        listed[200] = {"description": "The answer.", "content": content}
    # Without a default, FastAPI would list a 422 of its own, which never comes.
    return listed | {"default": _failure([])}


def _failure(entries: list[Json]) -> Json:
    error = {
        "message": str,
        "type": str,
        "param": (str, None),
        "code": tuple(entry["code"] for entry in entries) or str,
        "name": tuple(entry["name"] for entry in entries) or str,
        "status": int,
        "help": (str, None),
        "case?": str,
        "fields?": dict,
    }
    lines = ["- [{code}](/errors/{code}) {name}: {doc}".format_map(entry) for entry in entries]
    return {
        "description": "\n".join(lines) or "Any other error of [the catalog](/errors).",
        "content": {"application/json": {"schema": schema_of({"type?": "error", "error": error})}},
    }
