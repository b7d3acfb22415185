"""One module for each protocol. It reads its own requests, and writes its own answers."""

from ..bodies import Body
from ..tasks import Json
from . import chat, completions, embeddings, messages, openai, rerank, responses, tokens

ROUTES: list[type[Body]] = [
    chat.ChatRequest,
    completions.CompletionRequest,
    responses.ResponsesRequest,
    messages.MessagesRequest,
    messages.CountRequest,
    embeddings.EmbeddingsRequest,
    rerank.RerankRequest,
    tokens.TokenizeRequest,
    tokens.DetokenizeRequest,
]


def error_body(path: str, failure: Json) -> Json:
    is_anthropics = messages.MessagesRequest.path in path
    return messages.error_body(failure) if is_anthropics else openai.error_body(failure)
