"""What a protocol hands to the core, and what the core does with it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

Json = dict[str, Any]
CHUNK = 1 << 16
# A prompt's ids are in a list here, and in another in the worker.
BYTES_PER_TOKEN = 16


@dataclass
class Usage:
    # A prompt counts once, however many choices it has.
    prompt: int = 0
    # How many of the prompt's tokens were found in the prefix cache.
    cached: int = 0
    generated: int = 0


class Events(NamedTuple):
    """The parts of a stream that are not results. They outlive the task, so must not keep it."""

    # Makes the last event, from what `failures.describe` gives.
    failure: Callable[[Json], bytes]
    keep_alive: bytes = b": waiting\n\n"
    end: bytes = b"data: [DONE]\n\n"


class Task(ABC):
    """Work for a model. `start` and `advance` run off the event loop, and must not wait."""

    usage: Usage
    # How many places it takes in the queue.
    places = 1
    # None if the answer is one JSON body, which `advance` then gives all at once.
    events: Events | None = None
    done = False

    @property
    @abstractmethod
    def held_bytes(self) -> int: ...

    @property
    @abstractmethod
    def ready(self) -> bool:
        """Whether `advance` has anything to do."""

    @abstractmethod
    def start(self, wake: Callable[[], None]) -> list[bytes]:
        """Gives what a stream opens with. `wake` is called, on any thread, when it may be ready."""

    @abstractmethod
    def advance(self) -> list[bytes]:
        """What can be sent now. A failure is raised after the results that preceded it."""

    @abstractmethod
    def close(self) -> None: ...


def encoded(data: object) -> bytes:
    # This is ASCII, as a client's text may hold surrogates that UTF-8 cannot.
    return json.dumps(data).encode()


def event(data: Json) -> bytes:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return b"%bdata: %b\n\n" % (name.encode(), encoded(data))


def unclosed(fields: Json) -> bytes:
    """An object to which more members can be appended."""
    return encoded(fields)[:-1]


def chunks(pieces: Iterable[bytes]) -> list[bytes]:
    """No piece is cut, so a stream that is ended early ends between two events."""
    joined, pending = [], bytearray()
    for piece in pieces:
        pending += piece
        if len(pending) >= CHUNK:
            joined.append(bytes(pending))
            pending.clear()
    return [*joined, bytes(pending)] if pending else joined
