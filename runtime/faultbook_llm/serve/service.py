"""Carries one request to generate from its body to its last token."""

import asyncio
import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import cast

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from faultbook_errors import (
    QueueFull,
    RequestTooLarge,
    http_status,
    is_retryable,
)

from ..engine.model import Model
from ..engine.stream import Stream
from ..engine.supervision.supervisor import Supervisor
from . import failures
from .metrics import Metrics
from .orders import Kind, Order, read_order
from .replies import Json, Step, usage
from .settings import Settings
from .steps import follow

_EVENT_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]


def json_response(content: object, status: int = 200) -> Response:
    # In ASCII, as a client's text may hold surrogates that UTF-8 cannot.
    return Response(json.dumps(content), status, media_type="application/json")


class Service:
    def __init__(self, model: Model, settings: Settings) -> None:
        """The model must be supervised."""
        self.model = model
        self.settings = settings
        self.supervisor = cast(Supervisor, model._engine)
        self.metrics = Metrics(self.supervisor)
        self._places_taken = 0
        # Few, because each may hold a decoded picture.
        self._readers = ThreadPoolExecutor(2, "faultbook-reader")

    def error_response(self, raised: Exception, status: int | None = None) -> Response:
        body = self._failure(raised, status)
        response = json_response(body, body["error"]["status"])
        if is_retryable(raised):
            response.headers["retry-after"] = "1"
        elif response.status_code >= 500:
            # OpenAI's clients would otherwise send it again, to bring another worker down.
            response.headers["x-should-retry"] = "false"
        if response.status_code == 401:
            response.headers["www-authenticate"] = "Bearer"
        return response

    async def generate(self, kind: Kind, scope: Scope, receive: Receive, send: Send) -> None:
        self.metrics.requests += 1
        try:
            self._check_room(1)
            body = await self._body(Request(scope, receive))
            with self._places(1):
                answer = asyncio.ensure_future(self._answer(kind, body, send))
                # With the body read, the next thing to arrive is the client's departure.
                departure = asyncio.ensure_future(receive())
                try:
                    await asyncio.wait([answer, departure], return_when=asyncio.FIRST_COMPLETED)
                finally:
                    departure.cancel()
                    answer.cancel()
                    await asyncio.wait([answer])
                if answer.cancelled():
                    raise ClientDisconnect
                response = answer.result()
        except ClientDisconnect:
            self.metrics.disconnects += 1
            return
        except Exception as error:
            response = self.error_response(error)
        if response:
            await response(scope, receive, send)
        else:
            await send({"type": "http.response.body"})

    def _failure(self, raised: Exception, status: int | None = None) -> Json:
        error = failures.as_catalog_error(raised)
        self.metrics.errors[type(error)] += 1
        return failures.describe(error, self.settings.name, status or http_status(error))

    def _check_room(self, count: int) -> None:
        if self._places_taken + count > self.settings.max_queue:
            raise QueueFull(self.settings.max_queue)

    @contextmanager
    def _places(self, count: int) -> Iterator[None]:
        self._check_room(count)
        self._places_taken += count
        try:
            yield
        finally:
            self._places_taken -= count

    async def _body(self, request: Request) -> bytes:
        limit, body = self.settings.max_body, bytearray()
        if int(request.headers.get("content-length", 0)) > limit:
            raise RequestTooLarge(limit)
        async for piece in request.stream():
            body += piece
            if len(body) > limit:
                raise RequestTooLarge(limit)
        return bytes(body)

    async def _answer(self, kind: Kind, body: bytes, send: Send) -> Response | None:
        """The whole answer, or None if it has been streamed."""
        loop = asyncio.get_running_loop()
        order = await loop.run_in_executor(
            self._readers, read_order, kind, body, self.model, self.settings
        )
        n = order.request.n
        with self._places(len(order.prompts) * n - 1), ExitStack() as stack:
            streams = [
                stack.enter_context(self.model._start(prompt, order.sampling_for(i)))
                for prompt in order.prompts
                for i in range(n)
            ]
            if order.request.stream:
                await self._stream(order, streams, send)
                return None
            choices: list[list[Step]] = [[] for _ in streams]
            async for steps in follow(streams, self.metrics):
                for step in steps:
                    choices[step.choice].append(step)
            return json_response(order.reply.whole(choices, self._usage(streams, n)))

    async def _stream(self, order: Order, streams: list[Stream], send: Send) -> None:
        async def emit(*events: Json | str) -> None:
            lines = (f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in events)
            body = "".join(lines).encode()
            await send({"type": "http.response.body", "body": body, "more_body": True})

        reply = order.reply
        await send({"type": "http.response.start", "status": 200, "headers": _EVENT_HEADERS})
        try:
            await emit(*(reply.chunk([choice]) for choice in reply.opening(len(streams))))
            async for steps in follow(streams, self.metrics):
                await emit(*(reply.chunk([reply.streamed(step)]) for step in steps))
            used = self._usage(streams, order.request.n)
            if order.request.stream_options.include_usage:
                await emit(reply.chunk([], usage=used))
        except Exception as error:
            await emit(self._failure(error))
        await emit("[DONE]")

    def _usage(self, streams: list[Stream], n: int) -> Json:
        used = usage([stream.result() for stream in streams], n)
        self.metrics.prompt_tokens += used["prompt_tokens"]
        self.metrics.cached_tokens += used["prompt_tokens_details"]["cached_tokens"]
        return used
