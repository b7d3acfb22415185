"""Turns tokens into the bytes of a response, a few at a time and off the event loop."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from ..api.stream import Stream
from .prepare import Prepared
from .replies import LOGPROB_BYTES, Choices, Json, Piece

# Requests take turns on one thread, with about this many tokens each.
_TURN = 256
_CHUNK = 1 << 16
# Roughly what Python keeps for a generated token.
_TOKEN_BYTES = 200


def event(data: Json | str) -> bytes:
    if isinstance(data, str):
        return f"data: {data}\n\n".encode()
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


class Answer:
    def __init__(self, request: Prepared, streams: list[Stream], wake: Callable[[], None]) -> None:
        """`wake` is called, on another thread, when there may be new tokens."""
        self._request = request
        self._streams = streams
        self._offsets = [0] * len(streams)
        # Of a whole answer: for each choice, the JSON of each list's items so far. As objects they
        # would take several times the memory, and one long call to serialize.
        self._logprobs: list[dict[str, bytearray]] = [defaultdict(bytearray) for _ in streams]
        self._logprob_bytes = 0
        self.tokens = 0
        # Set at the end.
        self.usage: Json | None = None
        for stream in streams:
            stream.notify(wake)

    @property
    def ready(self) -> bool:
        return any(stream.ready and not stream.closed for stream in self._streams)

    @property
    def held_bytes(self) -> int:
        unread = sum(stream.unread for stream in self._streams)
        logprobs = unread * (self._request.sampling.logprobs or 0)
        return (
            (self.tokens + unread) * _TOKEN_BYTES + logprobs * LOGPROB_BYTES + self._logprob_bytes
        )

    def opening(self) -> bytes:
        return b"".join(map(event, self._request.reply.opening(len(self._streams))))

    def advance(self) -> list[bytes]:
        """What can be sent now. A failure is raised after the tokens that preceded it."""
        unfinished = {i: stream for i, stream in enumerate(self._streams) if not stream.closed}
        for stream in unfinished.values():
            if stream.ready and not stream.unread:
                stream.result()
        share = max(_TURN // max(len(unfinished), 1), 1)
        steps = {i: taken for i in unfinished if (taken := self._take(i, share))}
        if all(stream.closed for stream in self._streams):
            completions = [stream.result() for stream in self._streams]
            self.usage = self._request.reply.usage(completions, self._request.n)
        if self._request.stream:
            return _chunks(map(event, self._events(steps.values())))
        if not isinstance(reply := self._request.reply, Choices):
            events = list(self._events(steps.values()))
            return [json.dumps(events[-1]["response"]).encode()] if self.usage else []
        if self._request.sampling.logprobs is not None:
            self._keep_logprobs(reply, steps)
        return _chunks(self._whole(reply, self.usage)) if self.usage else []

    def close(self) -> None:
        for stream in self._streams:
            stream.close()

    def _take(self, index: int, most: int) -> list[Piece]:
        stream, steps = self._streams[index], list[Piece]()
        while len(steps) < most and stream.unread and (taken := stream.take(keep_logprobs=False)):
            self.tokens += 1
            for delta in self._request.reply.deltas(index, taken):
                steps.append(Piece(index, delta, self._offsets[index]))
                self._offsets[index] += len(delta.text)
        return steps

    def _events(self, choices: Iterable[list[Piece]]) -> Iterator[Json]:
        reply = self._request.reply
        yield from (data for steps in choices for step in steps for data in reply.events(step))
        if self.usage:
            yield from reply.closing([stream.result() for stream in self._streams], self.usage)

    def _keep_logprobs(self, reply: Choices, choices: dict[int, list[Piece]]) -> None:
        for index, steps in choices.items():
            for key, values in reply.logprobs(steps).items():
                kept, items = self._logprobs[index][key], json.dumps(values)[1:-1].encode()
                kept += b", " + items if kept else items
                self._logprob_bytes += len(items)

    def _whole(self, reply: Choices, used: Json) -> Iterator[bytes]:
        yield _unclosed(reply.whole(used)) + b', "choices": ['
        for index, stream in enumerate(self._streams):
            yield b", " * bool(index) + _unclosed(reply.finished(index, stream.result()))
            lists, self._logprobs[index] = self._logprobs[index], {}
            yield b', "logprobs": {' if lists else b', "logprobs": null}'
            for number, (key, items) in enumerate(lists.items(), 1):
                yield f'"{key}": ['.encode()
                yield from (bytes(items[at : at + _CHUNK]) for at in range(0, len(items), _CHUNK))
                yield b"]}}" if number == len(lists) else b"], "
        yield b"]}"


def _unclosed(fields: Json) -> bytes:
    return json.dumps(fields)[:-1].encode()


def _chunks(pieces: Iterable[bytes]) -> list[bytes]:
    """No piece is cut, so a stream that is ended early ends between two events."""
    chunks, pending = [], bytearray()
    for piece in pieces:
        pending += piece
        if len(pending) >= _CHUNK:
            chunks.append(bytes(pending))
            pending.clear()
    return [*chunks, bytes(pending)] if pending else chunks
