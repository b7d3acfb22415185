"""An answer as it is being generated, and once it is complete."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from faultbook_errors import FaultbookError, InvalidState

from .closing import Closing
from .detokenizer import Detokenizer, StopStrings
from .engine import Requests
from .prompts.processor import Processor
from .prompts.tokenizer import Tokenizer
from .sequence import FinishReason, Sequence, Token, TokenLogprobs


@dataclass(frozen=True)
class Completion:
    # Empty when the model has no tokenizer.
    text: str
    # The new tokens only, with the end-of-sequence token if one was generated.
    token_ids: list[int]
    finish_reason: FinishReason
    prompt_tokens: int
    # One for each token, if `Sampling.logprobs` asked for them.
    logprobs: list[TokenLogprobs] = field(default_factory=list)
    # How many of the prompt's tokens were found in the prefix cache.
    cached_tokens: int = field(default=0, compare=False)


class Transcript:
    """Builds a Completion from tokens, one at a time."""

    def __init__(
        self, tokenizer: Tokenizer | None, prompt: list[int], stops: tuple[str, ...]
    ) -> None:
        self._prompt_tokens = len(prompt)
        self._specials = tokenizer.specials if tokenizer else {}
        self._detokenizer = tokenizer and Detokenizer(tokenizer.decode, prompt)
        self._stops = StopStrings(stops, self._specials)
        self._may_lag = not stops
        # One for each token that has been decoded.
        self._pieces: list[str] = []
        self.tokens: list[Token] = []
        self.cached_tokens = 0
        # A reader that uses each token's log-probabilities as they come need not have them kept.
        self.keeps_logprobs = True
        self.completion: Completion | None = None

    @property
    def text(self) -> str:
        self._decode_rest()
        return "".join(self._pieces)

    def add(self, token: Token, *, unread: bool = False) -> str:
        """The text that this token settles. If that goes `unread`, it may be worked out later."""
        self.tokens.append(token if self.keeps_logprobs else token._replace(logprobs=None))
        # Decoding is several times slower just after a step has swept the processor's caches.
        if unread and self._may_lag and not token.finish_reason:
            return ""
        return self._decode_rest()

    def _decode_rest(self) -> str:
        return "".join(map(self._decode, self.tokens[len(self._pieces) :]))

    def _decode(self, token: Token) -> str:
        piece, reason = "", token.finish_reason
        if self._detokenizer:
            silent = reason == "stop" or token.id in self._specials
            text = "" if silent else self._detokenizer.add(token.id)
            if reason:
                text += self._detokenizer.unfinished()
            piece = self._stops.add(text, token.id, last=bool(reason))
            if self._stops.found:
                reason = "stop"
        self._pieces.append(piece)
        if reason:
            self.completion = Completion(
                "".join(self._pieces),
                [token.id for token in self.tokens],
                reason,
                self._prompt_tokens,
                [token.logprobs for token in self.tokens if token.logprobs],
                self.cached_tokens,
            )
        return piece


class Stream(Closing):
    """Iterates over an answer's text in pieces. Closing or dropping it cancels the request."""

    def __init__(
        self, engine: Requests, sequence: Sequence, transcript: Transcript, processor: Processor
    ) -> None:
        self._processor = processor
        self._engine = engine
        self._sequence = sequence
        self._transcript = transcript
        self._closed = False
        # Each is called once with the text so far, or None if there is no answer to keep.
        self._on_close: list[Callable[[str | None], None]] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        # With no tokenizer there is no text, and the answer would seem to be empty.
        self._processor.required_tokenizer()
        while not self._closed:
            if piece := self._take():
                return piece
        raise StopIteration

    def result(self) -> Completion:
        """Generate whatever is left, and give the whole answer."""
        while not self._closed:
            self._take(unread=True)
        if self._transcript.completion is None:
            raise self._sequence.error or InvalidState("the stream was closed before its end")
        return self._transcript.completion

    def close(self) -> None:
        self._closed = True
        self._engine.cancel(self._sequence)
        while self._on_close:
            transcript = self._transcript
            kept = transcript.completion or (transcript.tokens and not self._sequence.error)
            self._on_close.pop()(transcript.text if kept else None)

    __del__ = close

    def _catch_up(self) -> bool:
        """Take the tokens that are ready, and say whether more are to come."""
        while not self._closed and (self._sequence.output or self._sequence.done):
            self._take(unread=True)
        return not self._closed

    def _take(self, *, unread: bool = False) -> str:
        sequence = self._sequence
        try:
            self._engine.wait(sequence)
        except BaseException as error:
            if isinstance(error, FaultbookError):
                sequence.error = error
            self.close()
            raise
        if not sequence.output:
            self.close()
            if sequence.error:
                raise sequence.error
            return ""
        self._transcript.cached_tokens = sequence.reused
        piece = self._transcript.add(sequence.output.popleft(), unread=unread)
        if self._transcript.completion:
            self.close()
        return piece
