"""The OpenAPI document, the `fastapi` helper, and attributes for OpenTelemetry."""

import importlib
import json
import math
from pathlib import Path

import jsonschema
import pytest
import yaml
from starlette.applications import Starlette
from starlette.routing import Route
from starlette.testclient import TestClient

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
