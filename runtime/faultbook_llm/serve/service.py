"""What all requests share: the model, the limits, the threads and the metrics."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import cast

from starlette.responses import Response

from faultbook_errors import (
    FaultbookError,
    QueueFull,
    RequestTimeout,
    ServerBusy,
    ShuttingDown,
    http_status,
    is_retryable,
)

from ..api.model import Model, frontend_of
from ..worker.supervisor import Supervisor
from . import failures
from .metrics import Metrics
from .prepare import Preparer
from .quota import Quota
from .replies import Json
from .settings import Settings


def json_response(content: object, status: int = 200) -> Response:
    # In ASCII, as a client's text may hold surrogates that UTF-8 cannot.
    return Response(json.dumps(content), status, media_type="application/json")


class Service:
    def __init__(self, model: Model, settings: Settings) -> None:
        """The model must be supervised."""
        self.model = model
        self.settings = settings
        self.supervisor = cast(Supervisor, frontend_of(model).engine)
        self.preparer = Preparer(model, settings)
        # How to end each request that is under way.
        self.stoppers: set[Callable[[FaultbookError], None]] = set()

        uploads, buffer = settings.upload_limit, settings.max_buffer
        # A full queue is ordinary, and no reason to drop a reader that has only just paused.
        patience = settings.client_timeout / 10
        self.places = Quota(settings.max_queue, partial(QueueFull, settings.max_queue), patience)
        self.uploads = Quota(uploads, partial(ServerBusy, uploads, "--max-uploads"))
        self.buffer = Quota(buffer, partial(ServerBusy, buffer, "--max-buffer"))
        self.metrics = Metrics(self.supervisor, self.uploads, self.buffer)
        # Few, because each may hold a decoded picture.
        self.readers = ThreadPoolExecutor(2, "faultbook-reader")
        # One, because its work is all Python: more would only take the GIL from the event loop.
        self.writer = ThreadPoolExecutor(1, "faultbook-writer")

    def stop(self) -> None:
        for stop in self.stoppers:
            stop(ShuttingDown())

    def report(self, raised: Exception, status: int | None = None) -> Json:
        """Count a failure, and give the object that tells a client of it."""
        error = failures.as_catalog_error(raised)
        self.metrics.errors[type(error)] += 1
        return failures.describe(error, self.settings.name, status or http_status(error))

    def error_response(self, raised: Exception, status: int | None = None) -> Response:
        body = self.report(raised, status)
        response = json_response(body, body["error"]["status"])
        if is_retryable(raised):
            response.headers["retry-after"] = "1"
        elif response.status_code >= 500:
            # OpenAI's clients would otherwise send it again, to bring another worker down.
            response.headers["x-should-retry"] = "false"
        if response.status_code == 401:
            response.headers["www-authenticate"] = "Bearer"
        if isinstance(raised, RequestTimeout):
            response.headers["connection"] = "close"
        return response
