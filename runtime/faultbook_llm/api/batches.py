"""Generates the answers to many requests."""

from collections.abc import Iterable
from itertools import islice

from ..engine.scheduler import LOOK_AHEAD
from .stream import Stream
from .transcript import Completion

# The most streams that are open at once. The scheduler still has its full choice among them.
_WINDOW = 2 * LOOK_AHEAD


def completions(streams: Iterable[Stream]) -> list[Completion]:
    """The streams' results, in their order. A stream is asked for only when there is room for it.

    With all of them open at once, the garbage collector would walk their objects again and again.
    """
    unopened = enumerate(streams)
    results: dict[int, Completion] = {}
    window: dict[int, Stream] = {}
    try:
        window.update(islice(unopened, _WINDOW))
        while window:
            # Waiting for the oldest stream runs a step, which serves the others too.
            next(iter(window.values()))._take(lazily=True)
            # All are read now, as their new tokens may end in a stop string.
            ended = [index for index, stream in window.items() if not stream._catch_up()]
            for index in ended:
                results[index] = window.pop(index).result()
            window.update(islice(unopened, _WINDOW - len(window)))
    finally:
        for stream in window.values():
            stream.close()
    return [results[index] for index in range(len(results))]
