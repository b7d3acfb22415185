"""Holds what the server sends against the official clients' own types."""

import copy
from functools import cache
from pydoc import locate

from pydantic import TypeAdapter

_ANSWERS = {
    "/v1/chat/completions": "openai.types.chat.ChatCompletion",
    "/v1/completions": "openai.types.Completion",
    "/v1/responses": "openai.types.responses.Response",
    "/v1/embeddings": "openai.types.CreateEmbeddingResponse",
    "/v1/messages": "anthropic.types.Message",
    "/v1/messages/count_tokens": "anthropic.types.MessageTokensCount",
}
_EVENTS = {
    "/v1/chat/completions": "openai.types.chat.ChatCompletionChunk",
    "/v1/completions": "openai.types.Completion",
    "/v1/responses": "openai.types.responses.ResponseStreamEvent",
    "/v1/messages": "anthropic.types.RawMessageStreamEvent",
}


@cache
def _adapter(name):
    return TypeAdapter(locate(name))


def check_answer(path, status, body):
    if status >= 400:
        _check_error(path, body)
    elif path in _ANSWERS:
        _adapter(_ANSWERS[path]).validate_python(_as_typed(path, body))


def check_event(path, event):
    if "error" in event:
        _check_error(path, event)
    if event != {"type": "ping"} and ("error" not in event or path == "/v1/responses"):
        _adapter(_EVENTS[path]).validate_python(_as_typed(path, event))


def _check_error(path, body):
    if path.startswith("/v1/messages"):
        _adapter("anthropic.types.ErrorResponse").validate_python(body)
    else:
        _adapter("openai.types.ErrorObject").validate_python(body["error"])


def _as_typed(path, body):
    """Without the three things that OpenAI's server sends, but its types do not allow."""
    if path == "/v1/embeddings":
        # Vectors in base64.
        data = [d | {"embedding": []} if type(d["embedding"]) is str else d for d in body["data"]]
        return body | {"data": data}
    if path == "/v1/completions":
        body = copy.deepcopy(body)
        for choice in body["choices"]:
            # No reason yet, in a stream, and no probability for an echoed prompt's first token.
            choice["finish_reason"] = choice["finish_reason"] or "stop"
            for items in (choice["logprobs"] or {}).values():
                items[:] = items[1:] if items[0] is None else items
    return body
