"""Carries one request from the first byte of its body to the last of its response."""

import asyncio
import time
from collections import deque
from contextlib import closing

from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive, Scope, Send

from faultbook_errors import RequestTimeout, RequestTooCostly, RequestTooLarge

from ..api.stream import setter_for_threads
from .bodies import Body
from .log import Record, record_of
from .service import Service
from .tasks import Events, Task

# A body may pause for the client timeout, but must average this many bytes a second.
MIN_UPLOAD_RATE = 4096
# The most seconds for which a stream is silent. Proxies close a connection that seems dead.
KEEP_ALIVE = 5.0
_EVENT_HEADERS = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-cache")]


class Exchange:
    """One task generates into an outbox, and the caller's sends from it.

    So generating never waits for a client: a slow reader holds bytes, which are counted, and
    gives up its places in the queue as early as a quick one.
    """

    def __init__(self, service: Service, kind: type[Body], key: str | None) -> None:
        self._service, self._kind, self._key = service, kind, key
        self.waiting_since: float | None = None
        self._body = bytearray()
        self._outbox: deque[bytes] = deque()
        self._outbox_bytes = self._working_bytes = 0
        self._changed = asyncio.Event()
        self._events: Events | None = None
        self._started = False
        self._last_sent = 0.0
        self._error: Exception | None = None
        self._tasks: list[asyncio.Task[None]] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service = self._service
        service.metrics.requests += 1
        work = asyncio.create_task(self._work(Request(scope, receive), record_of(scope)))
        work.add_done_callback(lambda _: self._changed.set())
        self._tasks.append(work)
        service.stoppers.add(self.stop)
        try:
            while self._outbox or not work.done():
                if self._outbox:
                    await self._send_chunk(send)
                else:
                    await self._wait(send)
        finally:
            service.stoppers.discard(self.stop)
            self._release()
            for task in self._tasks:
                task.cancel()
            self._tasks.clear()
        await self._finish(scope, receive, send)

    def stop(self, error: Exception) -> None:
        """End with this error, after sending what has been generated."""
        if self._tasks[0].cancel():
            self._error = self._error or error

    def drop(self, error: Exception) -> None:
        """End with this error, and give up what has not been sent."""
        self._error = self._error or error
        self._tasks[0].cancel()
        self._release()

    def _release(self) -> None:
        self._body.clear()
        self._outbox.clear()
        self._outbox_bytes = 0
        for quota in self._service.uploads, self._service.places, self._service.buffer:
            quota.release(self)

    async def _work(self, request: Request, log: Record) -> None:
        service, loop = self._service, asyncio.get_running_loop()
        try:
            service.places.make_room(self, 1)
            await self._receive_body(request)
            self._tasks.append(asyncio.create_task(self._notice_disconnect(request.receive)))
            service.places.hold(self, 1)
            task = await loop.run_in_executor(
                service.readers, service.read, self._kind, self._key, self._body, log
            )
            self._body.clear()
            service.uploads.release(self)
            if isinstance(task, bytes):
                self._queue([task], 0)
            else:
                service.places.hold(self, task.places)
                with closing(task):
                    await self._run(task, log)
        except asyncio.CancelledError:
            # A cancelled task would keep its frames, and so the answer, while the client stalls.
            return
        except Exception as error:
            self._error = self._error or error
        finally:
            self._body.clear()
            service.uploads.release(self)
            service.places.release(self)

    async def _receive_body(self, request: Request) -> None:
        settings, loop = self._service.settings, asyncio.get_running_loop()
        if int(request.headers.get("content-length", 0)) > settings.max_body:
            raise RequestTooLarge(settings.max_body)
        self.waiting_since = time.monotonic()
        deadline = loop.time() + settings.client_timeout
        try:
            async with asyncio.timeout_at(deadline) as timeout:
                async for piece in request.stream():
                    if len(self._body) + len(piece) > settings.max_body:
                        raise RequestTooLarge(settings.max_body)
                    self._service.uploads.hold(self, len(self._body) + len(piece))
                    self._body += piece
                    earned = deadline + len(piece) / MIN_UPLOAD_RATE
                    deadline = min(earned, loop.time() + settings.client_timeout)
                    timeout.reschedule(deadline)
        except TimeoutError as error:
            raise RequestTimeout(settings.client_timeout) from error
        finally:
            self.waiting_since = None

    async def _notice_disconnect(self, receive: Receive) -> None:
        # With the body read, nothing else can arrive.
        await receive()
        self.drop(ClientDisconnect())

    async def _run(self, task: Task, log: Record) -> None:
        service, loop = self._service, asyncio.get_running_loop()
        metrics, began, news = service.metrics, time.monotonic(), asyncio.Event()
        self._count(task.held_bytes)
        opening = await loop.run_in_executor(service.readers, task.start, setter_for_threads(news))
        log.usage = usage = task.usage
        metrics.prompt_tokens += usage.prompt
        if task.events:
            self._events = task.events
            self._queue(opening or [b""], task.held_bytes)
        cached = generated = 0
        while not task.done:
            news.clear()
            if not task.ready:
                await news.wait()
                continue
            chunks = await loop.run_in_executor(service.writer, task.advance)
            if usage.generated and not generated:
                log.first_token = time.monotonic()
                metrics.first_token.observe(log.first_token - began)
            metrics.cached_tokens += usage.cached - cached
            metrics.generated_tokens += usage.generated - generated
            cached, generated = usage.cached, usage.generated
            self._queue(chunks, 0 if task.done else task.held_bytes)

    def _count(self, working_bytes: int, new_bytes: int = 0) -> None:
        buffer, total = self._service.buffer, working_bytes + self._outbox_bytes + new_bytes
        if total > buffer.limit:
            raise RequestTooCostly(buffer.limit)
        buffer.hold(self, total)
        self._working_bytes = working_bytes
        self._outbox_bytes += new_bytes

    def _queue(self, chunks: list[bytes], working_bytes: int) -> None:
        self._count(working_bytes, sum(map(len, chunks)))
        self._outbox += chunks
        self._changed.set()

    async def _wait(self, send: Send) -> None:
        deadline = self._last_sent + KEEP_ALIVE if self._started and self._events else None
        try:
            async with asyncio.timeout_at(deadline):
                await self._changed.wait()
        except TimeoutError:
            await self._send(send, self._events.keep_alive if self._events else b"")
        self._changed.clear()

    async def _send_chunk(self, send: Send) -> None:
        length, chunk = self._outbox_bytes, self._outbox.popleft()
        self._count(self._working_bytes, -len(chunk))
        if not self._started:
            self._started = True
            whole = [(b"content-type", b"application/json"), (b"content-length", b"%d" % length)]
            headers = _EVENT_HEADERS if self._events else whole
            await send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send(send, chunk)

    async def _send(self, send: Send, chunk: bytes) -> None:
        self.waiting_since = time.monotonic()
        await send(_body(chunk, more=True))
        self.waiting_since = None
        self._last_sent = asyncio.get_running_loop().time()
        # `send` yields only once the socket is full.
        await asyncio.sleep(0)

    async def _finish(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Its traceback leads back here, and such a cycle would keep the prompts until a collection.
        error, self._error = self._error, None
        service, events = self._service, self._events
        if isinstance(error, ClientDisconnect):
            service.metrics.disconnects += 1
            record_of(scope).ending = "disconnected"
        elif error is None:
            await send(_body(events.end if events else b"", more=False))
        elif not self._started:
            await service.refusal(error, scope)(scope, receive, send)
        elif events:
            await send(_body(events.failure(service.report(error, scope)) + events.end, more=False))
        else:
            # Half of a JSON body has no place for an error. The client sees that it is short.
            service.report(error, scope)


def _body(data: bytes, *, more: bool) -> Message:
    return {"type": "http.response.body", "body": data, "more_body": more}
