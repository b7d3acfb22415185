"""Joins the text layer to an engine. `Model` and the server both go through it."""

from collections.abc import Sequence
from dataclasses import replace

from faultbook_errors import InvalidSampling

from ..engine.constraint import Constraints
from ..engine.engine import Requests
from ..request.sampling import BANNED, Sampling
from ..text.messages import Message, as_text, split_pictures
from ..text.processor import Processor, Prompt
from . import chat
from .chat import ChatOptions, Request
from .stream import Stream
from .transcript import Transcript

_GREEDY = Sampling(temperature=0)


class Frontend:
    """Preparing a request is apart from starting it, so that one can be started many times."""

    def __init__(self, processor: Processor, engine: Requests, constraints: Constraints) -> None:
        self.processor, self.engine, self._constraints = processor, engine, constraints
        known = (token for token in processor.suppressed_ids if 0 <= token < engine.limits.vocab)
        self._banned = dict.fromkeys(known, BANNED)

    def prepare(
        self, prompt: Prompt, sampling: Sampling | None, pictures: Sequence[object] = ()
    ) -> Request:
        if isinstance(prompt, str):
            self.processor.refuse_if_too_long(prompt)
        return Request(self.processor.encode(prompt, pictures), self._policy(sampling))

    def prepare_chat(
        self, messages: Sequence[Message], sampling: Sampling | None, options: ChatOptions
    ) -> Request:
        for message in split_pictures(messages)[0]:
            # A template may drop the reasoning from an assistant's text.
            if message["role"] != "assistant":
                self.processor.refuse_if_too_long(as_text(message["content"]))
        return chat.prepare(self.processor, messages, self._policy(sampling), options)

    def start(self, request: Request) -> Stream:
        prompt, sampling, parser, one_call = request
        if sampling.stop or sampling._grammar:
            self.processor.required_tokenizer()
        if sampling._grammar:
            # One that does not compile is refused here, and never reaches a worker.
            self._constraints.check(sampling._grammar)
        sequence, reader = self.engine.submit(prompt, sampling), parser() if parser else None
        tokenizer, stops = self.processor.tokenizer, tuple(sampling.stop)
        transcript = Transcript(tokenizer, prompt.ids, stops, reader, one_call)
        return Stream(self.engine, sequence, transcript, self.processor)

    def _policy(self, sampling: Sampling | None) -> Sampling:
        if not isinstance(sampling, Sampling | None):
            raise InvalidSampling.NotSampling(type(sampling).__name__)
        sampling = sampling or _GREEDY
        if not self._banned:
            return sampling
        return replace(sampling, logit_bias={**sampling.logit_bias, **self._banned})
