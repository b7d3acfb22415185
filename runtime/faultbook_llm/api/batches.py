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

    Each is several objects, which the garbage collector would otherwise walk again and again.
    """
    later = enumerate(streams)
    results: dict[int, Completion] = {}
    window: dict[int, Stream] = {}
    try:
        window.update(islice(later, _WINDOW))
        while window:
            next(iter(window.values()))._take(unread=True)
            # The others are read too, as their new tokens may end in a stop string.
            for index in [index for index, stream in window.items() if not stream._catch_up()]:
                results[index] = window.pop(index).result()
            window.update(islice(later, _WINDOW - len(window)))
    finally:
        for stream in window.values():
            stream.close()
    return [results[index] for index in range(len(results))]
