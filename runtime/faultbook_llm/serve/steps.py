"""Follows a supervised model's streams from the event loop, without ever blocking it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from ..engine.stream import Stream
from .metrics import Metrics
from .replies import Step


async def follow(streams: list[Stream], metrics: Metrics) -> AsyncIterator[list[Step]]:
    """Tokens as they come. A failure is raised after the tokens that preceded it."""
    news, began = asyncio.Event(), time.monotonic()
    for stream in streams:
        stream._sequence.listener = _from_any_thread(news.set)
    offsets, first = [0] * len(streams), True
    while not all(stream._closed for stream in streams):
        news.clear()
        steps = []
        for index, stream in enumerate(streams):
            while stream._sequence.output and not stream._closed:
                token, text = stream._sequence.output[0], stream._take()
                whole = stream._transcript.completion
                reason = whole.finish_reason if whole else None
                steps.append(Step(index, token, text, offsets[index], reason))
                offsets[index] += len(text)
        if steps:
            if first:
                metrics.first_token.observe(time.monotonic() - began)
            first = False
            metrics.generated_tokens += len(steps)
            yield steps
            continue
        for sequence in (stream._sequence for stream in streams if not stream._closed):
            if sequence.error and not sequence.output:
                raise sequence.error
        await news.wait()


def _from_any_thread(function: Callable[[], object]) -> Callable[[], None]:
    loop = asyncio.get_running_loop()

    def call() -> None:
        with suppress(RuntimeError):  # The loop has closed, and its requests with it.
            loop.call_soon_threadsafe(function)

    return call
