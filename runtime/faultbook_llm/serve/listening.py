"""Binds the address, and runs Uvicorn on it."""

import asyncio
import gc
import ipaddress
import logging
import resource
import socket
import sys
from typing import Any, cast

import uvicorn

from faultbook_errors import CannotListen, CheckpointError

from .app import create_app
from .connections import Connections
from .service import Service

logger = logging.getLogger(__name__)

# The event loop accepts this many connections before it turns to anything else.
_ACCEPTS = 32
_SPARE_DESCRIPTORS = 8 * _ACCEPTS
# The system would otherwise take megabytes for a client that has stopped reading, and so hide it.
_SEND_BUFFER = 128 << 10
# Seconds that clients get to read their last error.
_LAST_READ = 1


def bind(host: str, port: int) -> socket.socket:
    """Bound but not listening, so that a taken port is found before a long load, not after."""
    listener = None
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
        # Of `localhost`'s addresses, clients most often mean the IPv4 one.
        family, kind, protocol, _, address = min(found, key=lambda f: f[0] != socket.AF_INET)
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SEND_BUFFER)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        if listener:
            listener.close()
        raise CannotListen(host, port, getattr(error, "strerror", None) or str(error)) from error
    return listener


def listen(listener: socket.socket) -> str:
    """Start to accept connections, and give the server's URL."""
    host, port = listener.getsockname()[:2]
    try:
        listener.listen(socket.SOMAXCONN)
    except OSError as error:
        raise CannotListen(host, port, error.strerror or str(error)) from error
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def is_local(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


class Server(uvicorn.Server):
    def __init__(self, service: Service) -> None:
        self.failure: CheckpointError | None = None
        self._service = service
        self._connections = Connections(service, _affordable(service.settings.connection_limit))
        config = uvicorn.Config(
            create_app(service),
            http=cast(Any, self._connections.accept),
            backlog=_ACCEPTS,
            log_level="warning",
            access_log=False,
            server_header=False,
            interface="asgi3",
            lifespan="off",
            ws="none",
        )
        super().__init__(config)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio has taken its number of accepts for the length of the system's queue too.
        for listener in sockets or []:
            listen(listener)

    async def on_tick(self, counter: int) -> bool:
        # Only a new server can load other files, so its service manager must get to start one.
        for supervisor in self._service.supervisors:
            failure = supervisor.lasting_failure
            if failure and isinstance(failure.__cause__, CheckpointError):
                self.failure = failure.__cause__
                return True
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        closed = asyncio.create_task(super().shutdown(sockets))
        # This also ends early at a second Ctrl-C.
        await asyncio.wait([closed], timeout=self._service.settings.shutdown_timeout)
        for end in self._service.stop, self._connections.abort_all:
            end()
            if tasks := set(self.server_state.tasks):
                await asyncio.wait(tasks, timeout=_LAST_READ)
        await closed


def _affordable(connections: int) -> int:
    """Raises the limit on open files, past which nobody could connect, as far as is allowed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = connections + _SPARE_DESCRIPTORS
    if soft == resource.RLIM_INFINITY or soft >= wanted:
        return connections
    if hard != resource.RLIM_INFINITY and hard < wanted:
        wanted, connections = hard, max(hard - _SPARE_DESCRIPTORS, hard // 4)
        logger.warning("the limit on open files allows only %d connections", connections)
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return connections


def run(service: Service, listener: socket.socket) -> None:
    server = Server(service)
    # The event loop waits for the GIL after each system call, and throughout a full collection.
    sys.setswitchinterval(0.001)
    gc.freeze()
    server.run([listener])
    if server.failure:
        raise server.failure
