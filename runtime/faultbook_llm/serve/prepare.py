"""From a request's body to the prompts that the engine takes, within the server's limits."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from faultbook_errors import NOTE_SETTING_FILE, InvalidRequest, InvalidSampling

from ..api.chat import Request
from ..api.model import Model, frontend_of
from ..api.stream import Stream
from ..request.sampling import Sampling, check_tokens
from ..text.tokenizer import Tokenizer
from .replies import LOGPROB_BYTES, ChatReply, Json, Reply, TextReply
from .responses import ResponsesReply, ResponsesRequest
from .schema import (
    MAX_CHOICES,
    ChatRequest,
    CompletionRequest,
    DetokenizeRequest,
    Generation,
    Strict,
    TokenizeChatRequest,
    TokenizeRequest,
    parse,
    validated,
)
from .settings import Settings

_Body = TypeVar("_Body", bound=Strict)

# Text is refused untokenized when it is past both of these.
_SHORT_TEXT = 1 << 20
_CHARACTERS_PER_TOKEN = 32
# Each choice has a list of its prompt's ids here, and another in the worker.
_BYTES_PER_TOKEN = 16


class Prepared(NamedTuple):
    requests: list[Request]
    n: int
    stream: bool
    reply: Reply
    held_bytes: int

    @property
    def sampling(self) -> Sampling:
        return self.requests[0].sampling

    def start(self, model: Model) -> list[Stream]:
        policies = [self._sampling_for(choice) for choice in range(self.n)]
        with ExitStack() as started:
            streams = [
                started.enter_context(frontend_of(model).start(request._replace(sampling=sampling)))
                for request in self.requests
                for sampling in policies
            ]
            started.pop_all()
        return streams

    def _sampling_for(self, choice: int) -> Sampling:
        """With one seed, a prompt's choices would all be the same."""
        if self.sampling.seed is None or not choice:
            return self.sampling
        return replace(self.sampling, seed=(self.sampling.seed + choice) % (1 << 64))


class Preparer:
    """Each public method is a route's: it gives what to generate, or else the whole answer."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self._frontend, self._settings = model, frontend_of(model), settings
        self._defaults = checkpoint_defaults(model) if settings.generation_config == "auto" else {}

    def chat(self, body: bytearray) -> Prepared:
        request = self._read(ChatRequest, body)
        return self._chat(request, ChatReply(*self._details(request)))

    def respond(self, body: bytearray) -> Prepared:
        request = self._read(ResponsesRequest, body)
        chat = request.as_chat()
        return self._chat(chat, ResponsesReply(*self._details(chat), request=request))

    def complete(self, body: bytearray) -> Prepared:
        request, model = self._read(CompletionRequest, body), self._model
        sampling, given = self._sampling(request), request.prompts()
        _check_choices(request.n * len(given), self._settings)
        _check_text("prompt", sum(len(text) for text in given if isinstance(text, str)), model)
        requests = [self._frontend.prepare(prompt, sampling) for prompt in given]
        echoed = [ready.prompt.ids for ready in requests for _ in range(request.n)] * request.echo
        reply = TextReply(*self._details(request), echoed=echoed, echo_only=request.max_tokens == 0)
        return _prepared(requests, request, reply)

    def tokenize(self, body: bytearray) -> Json:
        model, given = self._model, self._parse(body)
        if "messages" in given:
            chat = validated(TokenizeChatRequest, given)
            _check_text("messages", chat.characters, model)
            ids = model.encode_chat(chat.conversation(), **chat.options())
        else:
            request = validated(TokenizeRequest, given)
            _check_text("prompt", len(request.prompt), model)
            tokenizer = self._frontend.processor.required_tokenizer()
            ids = tokenizer.encode(request.prompt, framed=request.add_special_tokens)
        return {"count": len(ids), "max_model_len": model.max_context, "tokens": ids}

    def detokenize(self, body: bytearray) -> Json:
        ids = self._read(DetokenizeRequest, body).tokens
        _check_text("tokens", len(ids), self._model)
        check_tokens(ids, self._model.vocab_size)
        return {"prompt": self._frontend.processor.required_tokenizer().decode(ids, specials=True)}

    def _parse(self, body: bytearray) -> Json:
        _check_structure(body, self._model)
        given = parse(body)
        if isinstance(name := given.get("model"), str):
            self._settings.check_name(name)
        return given

    def _read(self, kind: type[_Body], body: bytearray) -> _Body:
        return validated(kind, self._parse(body))

    def _sampling(self, request: ChatRequest | CompletionRequest) -> Sampling:
        unset = {k: v for k, v in self._defaults.items() if k not in request.model_fields_set}
        return request.model_copy(update=unset).sampling()

    def _details(self, request: Generation) -> tuple[str, Tokenizer | None, bool, bool]:
        name, usage = self._settings.name, request.stream_options.include_usage
        return name, self._frontend.processor.tokenizer, request.return_token_ids, usage

    def _chat(self, request: ChatRequest, reply: Reply) -> Prepared:
        sampling, model = self._sampling(request), self._model
        _check_choices(request.n, self._settings)
        _check_text("messages", request.characters, model)
        ready = self._frontend.prepare_chat(request.conversation(), sampling, request.options())
        return _prepared([ready], request, reply)


def _prepared(requests: list[Request], body: Generation, reply: Reply) -> Prepared:
    prompts, sampling = [request.prompt for request in requests], requests[0].sampling
    held = sum(span.tile.pixels.nbytes for prompt in prompts for span in prompt.spans)
    scores = LOGPROB_BYTES * (2 + (sampling.logprobs or 0)) * sampling.prompt_logprobs
    settings = len(sampling.logit_bias) * _BYTES_PER_TOKEN + len(sampling._grammar or "")
    held += body.n * sum(len(p.ids) * (_BYTES_PER_TOKEN + scores) + settings for p in prompts)
    return Prepared(requests, body.n, body.stream, reply, held)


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
        CompletionRequest(prompt="", **found).sampling()
    except InvalidSampling as error:
        error.add_note(NOTE_SETTING_FILE.format(path=config.path))
        raise
    return found


def differing_defaults(model: Model) -> str:
    """The checkpoint's sampling settings that are not ours, as they stand in its file."""
    config = frontend_of(model).processor.generation_config
    ours = {"temperature": 1, "top_p": 1, "top_k": 0, "min_p": 0, "repetition_penalty": 1}
    theirs = {name: config.get(name) for name in (*ours, "do_sample") if name in config}
    return ", ".join(f"{k} {v}" for k, v in theirs.items() if v != ours.get(k, True))


def _check_choices(count: int, settings: Settings) -> None:
    if count > (limit := min(MAX_CHOICES, settings.max_queue)):
        raise InvalidRequest.TooManyChoices("n", count, limit)


def _text_limit(model: Model) -> int:
    return max(_SHORT_TEXT, _CHARACTERS_PER_TOKEN * model.max_context)


def _check_structure(body: bytearray, model: Model) -> None:
    """Millions of lists or keys would take seconds to parse, and twenty times their size."""
    count, limit = sum(map(body.count, b"[{:")), _text_limit(model) // 4
    if count > limit:
        raise InvalidRequest.TooIntricate("body", count, limit)


def _check_text(param: str, length: int, model: Model) -> None:
    if length > (limit := _text_limit(model)):
        raise InvalidRequest.TooLong(param, length, limit)
