"""The OpenAPI document, the `fastapi` helper, and attributes for OpenTelemetry."""

import importlib
import json
import math
from pathlib import Path

import jsonschema
import pytest
import yaml
from fastapi import FastAPI, WebSocket
from starlette.applications import Starlette
from starlette.routing import Route
from starlette.testclient import TestClient, WebSocketDenialResponse

from faultbook.diagnostics import CatalogFailure

CATALOG = """
output: {helpers: [fastapi]}
categories: {Refusal: {http: 403}}
errors:
  Locked: {category: Refusal, message: m, fields: {wait: {type: int, header: Retry-After}}}
  Banned: {category: Refusal, message: m}
  Broken: {transparent: true, source: OSError}
"""


def test_the_document_means_the_same_to_a_tool_that_reads_it_as_yaml(project):
    title = "😀 \\ud83d\\ude00 \x9f é"
    errors = {"Gone": {"message": "m", "title": title}}
    output = {"targets": {"openapi": "api"}}
    project.generate(json.dumps({"package": "demo", "output": output, "errors": errors}))
    text = project.files()["api/openapi.json"]
    assert yaml.safe_load(text) == json.loads(text)
    gone = json.loads(text)["components"]["schemas"]["Gone"]
    assert gone["properties"]["title"]["examples"] == [title]


def test_problem_details_fit_their_schema_and_no_other(shop_project, shop):
    schemas = json.loads((shop_project.out / "api/openapi.json").read_text())["components"][
        "schemas"
    ]

    class Own(shop.OutOfStock): ...

    errors = [
        Own(1, "tea", 2),
        shop.BadLogin("ann", "x"),
        shop.Everything(math.inf, Path("a"), (1,), 3, 1j, pair=("a", Path()), counts={1: {"a"}}),
        shop.Absent(FileNotFoundError()),
        shop.Noted("a", 1, size=2),
        shop.BadOrder.TooHeavy(1, 2.0, Path("a")),
    ]
    validators = {name: jsonschema.Draft202012Validator(each) for name, each in schemas.items()}
    for problem in map(shop.to_problem, errors):
        assert [name for name, each in validators.items() if each.is_valid(problem)] == [
            problem["error"]
        ]
    problem["fields"]["kilos"] = "heavy"
    assert not validators["BadOrder"].is_valid(problem)
    assert "shelf" not in json.dumps([schemas["Noted"], schemas["BadOrder"]])


def test_plain_starlette_answers_with_problems_and_logs_its_own_faults(project, caplog):
    demo = project.build(CATALOG)

    def fail(request):
        locked = request.path_params["what"] != "broken"
        raise demo.Locked(5) if locked else demo.Broken(OSError("/srv/private"))

    app = Starlette(routes=[Route("/{what}", fail)])
    importlib.import_module("demo.fastapi").install(app)
    locked, broken = map(TestClient(app).get, ["/a b?key=1", "/broken"])
    assert (locked.status_code, locked.json()["instance"]) == (403, "/a%20b")
    assert locked.headers["Content-Type"] == "application/problem+json"
    assert (locked.headers["Retry-After"], broken.status_code) == ("5", 500)
    assert "/srv/private" not in broken.text
    assert [str(each.exc_info[1]) for each in caplog.records if each.exc_info] == ["/srv/private"]


def test_a_route_declares_errors_or_their_category(project):
    demo = project.build(CATALOG)
    responses = importlib.import_module("demo.fastapi").responses
    declared = responses(demo.Broken, demo.Refusal, demo.Banned)
    schema = declared[403]["content"]["application/problem+json"]["schema"]
    assert (list(declared), list(declared[403]["headers"])) == ([403, 500], ["Retry-After"])
    assert [each["$ref"].rpartition(".")[2] for each in schema["oneOf"]] == ["Locked", "Banned"]
    with pytest.raises(TypeError, match="KeyError is not an error of demo"):
        responses(KeyError)


def test_attributes_for_opentelemetry(shop):
    assert shop.otel_attributes(shop.BadLogin("ann", "hunter2")) == {
        "error.type": "S003",
        "exception.type": "shop_errors.BadLogin",
        "exception.message": "ann cannot log in with           <redacted>",
        "faultbook.retryable": False,
        "faultbook.poisoned": False,
        "faultbook.fields.user": "ann",
        "faultbook.fields.password": "<redacted>",
    }
    heavy = shop.otel_attributes(shop.BadOrder.TooHeavy(1 << 70, 2.5, Path("a"), tags=["b"]))
    names = ("case", "fields.order", "fields.kilos", "fields.tags")
    assert [heavy[f"faultbook.{n}"] for n in names] == ["TooHeavy", str(1 << 70), 2.5, '["b"]']
    assert shop.otel_attributes(KeyError("k"))["error.type"] == "KeyError"


SERVICE = """
url: https://example.org/d
output: {helpers: [fastapi, lookup], targets: {openapi: api}}
errors:
  Denied: {code: W1, http: 403, message: "no {name}", fields: {name: str}}
  Child: {parents: Denied}
  Cached: {http: 304, message: m}
  Taken: {http: 409, message: taken, bases: fastapi.HTTPException}
  Busy:
    http: 429
    message: m
    cases: {Later: {message: later, fields: {wait: {type: int, header: Retry-After}}}}
  Slow: {http: 429, message: m, fields: {wait: {type: int, header: retry-after}}}
  Huge: {http: 400, message: "{id}", fields: {id: int}}
"""


@pytest.fixture
def service(project):
    """The errors, their `fastapi` module, an application, and its client."""
    demo, app = project.build(SERVICE), FastAPI()
    helper = importlib.import_module("demo.fastapi")
    helper.install(app)
    return demo, helper, app, TestClient(app, raise_server_exceptions=False)


def test_every_failure_is_answered_with_problem_details(service):
    demo, _, app, client = service
    denied = demo.Denied("n")
    failures = {
        "group": (ExceptionGroup("g", [ExceptionGroup("h", [denied])]), 403, demo.Denied),
        "mixed": (ExceptionGroup("g", [denied, KeyError("private")]), 500, demo.Error),
        "crash": (KeyError("private"), 500, demo.Error),
        "base": (demo.Taken(), 409, demo.Taken),
        "huge": (demo.Huge(10**5000), 400, demo.Huge),
    }
    mounted = FastAPI()
    app.mount("/mounted", mounted)

    @app.get("/fail/{name}")
    @mounted.get("/fail/{name}")
    def fail(name: str, count: int = 0):
        raise failures[name][0]

    @app.middleware("http")
    async def guard(request, call_next):
        if request.url.path == "/guarded":
            raise denied
        return await call_next(request)

    paths = {f"{at}/fail/{k}": v[1:] for k, v in failures.items() for at in ("", "/mounted")}
    paths |= {"/guarded": (403, demo.Denied), "/absent": (404, demo.Error)}
    paths |= {"/fail/group?count=private": (422, demo.Error)}
    for path, (status, cls) in paths.items():
        response = client.get(path)
        assert response.headers["Content-Type"] == "application/problem+json", path
        error = demo.from_problem(response.json())
        assert (response.status_code, demo.http_status(error), type(error)) == (status, status, cls)
        assert "private" not in response.text


def test_a_status_that_has_no_body_gets_none(service):
    demo, helper, app, client = service

    @app.get("/")
    def cached():
        raise demo.Cached

    assert (client.get("/").status_code, client.get("/").content) == (304, b"")
    assert "content" not in helper.responses(demo.Cached)[304]


def test_a_websocket_is_refused_or_closed(service):
    demo, _, app, client = service

    @app.websocket("/{when}")
    async def talk(socket: WebSocket, when: str):
        if when == "late":
            await socket.accept()
        raise demo.Denied("n")

    with pytest.raises(WebSocketDenialResponse) as refused, client.websocket_connect("/early"):
        pass
    assert (refused.value.status_code, refused.value.json()["error"]) == (403, "Denied")
    with client.websocket_connect("/late") as socket:
        assert socket.receive() == {"type": "websocket.close", "code": 1008, "reason": "Denied"}


def test_a_routes_document_refers_to_schemas_that_its_answers_fit(project, service):
    demo, helper, app, _ = service
    app.get("/", responses=helper.responses(demo.Denied, demo.Busy, demo.Slow))(lambda: None)
    document = app.openapi()
    declared = document["paths"]["/"]["get"]["responses"]
    schema = declared["403"]["content"]["application/problem+json"]["schema"]
    assert schema["oneOf"][1] == {"$ref": "#/components/schemas/Child"}
    jsonschema.validate(demo.to_problem(demo.Child("n")), schema | document)
    alone = json.loads(project.files()["api/openapi.json"])["components"]["responses"]["Busy"]
    assert list(declared["429"]["headers"]) == list(alone["headers"]) == ["Retry-After"]


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("http: 103", "must be from 200"),
        ("fields: {kind: {type: str, header: Content-Encoding}}", "cannot fill a header"),
    ],
)
def test_what_would_break_a_response_is_refused(project, keys, complaint):
    with pytest.raises(CatalogFailure, match=complaint):
        project.generate(f"errors: {{A: {{message: m, {keys}}}}}")
