"""What all requests share: the models, the limits, the threads and the metrics."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from starlette.responses import Response
from starlette.types import Scope

from faultbook_errors import (
    FaultbookError,
    QueueFull,
    RequestTimeout,
    ServerBusy,
    ShuttingDown,
    UnknownModel,
    http_status,
    is_retryable,
)

from ..api.model import Model
from . import failures, protocols
from .bodies import Body, parse, validated
from .log import Record, record_of
from .metrics import Metrics
from .quota import Quota
from .served import Context, Served
from .settings import Settings
from .store import Store
from .tasks import Json, Task, encoded


def json_response(content: object, status: int = 200) -> Response:
    return Response(encoded(content), status, media_type="application/json")


class Service:
    def __init__(self, models: Mapping[str, Model], settings: Settings) -> None:
        """The models are by their ids, and must be supervised."""
        self.settings = settings
        self.models = {name: Served(name, model, settings) for name, model in models.items()}
        self.supervisors = [served.supervisor for served in self.models.values()]
        self.stores = {key: Store(settings.max_store) for key in (None, *settings.api_keys)}
        # How to end each request that is under way.
        self.stoppers: set[Callable[[FaultbookError], None]] = set()

        uploads, buffer = settings.upload_limit, settings.max_buffer
        # A full queue is ordinary, and no reason to drop a reader that has only just paused.
        patience = settings.client_timeout / 10
        self.places = Quota(settings.max_queue, partial(QueueFull, settings.max_queue), patience)
        self.uploads = Quota(uploads, partial(ServerBusy, uploads, "--max-uploads"))
        self.buffer = Quota(buffer, partial(ServerBusy, buffer, "--max-buffer"))
        self.metrics = Metrics(self.supervisors, self.uploads, self.buffer, [*self.stores.values()])
        # Few, because each may hold a decoded picture.
        self.readers = ThreadPoolExecutor(2, "faultbook-reader")
        # One, because its work is all Python: more would only take the GIL from the event loop.
        self.writer = ThreadPoolExecutor(1, "faultbook-writer")

    def named(self, name: str) -> Served:
        if name not in self.models:
            raise UnknownModel(name[:200], ", ".join(self.models))
        return self.models[name]

    def read(self, kind: type[Body], key: str | None, data: bytearray, log: Record) -> Task | bytes:
        """The work that a body asks for, or else its whole answer."""
        models = self.models.values()
        given = parse(data, max(served.text_limit for served in models) // 4)
        if isinstance(name := given.get("model"), str):
            served = self.named(name)
        else:
            served = min(models, key=lambda served: served.purpose != kind.purpose)
        log.model = served.name
        result = validated(kind, given).read(Context(served, self.settings, key, self.stores[key]))
        return result if isinstance(result, Task) else encoded(result)

    def stop(self) -> None:
        for stop in self.stoppers:
            stop(ShuttingDown())

    def report(self, raised: Exception, scope: Scope, status: int | None = None) -> Json:
        """Count a failure, and give what a client is told of it."""
        error = failures.as_catalog_error(raised)
        self.metrics.errors[type(error)] += 1
        failure = failures.describe(error, status or http_status(error))
        record_of(scope).ending = failure["name"]
        return failure

    def refusal(self, raised: Exception, scope: Scope, status: int | None = None) -> Response:
        failure = self.report(raised, scope, status)
        body = protocols.error_body(scope.get("path", ""), failure)
        response = json_response(body, failure["status"])
        if is_retryable(raised):
            response.headers["retry-after"] = "1"
        elif response.status_code >= 500:
            # The official clients would otherwise send it again, to bring another worker down.
            response.headers["x-should-retry"] = "false"
        if response.status_code == 401:
            response.headers["www-authenticate"] = "Bearer"
        if isinstance(raised, RequestTimeout):
            response.headers["connection"] = "close"
        return response
