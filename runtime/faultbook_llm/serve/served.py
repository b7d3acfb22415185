"""A model as the server holds it: under an id, with its defaults and its limits on text."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple, cast

from faultbook_errors import NOTE_SETTING_FILE, InvalidRequest, InvalidSampling

from ..api.chat import ChatOptions
from ..api.model import Model, frontend_of
from ..request.sampling import Sampling
from ..text.messages import Message
from ..worker.supervisor import Supervisor
from .settings import Settings
from .store import Store

Purpose = Literal["generate", "embed", "rerank"]

# Text is refused untokenized when it is past both of these.
_SHORT_TEXT = 1 << 20
_CHARACTERS_PER_TOKEN = 32


class Chat(NamedTuple):
    messages: list[Message]
    options: ChatOptions
    # The request's own name for its messages.
    param: str = "messages"


class Served:
    def __init__(self, name: str, model: Model, settings: Settings) -> None:
        """The model must be supervised."""
        self.name, self.model = name, model
        self.frontend = frontend_of(model)
        self.supervisor = cast(Supervisor, self.frontend.engine)
        self.text_limit = max(_SHORT_TEXT, _CHARACTERS_PER_TOKEN * model.max_context)
        self.purpose: Purpose = "generate"
        self.defaults: dict[str, Any] = {}
        if recipe := self.frontend.recipe:
            self.purpose = "rerank" if recipe.scores else "embed"
        elif settings.generation_config == "auto":
            self.defaults = checkpoint_defaults(model)

    def check_text(self, param: str, *values: object) -> None:
        """Counts every string in these, however deep."""
        length, found = 0, list(values)
        for value in found:  # The list grows as it is walked.
            if isinstance(value, str):
                length += len(value)
            elif isinstance(value, dict):
                found += [*value, *value.values()]
            elif isinstance(value, list):
                found += (item for item in value if type(item) is not int)
        if length > self.text_limit:
            raise InvalidRequest.TooLong(param, length, self.text_limit)

    def encode_chat(self, chat: Chat) -> list[int]:
        self.check_text(chat.param, chat.messages, chat.options)
        return self.model.encode_chat(chat.messages, **chat.options)


class Context(NamedTuple):
    """What a protocol may know of a request, besides its body."""

    served: Served
    settings: Settings
    # The API key that it came with, and that key's stored responses.
    key: str | None
    store: Store


def sampling_of(*layers: Mapping[str, Any]) -> Sampling:
    """From `Sampling`'s own arguments, where each layer's values replace those before it."""
    given = {k: v for layer in layers for k, v in layer.items() if v is not None}
    # Clients written for other servers say "no limit" and "no seed" with -1, "no stop" with
    # empty text, and "the likeliest token" with a top_p of zero.
    given |= {name: None for name in ("top_k", "seed", "max_tokens") if given.get(name, -1) == -1}
    stops = given.get("stop", [])
    given["stop"] = [stop for stop in (stops if isinstance(stops, list) else [stops]) if stop != ""]
    if given.get("top_p") == 0:
        del given["top_p"]
        return replace(Sampling(**given), temperature=0)
    return Sampling(**given)


def checkpoint_defaults(model: Model) -> dict[str, Any]:
    """The sampling settings in generation_config.json."""
    config = frontend_of(model).processor.generation_config
    names = "temperature", "top_p", "min_p", "repetition_penalty"
    found: dict[str, Any] = {n: config.number(n, positive=False) for n in names if n in config}
    if "top_k" in config:
        found["top_k"] = config.integer("top_k", least=-1)
    if not config.flag("do_sample", True):
        found["temperature"] = 0.0
    try:
        sampling_of(found)
    except InvalidSampling as error:
        error.add_note(NOTE_SETTING_FILE.format(path=config.path))
        raise
    return found
