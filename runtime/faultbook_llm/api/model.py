"""A loaded model, as users call it."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from types import TracebackType
from typing import Self, Unpack

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import NOTE_BATCH, FaultbookError, InvalidPrompt, InvalidSampling

from ..device import Device
from ..engine.constraint import Constraints
from ..engine.engine import Requests
from ..request.encoded import UNORDERED, Encoded
from ..request.sampling import Sampling, check_tokens
from ..text.messages import Message, split_pictures
from ..text.processor import Processor, Prompt
from ..worker.protocol import RemoteDevice
from ..worker.startup import ModelInfo
from . import batches, chat
from .chat import ChatOptions
from .frontend import Frontend
from .session import Session
from .stream import Stream
from .transcript import Completion


class Model:
    """What `load` returns. Requests from several threads or streams are batched together.

    Wherever `sampling` is left out, decoding is greedy.
    """

    def __init__(
        self,
        device: Device | RemoteDevice,
        engine: Requests,
        processor: Processor,
        constraints: Constraints,
        info: ModelInfo,
        resources: ExitStack,
    ) -> None:
        self.device = device
        self.max_context = engine.limits.context
        self.vocab_size = engine.limits.vocab
        self._engine = engine
        self._processor = processor
        self._frontend = Frontend(processor, engine, constraints, info)
        self._bytes_per_token = info.bytes_per_token
        self._resources = resources

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._resources.__exit__(kind, error, traceback)

    def close(self) -> None:
        self._resources.close()

    def encode(self, text: str) -> list[int]:
        """The token ids of a text, as a plain prompt gets them."""
        return self._processor.ids(text)

    def encode_chat(self, messages: Sequence[Message], **options: Unpack[ChatOptions]) -> list[int]:
        """The prompt that the model's chat template makes of a conversation."""
        return chat.encode(self._processor, messages, options)[0].ids

    def decode(self, token_ids: Iterable[int]) -> str:
        """The text of these tokens, without the special ones."""
        ids = self._processor.ids(token_ids)
        check_tokens(ids, self.vocab_size)
        return self._processor.required_tokenizer().decode(ids)

    def generate(
        self, prompt: Prompt, sampling: Sampling | None = None, *, images: Sequence[object] = ()
    ) -> Completion:
        """Continue a text, or a list of token ids. Each image replaces one placeholder."""
        return self.stream(prompt, sampling, images=images).result()

    def chat(
        self,
        messages: Sequence[Message],
        sampling: Sampling | None = None,
        **options: Unpack[ChatOptions],
    ) -> Completion:
        """Answer a conversation: a list of {"role": ..., "content": ...}."""
        return self.stream_chat(messages, sampling, **options).result()

    def stream(
        self, prompt: Prompt, sampling: Sampling | None = None, *, images: Sequence[object] = ()
    ) -> Stream:
        """As `generate`, but the answer can be read as it comes."""
        return self._frontend.start(self._frontend.prepare(prompt, sampling, images))

    def stream_chat(
        self,
        messages: Sequence[Message],
        sampling: Sampling | None = None,
        **options: Unpack[ChatOptions],
    ) -> Stream:
        """As `chat`, but the answer can be read as it comes."""
        return self._frontend.start(self._frontend.prepare_chat(messages, sampling, options))

    def session(self, messages: Sequence[Message] = ()) -> Session:
        """Begin a conversation, or take one up from its messages, such as a system prompt."""
        self._frontend.require_generator()
        if not isinstance(messages, list | tuple) or messages:
            split_pictures(messages)
        return Session(self, messages)

    def generate_batch(
        self, prompts: Iterable[Prompt], sampling: Sampling | Sequence[Sampling] | None = None
    ) -> list[Completion]:
        """Continue several prompts together, under one policy or one each."""
        if isinstance(prompts, (str, *UNORDERED)) or not isinstance(prompts, Iterable):
            raise InvalidPrompt.NotBatch()
        prompts = list(prompts)
        policies = list(sampling) if isinstance(sampling, Sequence) else [sampling] * len(prompts)
        if len(policies) != len(prompts):
            raise InvalidSampling.PolicyCount(len(policies), len(prompts))
        self._frontend.require_generator()
        requests = []
        # A prompt that would be refused must not cost the work on those before it.
        for index, (prompt, policy) in enumerate(zip(prompts, policies, strict=True)):
            try:
                request = self._frontend.prepare(prompt, policy)
                self._frontend.check(request)
            except FaultbookError as error:
                error.add_note(NOTE_BATCH.format(index=index))
                raise
            requests.append(request)
        return batches.completions(map(self._frontend.start, requests))

    def logits(self, prompt: Prompt, *, images: Sequence[object] = ()) -> NDArray[np.float32]:
        """The logits after each token of the prompt, as [positions, vocabulary]."""
        self._frontend.require_generator()
        return self._logits(self._processor.encode(prompt, images))

    def embed(
        self, texts: Iterable[str], *, prompt: str | None = None, truncate: bool = False
    ) -> NDArray[np.float32]:
        """A vector for each text, as [texts, width]. `prompt` names one of the checkpoint's.

        A text of more than `max_context` tokens is an error, unless it may be truncated.
        """
        rows = self._frontend.results(self._frontend.texts(texts, prompt, truncate))
        return np.fromiter(rows, np.dtype((np.float32, (self._frontend.width,))))

    def rerank(
        self, query: str, documents: Iterable[str], *, truncate: bool = False
    ) -> NDArray[np.float32]:
        """A cross-encoder's score for each document, in their order. Higher is more relevant."""
        rows = self._frontend.results(self._frontend.pairs(query, documents, truncate))
        return np.fromiter((score for (score,) in rows), np.float32)

    def _logits(self, prompt: Encoded) -> NDArray[np.float32]:
        sequence = self._engine.submit_for_logits(prompt)
        self._engine.wait(sequence)
        if sequence.error:
            raise sequence.error
        return np.concatenate(sequence.logits or [])


def frontend_of(model: Model) -> Frontend:
    """What the server and the commands need of a model, beyond what its users call."""
    return model._frontend
