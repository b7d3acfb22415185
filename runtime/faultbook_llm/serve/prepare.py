"""From a request's body to the prompts that the engine takes, within the server's limits."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

from faultbook_errors import InvalidRequest, InvalidSampling

from ..engine.model import Model
from ..engine.prompts.encoded import Encoded
from ..engine.sampling import Sampling
from ..engine.stream import Stream
from .replies import ChatReply, Reply, TextReply
from .schema import MAX_CHOICES, ChatRequest, CompletionRequest, parse
from .settings import Settings

Kind = type[ChatRequest] | type[CompletionRequest]

# Text is refused untokenized when it is past both of these.
_SHORT_TEXT = 1 << 20
_CHARACTERS_PER_TOKEN = 32
# Each choice has a list of its prompt's ids here, and another in the worker.
_BYTES_PER_TOKEN = 16


class Prepared(NamedTuple):
    prompts: list[Encoded]
    n: int
    stream: bool
    sampling: Sampling
    reply: Reply
    held_bytes: int

    def start(self, model: Model) -> list[Stream]:
        policies = [self._sampling_for(choice) for choice in range(self.n)]
        with ExitStack() as started:
            streams = [
                started.enter_context(model._start(prompt, sampling))
                for prompt in self.prompts
                for sampling in policies
            ]
            started.pop_all()
        return streams

    def _sampling_for(self, choice: int) -> Sampling:
        """With one seed, a prompt's choices would all be the same."""
        if self.sampling.seed is None or not choice:
            return self.sampling
        return replace(self.sampling, seed=(self.sampling.seed + choice) % (1 << 64))


def prepare(
    kind: Kind, body: bytearray, model: Model, settings: Settings, defaults: dict[str, Any]
) -> Prepared:
    _check_structure(body, model)
    processor, request = model._processor, parse(kind, body)
    settings.check_name(request.model)
    unset = {key: value for key, value in defaults.items() if key not in request.model_fields_set}
    sampling = request.model_copy(update=unset).sampling()
    details = settings.name, processor.tokenizer, request.return_token_ids
    reply: Reply
    if isinstance(request, ChatRequest):
        _check_choices(request.n, settings)
        _check_text("messages", sum(message.characters for message in request.messages), model)
        prompts = [processor.encode_chat(request.conversation())]
        reply = ChatReply(*details, request.stream_options.include_usage)
    else:
        given = request.prompts()
        _check_choices(request.n * len(given), settings)
        _check_text("prompt", sum(len(text) for text in given if isinstance(text, str)), model)
        prompts = list(map(processor.encode, given))
        reply = TextReply(*details, request.stream_options.include_usage)
    held = sum(span.tile.pixels.nbytes for prompt in prompts for span in prompt.spans)
    entries = sum(len(prompt.ids) + len(sampling.logit_bias) for prompt in prompts)
    held += entries * request.n * _BYTES_PER_TOKEN
    return Prepared(prompts, request.n, request.stream, sampling, reply, held)


def checkpoint_defaults(model: Model) -> dict[str, Any]:
    """The sampling settings in generation_config.json."""
    config = model._processor.generation_config
    names = "temperature", "top_p", "min_p", "repetition_penalty"
    found: dict[str, Any] = {n: config.number(n, positive=False) for n in names if n in config}
    if "top_k" in config:
        found["top_k"] = config.integer("top_k", least=-1)
    if not config.flag("do_sample", True):
        found["temperature"] = 0.0
    try:
        CompletionRequest(prompt="", **found).sampling()
    except InvalidSampling as error:
        error.add_note(f"it is in {config.path}")
        raise
    return found


def _check_choices(count: int, settings: Settings) -> None:
    if count > (limit := min(MAX_CHOICES, settings.max_queue)):
        raise InvalidRequest("n", f"{count} choices are asked for, and the limit is {limit}")


def _text_limit(model: Model) -> int:
    return max(_SHORT_TEXT, _CHARACTERS_PER_TOKEN * model.max_context)


def _check_structure(body: bytearray, model: Model) -> None:
    """Millions of lists or keys would take seconds to parse, and twenty times their size."""
    count, limit = sum(map(body.count, b"[{:")), _text_limit(model) // 4
    if count > limit:
        raise InvalidRequest("body", f"it has {count:,} of [, {{ and :, and the limit is {limit:,}")


def _check_text(param: str, length: int, model: Model) -> None:
    if length > (limit := _text_limit(model)):
        raise InvalidRequest(param, f"it has {length:,} characters, and the limit is {limit:,}")
