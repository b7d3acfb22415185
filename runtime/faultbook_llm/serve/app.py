"""The routes."""

import time
from datetime import UTC, datetime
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
    ForeignRequest,
    UnknownModel,
    UnknownResponse,
    UnknownRoute,
    WorkerUnavailable,
)

from . import access, failures, openapi, protocols, reference
from .bodies import Body
from .exchange import Exchange
from .failures import KEY
from .log import logged
from .openapi import responses
from .protocols.responses import ResponsesRequest
from .served import Served
from .service import Service, json_response
from .tasks import Json

_CARD = {"id": str, "object": "model", "created": int, "owned_by": str, "max_model_len": int}


class Delegated(Response):
    """Leaves the whole exchange to an ASGI application."""

    def __init__(self, app: ASGIApp) -> None:
        super().__init__()
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)


def create_app(service: Service) -> ASGIApp:
    # FastAPI's own pages would load scripts from the internet.
    app = FastAPI(docs_url=None, redoc_url=None, redirect_slashes=False)
    app.title, app.version = "Faultbook", metadata.version("faultbook")
    if origins := list(service.settings.cors_origins):
        methods = ["GET", "POST", "DELETE"]
        app.add_middleware(
            CORSMiddleware, allow_origins=origins, allow_methods=methods, allow_headers=["*"]
        )
    bodies, schemas = openapi.requests(protocols.ROUTES)
    app.include_router(_guarded_routes(service, bodies))
    app.include_router(_open_routes(service))

    async def refuse(request: Request, error: Exception) -> Response:
        return service.refusal(error, request.scope)

    async def no_route(request: Request, error: Exception) -> Response:
        unknown = UnknownRoute(request.method, request.scope["path"])
        refusal = cast(HTTPException, error)
        response = service.refusal(unknown, request.scope, refusal.status_code)
        response.headers.update(refusal.headers or {})
        return response

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        answer: ASGIApp = app
        try:
            access.check_source(scope, service.settings)
        except ForeignRequest as error:
            answer = service.refusal(error, scope)
        await answer(scope, receive, send)

    app.add_exception_handler(HTTPException, no_route)
    app.add_exception_handler(FaultbookError, refuse)
    app.add_exception_handler(Exception, refuse)
    # It is kept, so the event loop never has to make it.
    document = app.openapi() | {"components": {"schemas": schemas, "securitySchemes": openapi.KEYS}}
    app.openapi = lambda: document  # type: ignore[method-assign]
    return logged(checked)


def _guarded_routes(service: Service, bodies: dict[type, Json]) -> APIRouter:
    async def key_of(request: Request) -> str | None:
        return access.key_of(request.headers, service.settings)

    routes, started = APIRouter(dependencies=[Depends(key_of)]), int(time.time())
    ways: list[Json] = [{name: []} for name in openapi.KEYS]
    keyed = {"security": ways} if service.settings.api_keys else {}

    def post(kind: type[Body]) -> None:
        async def exchange(request: Request) -> Response:
            return Delegated(Exchange(service, kind, await key_of(request)))

        routes.post(
            kind.path,
            name=kind.__name__.removesuffix("Request"),
            responses=responses(kind.answer, kind.errors, streams="stream" in kind.model_fields),
            openapi_extra={"requestBody": bodies[kind], **keyed},
        )(exchange)

    for kind in protocols.ROUTES:
        post(kind)

    def described(answer: Json | None, *errors: type[FaultbookError]) -> dict[str, Any]:
        return {"responses": responses(answer, (*KEY, *errors)), "openapi_extra": keyed}

    @routes.get("/v1/responses/{name}", **described(ResponsesRequest.answer, UnknownResponse))
    async def stored_response(request: Request, name: str) -> Response:
        if not (stored := service.stores[await key_of(request)].get(name)):
            raise UnknownResponse(name[:200])
        return Response(stored.response, media_type="application/json")

    gone = {"id": str, "object": "response", "deleted": True}

    @routes.delete("/v1/responses/{name}", **described(gone, UnknownResponse))
    async def delete_response(request: Request, name: str) -> Response:
        if not service.stores[await key_of(request)].remove(name):
            raise UnknownResponse(name[:200])
        return json_response(gone | {"id": name})

    @routes.get("/v1/models", **described({"object": "list", "data": [_CARD]}))
    async def models() -> Response:
        cards = [_card(served, started) for served in service.models.values()]
        return json_response({"object": "list", "data": cards, "has_more": False})

    @routes.get("/v1/models/{name:path}", **described(_CARD, UnknownModel))
    async def model(name: str) -> Response:
        return json_response(_card(service.named(name), started))

    @routes.get("/metrics", response_class=Response, **described(None))
    async def metrics() -> Response:
        return Response(service.metrics.render(), media_type=CONTENT_TYPE_LATEST)

    return routes


def _card(served: Served, started: int) -> Json:
    """OpenAI's and Anthropic's clients ask at the same path, so it has the members of both."""
    return {
        "id": served.name,
        "max_model_len": served.model.max_context,
        "object": "model",
        "created": started,
        "owned_by": "faultbook",
        "type": "model",
        "created_at": datetime.fromtimestamp(started, UTC).isoformat(),
        "display_name": served.name,
        "lifecycle": "active",
        "max_input_tokens": served.model.max_context,
    }


def _open_routes(service: Service) -> APIRouter:
    routes = APIRouter()

    @routes.get("/health", responses=responses({"status": "ok"}, (WorkerUnavailable,)))
    # The lower one is tried first, and so gives a 405 its `Allow` header.
    @routes.api_route("/health", methods=["GET", "HEAD"], include_in_schema=False)
    async def health() -> Response:
        for supervisor in service.supervisors:
            if fault := supervisor.failure:
                # This is not counted as an error, or the count would measure how often probes come.
                failure = failures.describe(WorkerUnavailable(type(fault).__name__), 503)
                body = protocols.error_body("/health", failure)
                return json_response({"status": "recovering", **body}, 503)
        return json_response({"status": "ok"})

    def shown(request: Request, entries: list[Json], data: object) -> Response:
        if "text/html" in request.headers.get("accept", ""):
            return HTMLResponse(reference.page(entries))
        return json_response(data)

    entry = {"name": str, "code": str, "doc": str, "http": int}

    @routes.get("/errors", responses=responses({"errors": [entry]}))
    @routes.get("/errors/", include_in_schema=False)
    async def errors(request: Request) -> Response:
        return shown(request, reference.entries(), {"errors": reference.entries()})

    @routes.get("/errors/{key}", responses=responses(entry, (UnknownRoute,)))
    async def error(request: Request, key: str) -> Response:
        if (found := reference.find(key)) is None:
            raise UnknownRoute(request.method, request.scope["path"])
        return shown(request, [found], found)

    return routes
