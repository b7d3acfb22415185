"""What each route can fail with, for the server's OpenAPI document."""

from collections import defaultdict
from typing import Any

import faultbook_errors as errors

from . import reference

Errors = tuple[type[errors.FaultbookError], ...]

# These can come before a request has reached its route.
_ANY: Errors = (errors.InvalidRequest, errors.RequestTimeout, errors.ServerBusy)
KEY: Errors = (errors.InvalidApiKey,)
BODY: Errors = (
    *KEY,
    errors.RequestTooLarge,
    errors.UnknownModel,
    errors.MissingTokenizer,
    errors.InvalidToken,
    errors.ShuttingDown,
)
PROMPT: Errors = (*BODY, errors.InvalidPrompt, errors.ContextOverflow)
CHAT: Errors = (
    *PROMPT,
    errors.MissingChatTemplate,
    errors.InvalidImage,
    errors.InvalidTool,
    errors.UnknownTool,
    errors.ToolsNotSupported,
    errors.ToolsNotEnforceable,
)
GENERATION: Errors = (
    errors.InvalidSampling,
    errors.InvalidConstraint,
    errors.ConstraintTooLarge,
    errors.KvCacheExhausted,
    errors.QueueFull,
    errors.RequestTooCostly,
    errors.NonFiniteLogits,
    errors.WorkerError,
    errors.RuntimeFailure,
)


def responses(*kinds: type[errors.FaultbookError]) -> dict[int | str, dict[str, Any]]:
    """FastAPI's `responses` for a route that raises these. A category stands for its members."""
    by_status = defaultdict(list)
    for entry in reference.entries():
        if issubclass(getattr(errors, entry["name"]), (*_ANY, *kinds)):
            by_status[entry["http"]].append(entry)
    listed = {status: _response(by_status[status]) for status in sorted(by_status)}
    # Without a default, FastAPI would list a 422 of its own, which never comes.
    return {**listed, "default": _response([])}


def _response(entries: list[dict[str, Any]]) -> dict[str, Any]:
    text, optional = {"type": "string"}, {"type": ["string", "null"]}
    members = {
        "message": text,
        "type": text,
        "param": optional,
        "code": {"enum": [entry["code"] for entry in entries]} if entries else text,
        "name": {"enum": [entry["name"] for entry in entries]} if entries else text,
        "status": {"type": "integer"},
        "help": optional,
    }
    lines = ["- [{code}](/errors/{code}) {name}: {doc}".format_map(entry) for entry in entries]
    return {
        "description": "\n".join(lines) or "Any other error of [the catalog](/errors).",
        "content": {"application/json": {"schema": _object({"error": _object(members)})}},
    }


def _object(members: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": members, "required": list(members)}
