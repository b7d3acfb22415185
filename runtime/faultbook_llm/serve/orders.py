"""From a request's body to the prompts that the engine takes, within the server's limits."""

from dataclasses import replace
from typing import NamedTuple

from faultbook_errors import (
    InvalidRequest,
)

from ..engine.model import Model
from ..engine.prompts.encoded import Encoded
from ..engine.sampling import Sampling
from .replies import ChatReply, Reply, TextReply
from .schema import MAX_CHOICES, ChatRequest, CompletionRequest, Generation, parse
from .settings import Settings

Kind = type[ChatRequest] | type[CompletionRequest]

# Text is refused untokenized when it is past both of these.
_SHORT_TEXT = 1 << 20
_CHARACTERS_PER_TOKEN = 32


class Order(NamedTuple):
    request: Generation
    prompts: list[Encoded]
    sampling: Sampling
    reply: Reply

    def sampling_for(self, choice: int) -> Sampling:
        """With one seed, a prompt's choices would all be the same."""
        if self.sampling.seed is None or not choice:
            return self.sampling
        return replace(self.sampling, seed=(self.sampling.seed + choice) % (1 << 64))


def read_order(kind: Kind, body: bytes, model: Model, settings: Settings) -> Order:
    processor, request = model._processor, parse(kind, body)
    settings.check_name(request.model)
    sampling = request.sampling()
    details = settings.name, processor.tokenizer, request.return_token_ids
    if isinstance(request, ChatRequest):
        _check_choices(request.n, settings)
        parts = (part for message in request.messages for part in message.content)
        _check_text("messages", sum(len(part.text or "") for part in parts), model)
        prompt = processor.encode_chat(request.conversation())
        return Order(request, [prompt], sampling, ChatReply(*details))
    prompts = request.prompts()
    _check_choices(request.n * len(prompts), settings)
    _check_text("prompt", sum(len(text) for text in prompts if isinstance(text, str)), model)
    return Order(request, list(map(processor.encode, prompts)), sampling, TextReply(*details))


def _check_choices(count: int, settings: Settings) -> None:
    if count > (limit := min(MAX_CHOICES, settings.max_queue)):
        raise InvalidRequest("n", f"{count} choices are asked for, and the limit is {limit}")


def _check_text(param: str, length: int, model: Model) -> None:
    limit = max(_SHORT_TEXT, _CHARACTERS_PER_TOKEN * model.max_context)
    if length > limit:
        raise InvalidRequest(param, f"it has {length:,} characters, and the limit is {limit:,}")
