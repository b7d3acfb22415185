"""Writes one line for each request, which never holds its text."""

import logging
import time
from dataclasses import dataclass, field
from urllib.parse import quote

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .tasks import Usage

logger = logging.getLogger("faultbook_llm.serve.requests")
logger.setLevel(logging.INFO)

# nginx's status for a client that left before any answer.
_LEFT = 499


@dataclass
class Record:
    began: float = field(default_factory=time.monotonic)
    status: int = _LEFT
    model: str | None = None
    usage: Usage | None = None
    first_token: float | None = None
    # An error's name, or `disconnected`. A stream has said 200 before either can be known.
    ending: str | None = None

    def __str__(self) -> str:
        usage, first = self.usage, self.first_token
        figures = {
            "status": self.status,
            "model": self.model,
            "prompt_tokens": usage and usage.prompt,
            "cached_tokens": usage and usage.cached,
            "generated_tokens": usage and usage.generated,
            "first_token": first and f"{first - self.began:.3f}s",
            "total": f"{time.monotonic() - self.began:.3f}s",
            "ended": self.ending,
        }
        return " ".join(f"{name}={value}" for name, value in figures.items() if value is not None)


def record_of(scope: Scope) -> Record:
    record: Record = scope.setdefault(__name__, Record())
    return record


def logged(app: ASGIApp) -> ASGIApp:
    async def run(scope: Scope, receive: Receive, send: Send) -> None:
        record = record_of(scope)

        async def noting(message: Message) -> None:
            record.status = message.get("status", record.status)
            await send(message)

        try:
            await app(scope, receive, noting)
        finally:
            path = quote(scope["path"][:100], errors="replace")
            logger.info("%s %s %s", scope["method"][:20], path, record)

    return run
