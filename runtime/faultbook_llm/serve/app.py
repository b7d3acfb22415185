"""The routes."""

import hmac
import time
from collections.abc import Callable
from importlib import metadata
from typing import Any, cast

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from faultbook_errors import (
    FaultbookError,
    InvalidApiKey,
    UnknownModel,
    UnknownRoute,
    WorkerUnavailable,
)

from . import failures, reference
from .exchange import Exchange
from .openapi import BODY, CHAT, GENERATION, KEY, PROMPT, Errors, responses
from .prepare import Prepared
from .replies import Json
from .service import Service, json_response


class Delegated(Response):
    """Leaves the whole exchange to an ASGI application."""

    def __init__(self, app: ASGIApp) -> None:
        super().__init__()
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)


def create_app(service: Service) -> FastAPI:
    # FastAPI's own pages would load scripts from the internet.
    app = FastAPI(docs_url=None, redoc_url=None, redirect_slashes=False)
    app.title, app.version = "Faultbook", metadata.version("faultbook")
    if origins := list(service.settings.cors_origins):
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
        )
    app.include_router(_guarded_routes(service))
    app.include_router(_open_routes(service))

    async def refuse(request: Request, error: Exception) -> Response:
        return service.error_response(error)

    async def no_route(request: Request, error: Exception) -> Response:
        unknown = UnknownRoute(request.method, request.scope["path"])
        refusal = cast(HTTPException, error)
        response = service.error_response(unknown, refusal.status_code)
        response.headers.update(refusal.headers or {})
        return response

    app.add_exception_handler(HTTPException, no_route)
    app.add_exception_handler(FaultbookError, refuse)
    app.add_exception_handler(Exception, refuse)
    # It is kept, so the event loop never has to make it.
    app.openapi()
    return app


def _check_key(request: Request, key: str | None) -> None:
    if key is not None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), key.encode()):
            raise InvalidApiKey()


def _guarded_routes(service: Service) -> APIRouter:
    async def guard(request: Request) -> None:
        _check_key(request, service.settings.api_key)

    routes = APIRouter(dependencies=[Depends(guard)])
    card = {
        "id": service.settings.name,
        "object": "model",
        "created": int(time.time()),
        "owned_by": "faultbook",
        "max_model_len": service.model.max_context,
    }

    def post(path: str, prepare: Callable[[bytearray], Prepared | Json], errors: Errors) -> None:
        async def exchange() -> Response:
            return Delegated(Exchange(service, prepare))

        routes.post(path, name=prepare.__name__, responses=responses(*errors))(exchange)

    post("/v1/chat/completions", service.preparer.chat, CHAT + GENERATION)
    post("/v1/completions", service.preparer.complete, PROMPT + GENERATION)
    post("/v1/responses", service.preparer.respond, CHAT + GENERATION)
    post("/tokenize", service.preparer.tokenize, CHAT)
    post("/detokenize", service.preparer.detokenize, BODY)

    @routes.get("/v1/models", responses=responses(*KEY))
    async def models() -> Response:
        return json_response({"object": "list", "data": [card]})

    @routes.get("/v1/models/{name:path}", responses=responses(*KEY, UnknownModel))
    async def model(name: str) -> Response:
        service.settings.check_name(name)
        return json_response(card)

    @routes.get("/metrics", response_class=Response, responses=responses(*KEY))
    async def metrics() -> Response:
        return Response(service.metrics.render(), media_type=CONTENT_TYPE_LATEST)

    return routes


def _open_routes(service: Service) -> APIRouter:
    routes = APIRouter()

    @routes.get("/health", responses=responses(WorkerUnavailable))
    # The lower one is tried first, and so gives a 405 its `Allow` header.
    @routes.api_route("/health", methods=["GET", "HEAD"], include_in_schema=False)
    async def health() -> Response:
        if failure := service.supervisor.failure:
            # Not counted as an error, since that would measure how often a prober calls.
            error = WorkerUnavailable(type(failure).__name__)
            body = failures.describe(error, service.settings.name, 503)
            return json_response({"status": "recovering", **body}, 503)
        return json_response({"status": "ok"})

    def shown(request: Request, entries: list[dict[str, Any]], data: object) -> Response:
        if "text/html" in request.headers.get("accept", ""):
            return HTMLResponse(reference.page(entries))
        return json_response(data)

    @routes.get("/errors", responses=responses())
    @routes.get("/errors/", include_in_schema=False)
    async def errors(request: Request) -> Response:
        return shown(request, reference.entries(), {"errors": reference.entries()})

    @routes.get("/errors/{key}", responses=responses(UnknownRoute))
    async def error(request: Request, key: str) -> Response:
        if (entry := reference.find(key)) is None:
            raise UnknownRoute(request.method, request.scope["path"])
        return shown(request, [entry], entry)

    return routes
