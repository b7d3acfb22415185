"""Limits the number of connections, and how long each may keep the server waiting.

An application hears nothing of a connection before its headers are whole, and cannot close one,
so this extends Uvicorn's protocol.
"""

import asyncio
from http import HTTPStatus
from typing import Any, Literal

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from faultbook_errors import FaultbookError, InvalidRequest, RequestTimeout, ServerBusy

from .service import Service

_Awaited = Literal["headers", "body", "reading"] | None


class Connections:
    def __init__(self, service: Service, limit: int) -> None:
        self.service = service
        self.limit = limit
        self.open: set[Connection] = set()
        # These wait for their clients. The one that has waited longest is first.
        self.waiting: dict[Connection, None] = {}

    def accept(self, **options: Any) -> "Connection":
        return Connection(self, **options)

    def abort_all(self) -> None:
        for connection in list(self.open):
            connection.abort()


class Connection(H11Protocol):
    def __init__(self, group: Connections, **options: Any) -> None:
        super().__init__(**options)
        self._group = group
        self._awaited: _Awaited = None
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        group = self._group
        group.open.add(self)
        self._update()
        if len(group.open) > group.limit:
            next(iter(group.waiting)).abort(ServerBusy(group.limit, "--max-connections"))

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._forget()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._update()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._update()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._update()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._update()

    def send_400_response(self, msg: str) -> None:
        self.abort(InvalidRequest.NotHttp("HTTP"))

    def abort(self, error: FaultbookError | None = None) -> None:
        """Close without waiting for the client to read. The error is sent if it can be."""
        if error and self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            response = self._group.service.refusal(error, {})
            response.headers["connection"] = "close"
            status = HTTPStatus(response.status_code)
            lines = [f"HTTP/1.1 {status.value} {status.phrase}".encode()]
            lines += map(b": ".join, response.raw_headers)
            self.transport.write(b"\r\n".join([*lines, b"", bytes(response.body)]))
        self.transport.abort()
        self._forget()

    def _forget(self) -> None:
        self._group.open.discard(self)
        self._await(None)

    def _update(self) -> None:
        if self not in self._group.open:
            return
        if self.flow.write_paused:
            self._await("reading")
        elif self.cycle is None or self.cycle.response_complete:
            self._await("headers")
        else:
            self._await("body" if self.cycle.more_body else None)

    def _await(self, awaited: _Awaited) -> None:
        """The time runs from the start of a wait, so a trickle of bytes does not prolong it."""
        if awaited == self._awaited:
            return
        self._awaited = awaited
        self._group.waiting.pop(self, None)
        if self._timer:
            self._timer.cancel()
        if awaited:
            self._group.waiting[self] = None
        # Bodies are timed by whoever reads them, which works behind Ray's proxy too.
        if awaited in ("headers", "reading"):
            seconds = self._group.service.settings.client_timeout
            self._timer = self.loop.call_later(seconds, self._time_out, seconds)

    def _time_out(self, seconds: float) -> None:
        # A client that has sent nothing would take the error for the answer to its next request.
        self.abort(RequestTimeout(seconds) if self.conn.trailing_data[0] else None)
