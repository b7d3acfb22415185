"""Decides who may use the server."""

import hmac
import ipaddress
import socket
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import Scope

from faultbook_errors import ForeignRequest, InvalidApiKey

from .settings import Settings

_SHOWN = 200


def key_of(headers: Headers, settings: Settings) -> str | None:
    """Which of the server's keys a request carries, if the server has any."""
    if not settings.api_keys:
        return None
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    bearer = credentials if scheme.lower() == "bearer" else ""
    for given in bearer, headers.get("x-api-key", ""):
        for key in settings.api_keys:
            if hmac.compare_digest(given.encode(), key.encode()):
                return key
    raise InvalidApiKey()


def check_source(scope: Scope, settings: Settings) -> None:
    """With no key, any page in the user's browser could otherwise reach the server.

    A page can send a request across origins, or have its own name resolve to this machine.
    """
    if settings.api_keys:
        return
    # `serve` refuses to listen there, but under Ray the address is not ours to choose.
    local = _address((scope.get("server") or [""])[0])
    if local and not (local.is_loopback or settings.no_api_key):
        raise ForeignRequest.Address(str(local))
    if "*" in settings.cors_origins:
        return
    headers = Headers(scope=scope)
    host, origin = headers.get("host", "localhost"), headers.get("origin")
    if not _is_ours(_name_in(f"//{host}"), settings):
        raise ForeignRequest.Host(host[:_SHOWN])
    if origin not in (None, f"http://{host}", f"https://{host}", *settings.cors_origins):
        raise ForeignRequest.Origin(str(origin)[:_SHOWN])


def _is_ours(name: str, settings: Settings) -> bool:
    named = {"localhost", socket.gethostname(), *settings.allowed_hosts}
    named = {each.lower() for each in named} | set(map(_name_in, settings.cors_origins))
    # No page can make an address, or a name under `localhost`, lead anywhere else.
    return bool(named & {name, "*"} or name.endswith(".localhost") or _address(name))


def _name_in(url: str) -> str:
    try:
        return (urlsplit(url).hostname or "").removesuffix(".")
    except ValueError:
        return url


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name.removeprefix("::ffff:"))
    except ValueError:
        return None
