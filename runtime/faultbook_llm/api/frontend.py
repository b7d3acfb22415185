"""Joins the text layer to an engine. `Model` and the server both go through it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidSampling, InvalidSetting

from ..checkpoint.recipe import wrong_kind
from ..engine.constraint import Constraints
from ..engine.engine import Requests
from ..request.encoded import Passage
from ..request.sampling import BANNED, Sampling
from ..text.messages import Message, as_text, split_pictures
from ..text.passages import Passages
from ..text.processor import Processor, Prompt
from ..worker.startup import ModelInfo
from . import chat, vectors
from .chat import ChatOptions, Request
from .stream import Stream
from .transcript import Transcript

_GREEDY = Sampling(temperature=0)


class Frontend:
    """Prepares requests and starts them. One that is prepared can be started many times."""

    def __init__(
        self, processor: Processor, engine: Requests, constraints: Constraints, info: ModelInfo
    ) -> None:
        # Only an encoder has a recipe, which says how it pools. `width` is its vectors' length.
        self.recipe, self.width = info.recipe, info.width
        self.processor, self.engine, self._constraints = processor, engine, constraints
        known = (token for token in processor.suppressed_ids if 0 <= token < engine.limits.vocab)
        self._banned = dict.fromkeys(known, BANNED)

    def prepare(
        self, prompt: Prompt, sampling: Sampling | None, pictures: Sequence[object] = ()
    ) -> Request:
        """A request to continue a text or token ids, with no chat template."""
        self.require_generator()
        if isinstance(prompt, str):
            self.processor.refuse_if_too_long(prompt)
        return Request(self.processor.encode(prompt, pictures), self._policy(sampling))

    def prepare_chat(
        self, messages: Sequence[Message], sampling: Sampling | None, options: ChatOptions
    ) -> Request:
        """A request to answer a conversation."""
        self.require_generator()
        for message in split_pictures(messages)[0]:
            # A template may drop the reasoning from an assistant's text.
            if message["role"] != "assistant":
                self.processor.refuse_if_too_long(as_text(message["content"]))
        return chat.prepare(self.processor, messages, self._policy(sampling), options)

    def check(self, request: Request) -> None:
        """Raise if the request can never run, so that it does not reach a worker."""
        sampling = request.sampling
        if sampling.stop or sampling._grammar:
            self.processor.required_tokenizer()
        if sampling._grammar:
            self._constraints.check(sampling._grammar)
        self.engine.limits.check(request.prompt.ids, sampling)

    def start(self, request: Request) -> Stream:
        """Queue the request, and give the stream of its answer."""
        self.check(request)
        parser = request.parser() if request.parser else None
        tokenizer, stops = self.processor.tokenizer, tuple(request.sampling.stop)
        transcript = Transcript(tokenizer, request.prompt.ids, stops, parser, request.one_call)
        sequence = self.engine.submit(request.prompt, request.sampling)
        return Stream(self.engine, request, sequence, transcript, self.processor)

    def require_generator(self) -> None:
        """Raise if the model embeds or reranks, and so cannot write text."""
        if self.recipe:
            raise wrong_kind(self.recipe, "generate")

    def texts(self, texts: Iterable[str], prompt: str | None, truncate: bool) -> Iterator[Passage]:
        """What an embedder runs for these texts."""
        return self._passages(scores=False, truncate=truncate).texts(texts, prompt)

    def pairs(self, query: str, documents: Iterable[str], truncate: bool) -> Iterator[Passage]:
        """What a cross-encoder runs, to score each document against the query."""
        return self._passages(scores=True, truncate=truncate).pairs(query, documents)

    def results(self, passages: Iterable[Passage]) -> Iterator[NDArray[np.float32]]:
        """Each passage's vector, or its score as a vector of one number."""
        return vectors.results(self.engine, passages)

    def _passages(self, *, scores: bool, truncate: object) -> Passages:
        if self.recipe is None or self.recipe.scores != scores:
            raise wrong_kind(self.recipe, "rerank" if scores else "embed")
        if not isinstance(truncate, bool):
            raise InvalidSetting.Either("truncate", repr(truncate), "True", "False")
        limit = self.engine.limits.context
        return Passages(self.processor.required_tokenizer(), self.recipe, limit, truncate)

    def _policy(self, sampling: Sampling | None) -> Sampling:
        """The caller's settings or greedy ones, with the checkpoint's suppressed tokens banned."""
        if not isinstance(sampling, Sampling | None):
            raise InvalidSampling.NotSampling(type(sampling).__name__)
        sampling = sampling or _GREEDY
        if not self._banned:
            return sampling
        return replace(sampling, logit_bias={**sampling.logit_bias, **self._banned})
