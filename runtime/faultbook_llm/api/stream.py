"""An answer as it is being generated."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from faultbook_errors import FaultbookError, InvalidState

from ..engine.engine import Requests
from ..engine.sequence import Sequence, Token, TokenLogprobs
from ..text.processor import Processor
from .chat import Request
from .closing import Closing
from .transcript import Completion, Delta, Transcript

# It is slow to import, and any caller that needs it has imported it already.
if TYPE_CHECKING:
    import asyncio


class Stream(Closing):
    """Iterates over an answer's text in pieces, with `for` or with `async for`.

    Closing or dropping it cancels the request.
    """

    def __init__(
        self,
        engine: Requests,
        request: Request,
        sequence: Sequence,
        transcript: Transcript,
        processor: Processor,
    ) -> None:
        self._processor = processor
        self._engine = engine
        self._request = request
        self._sequence = sequence
        self._transcript = transcript
        # This becomes None once the reasoning has been closed for the model.
        self._reasoning_limit = request.reasoning_limit
        self.closed = False
        # Each is called once with the text so far, or None if there is no answer to keep.
        self._on_close: list[Callable[[str | None], None]] = []

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        # With no tokenizer there is no text, and the answer would seem to be empty.
        self._processor.required_tokenizer()
        while delta := self.take():
            if delta.text:
                return delta.text
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        self._processor.required_tokenizer()
        while True:
            await self.wait()
            if (delta := self.take()) is None:
                raise StopAsyncIteration
            if delta.text:
                return delta.text

    @property
    def unread(self) -> int:
        """The tokens that have been generated and not yet taken."""
        return len(self._sequence.output)

    @property
    def cached_tokens(self) -> int:
        """The prompt's tokens that the prefix cache spared, once a token has been taken."""
        return self._transcript.cached_tokens

    @property
    def ready(self) -> bool:
        """Whether `take` would return at once."""
        return bool(self.closed or self._sequence.output or self._sequence.done)

    def notify(self, listener: Callable[[], object]) -> None:
        """Have a supervised model call this, on its own thread, when the stream gets `ready`."""
        self._sequence.listener = listener

    async def wait(self) -> None:
        """Return once the stream is `ready`, without blocking the event loop."""
        import asyncio

        # An engine in this process steps only while someone waits, so a thread must do that.
        if not self._engine.runs_by_itself:
            if not self.ready:
                await asyncio.to_thread(self._wait)
            return
        news = asyncio.Event()
        self.notify(setter_for_threads(news))
        while not self.ready:
            await news.wait()
            news.clear()

    def take(self, *, keep_logprobs: bool = True) -> Delta | None:
        """What the next token adds, or None after the end. `result` repeats kept logprobs."""
        return self._take(keep_logprobs=keep_logprobs)

    def result(self) -> Completion:
        """Generate whatever is left, and give the whole answer."""
        while not self.closed:
            self._take(lazily=True)
        if self._transcript.completion is None:
            raise self._sequence.error or InvalidState.StreamClosed()
        return self._transcript.completion

    def close(self) -> None:
        """Cancel the request, if it has not ended."""
        self.closed = True
        self._engine.cancel(self._sequence)
        while self._on_close:
            transcript = self._transcript
            has_answer = transcript.completion or (transcript.tokens and not self._sequence.error)
            self._on_close.pop()(transcript.text if has_answer else None)

    __del__ = close

    def _catch_up(self) -> bool:
        """Take the tokens that are ready, and say whether more are to come."""
        while self.ready and not self.closed:
            self._take(lazily=True)
        return not self.closed

    def _wait(self) -> None:
        """Block until the stream is `ready`. A failure closes it, and `result` raises it again."""
        try:
            self._engine.wait(self._sequence)
        except BaseException as error:
            if isinstance(error, FaultbookError):
                self._sequence.error = error
            self.close()
            raise

    def _take(self, *, lazily: bool = False, keep_logprobs: bool = True) -> Delta | None:
        """Wait for the next token, and add it to the transcript, which explains `lazily`."""
        if self.closed:
            return None
        sequence, transcript = self._sequence, self._transcript
        self._wait()
        if not sequence.output:
            self.close()
            if sequence.error:
                raise sequence.error
            return None
        # What the engine found out about the prompt comes with the first token.
        if not transcript.tokens:
            transcript.cached_tokens = sequence.reused
            transcript.prompt_logprobs = sequence.prompt_logprobs
        limit = self._reasoning_limit
        delta = transcript.add(sequence.output.popleft(), lazily and not limit, keep_logprobs)
        if transcript.completion:
            self.close()
        # A token that adds text to the reasoning ends no character halfway.
        elif limit and delta and delta.reasoning and len(transcript.tokens) >= limit.tokens:
            self._close_reasoning(limit.closing)
        return delta

    def _close_reasoning(self, closing: list[int]) -> None:
        """Go on as if the model had written these tokens next. The prefix cache has the others."""
        self._reasoning_limit, old = None, self._sequence
        generated = [token.id for token in self._transcript.tokens] + closing
        if not self._transcript.is_reasoning or old.prompt_length + len(generated) >= old.limit:
            return
        self._engine.cancel(old)
        new = self._engine.submit(self._request.prompt, self._request.sampling, generated)
        new.listener = old.listener
        # The model did not choose these tokens, so their log-probabilities are not known.
        logprobs = None if new.sampling.logprobs is None else TokenLogprobs(math.nan, {})
        new.output.extendleft(Token(token, logprobs) for token in reversed(closing))
        self._sequence = new
        # Another thread may have closed the stream meanwhile.
        if self.closed:
            self._engine.cancel(new)


def setter_for_threads(news: "asyncio.Event") -> Callable[[], None]:
    """A function with which any thread can set an event of the running loop."""
    import asyncio

    loop = asyncio.get_running_loop()

    def wake() -> None:
        if not news.is_set():
            with suppress(RuntimeError):  # The loop has closed, and its requests with it.
                loop.call_soon_threadsafe(news.set)

    return wake
