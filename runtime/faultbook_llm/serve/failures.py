"""Tells a client what failed, in OpenAI's shape, and nothing about the server's files."""

import logging
from typing import Any

from faultbook_errors import (
    FaultbookError,
    InvalidRequest,
    MissingChatTemplate,
    MissingTokenizer,
    RequestAbandoned,
    RuntimeFailure,
    WorkerUnavailable,
    http_status,
)

from . import reference

logger = logging.getLogger(__name__)

_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
_MAX_MESSAGE = 2000


def as_catalog_error(error: Exception) -> FaultbookError:
    """Logs whatever is the server's own fault, since the client hears little of that."""
    if not isinstance(error, FaultbookError):
        logger.error("a request failed unexpectedly", exc_info=error)
        return RuntimeFailure(type(error).__name__)
    if http_status(error) >= 500:
        logger.warning("a request failed: [%s] %s", error.code, error)
    return error


def describe(error: FaultbookError, model: str, status: int) -> dict[str, Any]:
    if isinstance(error, MissingTokenizer | MissingChatTemplate):
        error = type(error)(model)
    message, advice = str(error), error.help
    if status >= 500 and not isinstance(error, WorkerUnavailable | RequestAbandoned):
        # Their fields can hold paths, source lines and compiler logs, so only the catalog speaks.
        entry = reference.find(error.code or "") or {}
        message, advice = entry.get("doc", "The server failed."), entry.get("help")
        if not advice or "{" in advice:
            advice = "The server's log has the details."
    return {
        "error": {
            "message": message[:_MAX_MESSAGE],
            "type": _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error"),
            "param": error.param if isinstance(error, InvalidRequest) else None,
            "code": error.code,
            "name": type(error).__name__,
            "status": status,
            "help": advice,
        }
    }
