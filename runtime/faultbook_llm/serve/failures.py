"""What each kind of route can fail with, and what a client is told of it."""

import logging

import faultbook_errors as errors
from faultbook_errors import FaultbookError, http_status, to_problem

from . import reference
from .bodies import Errors
from .tasks import Json

logger = logging.getLogger(__name__)

# These can come before a request has reached its route.
ANY: Errors = (
    errors.InvalidRequest,
    errors.RequestTimeout,
    errors.ServerBusy,
    errors.ForeignRequest,
)
KEY: Errors = (errors.InvalidApiKey,)
BODY: Errors = (
    *KEY,
    errors.RequestTooLarge,
    errors.RequestTooCostly,
    errors.QueueFull,
    errors.UnknownModel,
    errors.MissingTokenizer,
    errors.InvalidToken,
    errors.ShuttingDown,
)
PROMPT: Errors = (*BODY, errors.InvalidPrompt, errors.ContextOverflow)
PICTURES: Errors = (errors.InvalidVisionKernel, errors.UnsupportedVisionContract)
CHAT: Errors = (
    *PROMPT,
    *PICTURES,
    errors.MissingChatTemplate,
    errors.InvalidImage,
    errors.InvalidSetting,
    errors.InvalidTool,
    errors.UnknownTool,
    errors.ToolsNotSupported,
    errors.ToolsNotEnforceable,
)
MODEL: Errors = (
    errors.WrongKindOfModel,
    errors.NonFiniteLogits,
    errors.WorkerError,
    errors.RuntimeFailure,
)
GENERATION: Errors = (
    *MODEL,
    errors.InvalidSampling,
    errors.InvalidConstraint,
    errors.ConstraintTooLarge,
    errors.ConstraintTooComplex,
    errors.KvCacheExhausted,
)

# These faults of the server's own are told in full, since they name no file.
_TOLD = (errors.WorkerUnavailable, errors.RequestAbandoned, errors.NonFiniteLogits)
_MAX_MESSAGE = 2000
# Clients know an overflow only by words like these, and then shorten the conversation.
_OVERFLOW = "prompt is too long (context_length_exceeded): {}"


def as_catalog_error(error: Exception) -> FaultbookError:
    """Logs whatever is the server's own fault, since the client hears little of that."""
    if not isinstance(error, FaultbookError):
        logger.error("a request failed unexpectedly", exc_info=error)
        return errors.RuntimeFailure(type(error).__name__)
    if http_status(error) >= 500:
        logger.warning("a request failed: [%s] %s", error.code, error)
    return error


def describe(error: FaultbookError, status: int) -> Json:
    """The members that every protocol's error has."""
    if isinstance(error, errors.MissingTokenizer | errors.MissingChatTemplate):
        error = type(error)("this model")
    problem = to_problem(error)
    message, advice = problem["detail"], problem.get("help")
    if isinstance(error, errors.ContextOverflow | errors.InvalidRequest.TooLong):
        message = _OVERFLOW.format(message)
    is_told = status < 500 or isinstance(error, _TOLD)
    if not is_told:
        # Paths and compiler logs are public fields, since a caller in Python needs them.
        entry = reference.find(error.code or "") or {}
        message, advice = entry.get("doc", "The server failed."), entry.get("help")
        if not advice or "{" in advice:
            advice = "The server's log has the details."
    failure = {
        "message": message[:_MAX_MESSAGE],
        "param": error.param if isinstance(error, errors.InvalidRequest) else None,
        "code": error.code,
        "name": problem["error"],
        "status": status,
        "help": advice,
    }
    # Text may be long, and is in the message already. Numbers are what a program can act on.
    fields = problem.get("fields", {})
    if is_told and all(isinstance(value, int | float) for value in fields.values()):
        failure["fields"] = fields
        if "case" in problem:
            failure["case"] = problem["case"]
    return failure
