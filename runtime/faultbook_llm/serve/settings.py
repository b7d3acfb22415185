"""What whoever runs the server may choose."""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from faultbook_errors import InvalidSetting

_DAY = 86_400
_SIZES = "max_body", "max_queue", "max_uploads", "max_buffer", "max_store"


@dataclass(frozen=True, kw_only=True)
class Settings:
    api_keys: tuple[str, ...] = field(default=(), repr=False)
    # Whether to serve beyond loopback with no key.
    no_api_key: bool = False
    max_body: int = 16 << 20
    max_queue: int = 256
    # Bytes of bodies that are arriving or wait to be parsed.
    max_uploads: int = 128 << 20
    # Bytes of prompts, pictures and unsent answers.
    max_buffer: int = 512 << 20
    # Bytes of stored responses, for each key.
    max_store: int = 64 << 20
    max_connections: int | None = None
    client_timeout: float = 30
    shutdown_timeout: float = 5
    generation_config: str = "auto"
    # The web pages that may call the server from a browser.
    cors_origins: tuple[str, ...] = ()
    # More names by which clients may reach a server that has no key.
    allowed_hosts: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        counts = _SIZES if self.max_connections is None else (*_SIZES, "max_connections")
        for name in counts:
            if not (type(value := getattr(self, name)) is int and value > 0):
                raise InvalidSetting.Positive(name, repr(value))
        for name, least in ("client_timeout", 0.1), ("shutdown_timeout", 0):
            if type(value := getattr(self, name)) not in (int, float) or not least <= value <= _DAY:
                raise InvalidSetting.Seconds(name, repr(value), least, _DAY)
        if self.generation_config not in ("none", "auto"):
            raise InvalidSetting.Either(
                "generation_config", repr(self.generation_config), "none", "auto"
            )
        for origin in self.cors_origins:
            if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/\s*]+", origin):
                raise InvalidSetting.Origin(repr(origin))
        for key in self.api_keys:
            # An empty key is most likely an unset shell variable, and must not open the server.
            if not (key and all("!" <= letter <= "~" for letter in key)):
                raise InvalidSetting.UnsendableApiKey() if key else InvalidSetting.EmptyApiKey()

    @property
    def upload_limit(self) -> int:
        """At least one body, and at most one for each place in the queue."""
        return min(max(self.max_uploads, self.max_body), self.max_queue * self.max_body)

    @property
    def connection_limit(self) -> int:
        return self.max_connections or max(1024, 4 * self.max_queue)


def names_of(models: Sequence[str | os.PathLike[str]], given: Sequence[str]) -> list[str]:
    """Each model's id in the API. Those that are given go to the first models."""
    if len(given) > len(models):
        raise InvalidSetting.UnusedName(repr(given[len(models)]))
    names = [name or _public_name(m) for name, m in itertools.zip_longest(given, models)]
    for name in names:
        if names.count(name) > 1:
            raise InvalidSetting.SameId(repr(name))
    return names


def _public_name(model: str | os.PathLike[str]) -> str:
    """A hub name as it is, but only the last part of a path."""
    path = Path(os.path.expanduser(model))  # noqa: PTH111  (Path's raises for an unknown user)
    return Path(os.path.abspath(path)).name if path.exists() else os.fspath(model)  # noqa: PTH100
