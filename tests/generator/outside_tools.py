"""Generated files, before tools that `make test-example` installs and `make test` does not."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path

import openapi_spec_validator
import pytest

ROOT = Path(__file__).parents[2]
TSC = ROOT / "examples/service/node_modules/.bin/tsc"
# Sentry and OpenTelemetry both deliver into lists here.
OBSERVED = """
import json, logging, sys, sentry_sdk
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
import auth_errors, observe

events, records = [], []

class Kept(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        events.append(envelope.get_event())

sentry_sdk.init(transport=Kept(), **observe.SENTRY_OPTIONS)
trace.set_tracer_provider(TracerProvider())
observe.log.addFilter(lambda record: records.append(record) or True)
with trace.get_tracer("test").start_as_current_span("login") as span:
    password = "hunter" + str(2)
    try:
        failure = auth_errors.BadLogin("ann", password)
        failure.detail = password if sys.argv[1:] else str(failure)
        raise failure
    except auth_errors.Error as error:
        observe.report(error)
print(events, span.to_json())
logged = vars(records[0])["faultbook.fields.password"]
print(json.dumps([events[0]["fingerprint"], dict(span.attributes), logged]))
"""


def test_pyright_in_strict_mode_finds_nothing(shop_project):
    lean = "package: lean\noutput: {helpers: [], dir: more}\nerrors: {A: {code: A1, message: m}}"
    shop_project.run("faultbook", "generate", shop_project.write("lean.yaml", lean))
    shop_project.write("usage.py", "import lean\n\ncode: str = lean.A().code\n")
    code = next(shop_project.out.glob("shop_errors*"))
    settings = {
        "typeCheckingMode": "strict",
        "pythonVersion": "3.10",
        "extraPaths": ["generated", "more"],
        "include": [f"generated/{code.name}", "more/lean", "usage.py"],
    }
    shop_project.write("pyrightconfig.json", json.dumps(settings))
    result = shop_project.run(
        "pyright", "--warnings", "--pythonpath", sys.executable, PYRIGHT_PYTHON_IGNORE_WARNINGS="1"
    )
    assert result.returncode == 0, result.stdout


def test_pyright_and_sphinx_take_types_and_guides(wire_project):
    settings = {"typeCheckingMode": "strict", "include": ["generated/wire_errors"]}
    wire_project.write("pyrightconfig.json", json.dumps(settings | {"pythonVersion": "3.10"}))
    for command in (
        ["pyright", "--warnings", "--pythonpath", sys.executable],
        ["sphinx", "-W", "-q", "-C", "-D", "extensions=myst_parser", "generated/docs", "sphinx"],
    ):
        result = wire_project.run(*command, PYRIGHT_PYTHON_IGNORE_WARNINGS="1")
        assert result.returncode == 0, result.stdout + result.stderr


def test_sphinx_builds_the_reference_without_a_warning(shop_project):
    options = ["-W", "-q", "-C", "-D", "extensions=myst_parser"]
    # The layout makes no difference to pages, so one of the two runs takes this project's own.
    is_package = (shop_project.out / "shop_errors").is_dir()
    pages = shop_project.out / "docs" if is_package else ROOT / "generated/docs"
    result = shop_project.run("sphinx", *options, pages, "sphinx")
    assert (result.returncode, result.stderr) == (0, "")


def test_the_openapi_document_is_valid(shop_project):
    openapi_spec_validator.validate(json.loads((shop_project.out / "api/openapi.json").read_text()))


def typescript(project, source):
    """Compile `source` beside errors.ts. Returns the complaints, or what it prints."""
    path = project.write("generated/web/main.ts", source)
    options = ["--strict", "--noUncheckedIndexedAccess", "--exactOptionalPropertyTypes"]
    options += ["--noUnusedLocals", "--target", "es2020", "--module", "nodenext"]
    result = subprocess.run(
        [TSC, *options, path], cwd=project.folder, capture_output=True, text=True
    )
    return result.stdout or subprocess.check_output(["node", path.with_suffix(".js")], text=True)


def test_typescript_reads_both_forms_and_keeps_what_it_does_not_know(shop_project, shop):
    short, heavy = shop.OutOfStock(1, "tea", 2), shop.BadOrder.TooHeavy(1, math.inf, Path("B7"))
    older = {"error": "SoldOut", "message": "m", "fields": {"order": 1, "item": "tea", "count": 2}}
    bodies = [short.to_dict(), json.dumps(shop.to_problem(short)), older, shop.to_problem(heavy)]
    bodies += [heavy.to_dict() | {"case": "Newer"}, short.to_dict() | {"code": "S999"}]
    bodies += [older | {"fields": {"order": "one"}}, {"status": 502}]
    bodies += [json.dumps(shop.to_problem(shop.OutOfStock(2**53 + 1, "tea", 2)))]
    shown = typescript(
        shop_project,
        f"""
        import {{ parseError }} from "./errors.js";
        for (const body of {json.dumps(bodies)}) {{
          const e = parseError(body);
          if (e.error === "OutOfStock")
            console.log(e.code, e.fields.count + 1, e.fields.note, e.status);
          else if (e.error === "BadOrder")
            console.log(e.case === "TooHeavy" ? e.fields.kilos * 2 : e.fields.order);
          else if (e.error === "(unknown)")
            console.log(e.name, e.code, Object.keys(e.fields).length);
        }}
        """,
    )
    assert shown.splitlines() == [
        *("S001 3 null undefined", "S001 3 null 422", "S001 3 null undefined", "Infinity", "1"),
        *("OutOfStock S999 4", "SoldOut null 1", "null null 0", "OutOfStock S001 4"),
    ]


def test_a_switch_that_misses_an_error_does_not_compile(project):
    names = ["Gone", "CatalogError", "string", "Array", "TypeError"]
    catalog = {"package": "demo", "output": {"targets": {"typescript": "web"}}}
    hostile = {"message": "m", "doc": "*/ oops /* \u2028 @ts-ignore"}
    project.generate(json.dumps(catalog | {"errors": dict.fromkeys(names, hostile)}))
    source = """
        import {{ type KnownError }} from "./errors.js";
        export function known(e: KnownError): boolean {{ switch (e.error) {{ {} return true; }} }}
    """
    cases = [f'case "{name}":' for name in names]
    assert typescript(project, source.format(" ".join(cases))) == ""
    assert "TS2366" in typescript(project, source.format(" ".join(cases[1:])))


@pytest.mark.parametrize("edition", [ROOT, ROOT / "released/0.2.0/examples"], ids=["now", "0.2.0"])
def test_the_manual_on_observability(project, edition):
    page = (edition / "docs/generator/observability.md").read_text()
    for title, text in re.findall(r'(?ms)^```\w+ title="(.+?)"\n(.*?)^```', page):
        project.write(title, text)
    project.generate()
    project.write("run.py", OBSERVED)
    # The example of 0.2.0 does not keep Sentry from reading an attribute called `detail`.
    result = project.run("run", *(["secret detail"] if edition == ROOT else []))
    assert result.returncode == 0, result.stderr
    fingerprint, attributes, logged = json.loads(result.stdout.splitlines()[-1])
    assert (fingerprint, attributes["error.type"], logged) == (["AUTH1"], "AUTH1", "<redacted>")
    assert "hunter2" not in result.stdout + result.stderr
