"""Binds the address, and runs Uvicorn on it."""

import ipaddress
import socket

import uvicorn

from faultbook_errors import CannotListen

from .app import create_app
from .service import Service

# Seconds that answers under way are given when the server is told to stop.
_GRACE = 5


def bind(host: str, port: int) -> socket.socket:
    """Bound but not listening, so that a taken port is found before a long load, not after."""
    listener = None
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
        # Of `localhost`'s addresses, clients most often mean the IPv4 one.
        family, kind, protocol, _, address = min(found, key=lambda f: f[0] != socket.AF_INET)
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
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


def run(service: Service, listener: socket.socket) -> None:
    config = uvicorn.Config(
        create_app(service),
        log_level="warning",
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=_GRACE,
    )
    uvicorn.Server(config).run([listener])
