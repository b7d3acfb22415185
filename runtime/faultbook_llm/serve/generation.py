"""Generates for any protocol: one request in, and each choice's `Delta`s out to a writer."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple

from faultbook_errors import InvalidRequest

from ..api.chat import Request
from ..api.stream import Stream
from ..api.transcript import Completion, Delta
from ..request.sampling import Sampling
from .served import Chat, Context, sampling_of
from .tasks import BYTES_PER_TOKEN, Events, Task, Usage, chunks, encoded

MAX_CHOICES = 128
# Requests take turns on one thread, with about this many tokens each.
_TURN = 256
# Roughly what Python keeps for a generated token, and for each log-probability.
_TOKEN_BYTES, _LOGPROB_BYTES = 200, 100


class Wanted(NamedTuple):
    """A request to generate, in no protocol's terms."""

    prompts: Chat | list[str | list[int]]
    # Arguments of `Sampling`. One that is None takes the model's default.
    sampling: Mapping[str, Any]
    # Requests share cached prefixes only if these labels and their keys are equal.
    owner: tuple[str | None, ...]
    n: int = 1


class Writer(ABC):
    """Puts an answer in a protocol's terms. One that is not streamed gives all at `closing`."""

    streamed: bool
    events: Events
    held_bytes = 0

    @abstractmethod
    def opening(self, prompts: list[list[int]]) -> Iterable[bytes]:
        """Gets the prompt of each choice."""

    @abstractmethod
    def add(self, choice: int, deltas: list[Delta]) -> Iterable[bytes]: ...

    @abstractmethod
    def closing(self, completions: list[Completion], usage: Usage) -> Iterable[bytes]: ...


class Generation(Task):
    def __init__(self, context: Context, wanted: Wanted, writer: Writer) -> None:
        self._frontend, self._writer, self._n = context.served.frontend, writer, wanted.n
        self._requests = _prepared(context, wanted)
        self._streams: list[Stream] = []
        self._closed = False
        prompts, sampling = [r.prompt for r in self._requests], self._requests[0].sampling
        self._logprobs = sampling.logprobs or 0
        self.usage = Usage(prompt=sum(len(prompt.ids) for prompt in prompts))
        self.places = len(prompts) * wanted.n
        self.events = writer.events if writer.streamed else None

        scores = _LOGPROB_BYTES * (2 + self._logprobs) * sampling.prompt_logprobs
        settings = len(sampling.logit_bias) * BYTES_PER_TOKEN + len(sampling._grammar or "")
        self._request_bytes = (
            sum(span.tile.pixels.nbytes for prompt in prompts for span in prompt.spans)
            + wanted.n * self.usage.prompt * (BYTES_PER_TOKEN + scores)
            + self.places * settings
        )

    @property
    def held_bytes(self) -> int:
        unread = sum(stream.unread for stream in self._streams)
        tokens = (self.usage.generated + unread) * _TOKEN_BYTES
        logprobs = unread * self._logprobs * _LOGPROB_BYTES
        return self._request_bytes + tokens + logprobs + self._writer.held_bytes

    @property
    def ready(self) -> bool:
        return any(stream.ready and not stream.closed for stream in self._streams)

    def start(self, wake: Callable[[], None]) -> list[bytes]:
        choices = [_choice(request, n) for request in self._requests for n in range(self._n)]
        with ExitStack() as started:
            self._streams = [started.enter_context(self._frontend.start(c)) for c in choices]
            # It may have been closed meanwhile, from the event loop.
            if not self._closed:
                started.pop_all()
        for stream in self._streams:
            stream.notify(wake)
        return chunks(self._writer.opening([choice.prompt.ids for choice in choices]))

    def advance(self) -> list[bytes]:
        unfinished = {i: stream for i, stream in enumerate(self._streams) if not stream.closed}
        for stream in unfinished.values():
            if stream.ready and not stream.unread:
                stream.result()
        share, pieces = max(_TURN // max(len(unfinished), 1), 1), list[bytes]()
        for choice, stream in unfinished.items():
            if deltas := _taken(stream, share):
                self.usage.generated += len(deltas)
                pieces += self._writer.add(choice, deltas)
        self.usage.cached = sum(stream.cached_tokens for stream in self._streams[:: self._n])
        if all(stream.closed for stream in self._streams):
            ending = self._writer.closing([s.result() for s in self._streams], self.usage)
            self.done = True
            return chunks(pieces) + chunks(ending)
        return chunks(pieces)

    def close(self) -> None:
        self._closed = True
        for stream in self._streams:
            stream.close()


def _prepared(context: Context, wanted: Wanted) -> list[Request]:
    served, given = context.served, wanted.prompts
    sampling = sampling_of(served.defaults, wanted.sampling)
    count = wanted.n * (1 if isinstance(given, Chat) else len(given))
    if count > (limit := min(MAX_CHOICES, context.settings.max_queue)):
        raise InvalidRequest.TooManyChoices("n", count, limit)
    if isinstance(given, Chat):
        served.check_text(given.param, given.messages, given.options)
        requests = [served.frontend.prepare_chat(given.messages, sampling, given.options)]
    else:
        served.check_text("prompt", given)
        requests = [served.frontend.prepare(prompt, sampling) for prompt in given]
    scope = hashlib.sha256(encoded([context.key, *wanted.owner])).digest()
    return [
        request._replace(
            prompt=replace(request.prompt, scope=scope),
            sampling=_within(request.sampling, served.model.max_context - len(request.prompt.ids)),
        )
        for request in requests
    ]


def _within(sampling: Sampling, room: int) -> Sampling:
    """A limit past the room that is left means until the context is full."""
    return replace(sampling, max_tokens=None) if (sampling.max_tokens or 0) > room else sampling


def _choice(request: Request, number: int) -> Request:
    """With one seed, a prompt's choices would all be the same."""
    if (seed := request.sampling.seed) is None or not number:
        return request
    return request._replace(sampling=replace(request.sampling, seed=(seed + number) % (1 << 64)))


def _taken(stream: Stream, most: int) -> list[Delta]:
    deltas = list[Delta]()
    while len(deltas) < most and stream.unread and (delta := stream.take(keep_logprobs=False)):
        deltas.append(delta)
    return deltas
