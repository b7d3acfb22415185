"""Enums, records, wording and `detail`, in Python and in OpenAPI."""

import copy
import json
import pickle
import shutil
from pathlib import Path

import jsonschema
import openapi_spec_validator
import pytest
from fastapi import FastAPI

from faultbook.diagnostics import CatalogFailure

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")
USAGE = """
import wire_errors as e

violation = e.Violation(path="a", rule="b", value="c", shard="d")
e.Invalid(1, [violation], "s").violations[0].path.upper()
e.Invalid(1, ["a"], "s")  # type: ignore[list-item]
e.Checked(e.Report(worst=None), "open")  # type: ignore[arg-type]
violation.path = "b"  # type: ignore[misc]
"""


@pytest.fixture
def violation(wire):
    return wire.Violation(path="name", rule="is empty", value="hunter2", shard="eu-7")


def test_an_enum_is_text(wire):
    state = wire.State("rooms:write")
    assert (state, state.name, f"{state:>12}") == ("rooms:write", "ROOMS_WRITE", " rooms:write")
    assert (str(state), json.dumps(state)) == ("rooms:write", '"rooms:write"')
    assert pickle.loads(pickle.dumps(state)) is state


def test_values_that_differ_only_in_marks_are_members_too(project):
    demo = project.build("types: {Language: {enum: [c, c++, 1.0, 10, no]}}")
    assert [*demo.Language.__members__] == ["C", "CU2BU2B", "V_1U2E0", "V_10", "NO"]


def test_a_record_is_an_immutable_value(wire, violation):
    for twin in (copy.deepcopy(violation), pickle.loads(pickle.dumps(violation))):
        assert (twin, hash(twin), twin.value) == (violation, hash(violation), "hunter2")
    assert violation != wire.Violation(path="name", rule="is empty", value="other", shard="eu-7")
    for change in (lambda: setattr(violation, "path", "b"), lambda: delattr(violation, "path")):
        with pytest.raises(AttributeError, match="immutable"):
            change()
    with pytest.raises(TypeError):
        wire.Violation("name", "is empty", "hunter2", "eu-7")
    assert wire.Report(worst=None).all is not wire.Report(worst=None).all


def test_a_dict_cannot_stand_for_a_record_that_hides_something(project):
    demo = project.build("""
        types:
          Secret: {fields: {value: {type: str, sensitive: true}}}
          Outer: {fields: {inner: "Secret | None"}}
        errors:
          Invalid: {message: "{found}", fields: {found: "dict[str, list[Outer]]"}}
    """)
    secret = {"value": "hunter2"}
    assert "hunter2" not in str(demo.Invalid({"value": [demo.Outer(inner=demo.Secret(**secret))]}))
    with pytest.raises(TypeError, match="found holds a dict"):
        demo.Invalid({"a": [{"inner": secret}]})
    with pytest.raises(TypeError, match="inner holds a dict"):
        demo.Outer(inner=secret)


def test_a_log_and_a_client_each_read_their_own_text(wire, violation):
    error = wire.Invalid(7, [violation], "eu-9")
    assert str(error) == "order 7 fails on shard eu-9: name is empty (<redacted>, eu-7, untyped)"
    problem = wire.to_problem(error)
    assert problem["detail"] == "1 rule is broken: name is empty (<redacted>, <redacted>, untyped)"
    public = {"path": "name", "rule": "is empty", "value": "<redacted>", "type": None}
    assert problem["fields"] == {"order": 7, "violations": [public]}
    assert wire.to_problem(wire.from_dict(error.to_dict())) == problem
    [received] = wire.from_problem(problem).violations
    assert (type(received), received.rule, received.shard) == (wire.Violation, "is empty", None)


def test_a_secret_member_that_a_sender_showed_is_redacted(wire, violation):
    data = wire.Wrapped(wire.Invalid(7, [violation], "")).to_dict()
    error = wire.from_dict(json.loads(json.dumps(data).replace("<redacted>", "hunter2")))
    assert "hunter2" not in repr(
        [str(error), error, error.to_dict(), error.source.violations[0].value]
    )


def test_the_wire_cases(wire, wire_cases):
    for text, name in wire_cases.texts(wire):
        assert type(wire_cases.read(wire, text)).__name__ == (name or "Error"), text
    for error in wire_cases.errors(wire):
        twin = wire.from_dict(json.loads(json.dumps(error.to_dict())))
        assert twin.to_dict() == error.to_dict()
        if hasattr(error, "others"):
            assert {*map(type, twin.others), type(twin.report.state)} == {wire.State}


@pytest.mark.parametrize(
    ("spec", "value", "text"),
    [
        ("and", [], "none"),
        ("and", ["a"], "a"),
        ("or", ("a", "b"), "a or b"),
        ("and", {"c", "a", "b"}, "a, b and c"),
        ("and", [*range(10)], "0, 1, 2, 3, 4, 5, 6, 7, 8 and 9"),
        ("or", [*range(5000)], "0, 1, 2, 3, 4, 5, 6, 7, 8, 9 or 4990 more"),
        ("and", "text", "text"),
        ("and", None, "None"),
        ("# file|# files", 1, "1 file"),
        ("# file|# files", 0, "0 files"),
        ("# file|# files", -1, "-1 files"),
        ("# file|# files", {"a": 1}, "1 file"),
        ("# file|# files", object, "<class 'object'>"),
        ("|s", [1, 2], "s"),
        ("|^5", 1, "||1||"),
    ],
)
def test_wording(wire, spec, value, text):
    worded = type("Worded", (wire.Counted,), {"__fault_message__": f"{{n:{spec}}}"})
    assert str(worded(value)) == text


def test_a_boundary_and_a_child_use_wording_and_an_imported_type(project):
    shutil.copy(Path(__file__).parent / "wire/catalog.yaml", project.folder / "wire.yaml")
    assert project.run("faultbook", "generate", "wire.yaml", "--out", ".").returncode == 0
    demo = project.build("""
        imports: wire.yaml
        output: {targets: {typescript: web, rust: rs, openapi: api}}
        errors:
          Child: {parents: wire_errors.Checked, fields: {more: {type: int, default: 1}}}
          Failed: {message: "{why}", fields: {why: str}}
        boundaries:
          reading:
            from: OSError
            to: {error: Failed, with: {why: "cannot read {names:and}"}}
            fields: {names: "list[str]"}
    """)
    with pytest.raises(demo.Failed, match="cannot read a and b"), demo.reading(["a", "b"]):
        raise OSError
    report = __import__("wire_errors").Report(worst=None)
    assert demo.from_dict(demo.Child(report).to_dict()).report == report
    result = project.run("pytest", "-q", "generated/tests/test_contracts.py")
    assert result.returncode == 0, result.stdout


def test_each_problem_fits_the_applications_document(wire, wire_cases, wire_project):
    from wire_errors.fastapi import install, responses

    app = FastAPI()
    install(app)
    app.get("/", responses=responses(wire.Error))(lambda: None)
    for document in (
        app.openapi(),
        json.loads((wire_project.out / "api/openapi.json").read_text()),
    ):
        openapi_spec_validator.validate(document)
        schemas = document["components"]["schemas"]
        assert (schemas["State"]["enum"][0], schemas["Violation"]["required"]) == (
            "open",
            ["path", "rule", "value", "type"],
        )
        for error in wire_cases.errors(wire)[:15]:
            schema = schemas[type(error).__name__] | {"components": document["components"]}
            jsonschema.Draft202012Validator(schema).validate(wire.to_problem(error))


def test_the_code_passes_the_checks_and_its_contracts(wire_project):
    rules = ["--select", "B,C4,E,F,I,PIE,PTH,RET,RUF,SIM,UP,W", "--target-version", "py310"]
    for command in (
        ["ruff", "check", "--isolated", "--no-cache", *rules, "generated"],
        ["ruff", "format", "--isolated", "--no-cache", "--diff", "generated"],
        ["pytest", "-q", "generated/tests/test_contracts.py"],
    ):
        result = wire_project.run(*command)
        assert result.returncode == 0, result.stdout


@pytest.mark.slow
def test_mypy_knows_the_types(wire_project):
    wire_project.write("usage.py", USAGE)
    result = wire_project.run("mypy", "--strict", "usage.py", MYPYPATH="generated")
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("layout", ["package", "module"])
def test_types_need_no_helper(project, layout):
    demo = project.build(f"""
        package: demo
        output: {{helpers: [], layout: {layout}}}
        types:
          Point: {{fields: {{x: int, class: {{type: Kind, default: a}}}}}}
          Kind: {{enum: [a]}}
        errors:
          A:
            message: "{{at:and}}"
            fields: {{at: {{type: "set[Point]", default: [{{x: 1}}]}}}}
    """)
    assert str(pickle.loads(pickle.dumps(demo.A()))) == "Point(x=1, class_='a')"


def test_a_catalog_gets_no_code_for_what_it_does_not_use(project):
    project.generate("errors: {A: {message: '{n:|<5}', fields: {n: int}}}")
    code = b"".join(text for name, text in project.files().items() if name.endswith(".py"))
    assert not [
        word for word in (b"_WITH_", b"_Words", b"_record", b"fault_detail") if word in code
    ]


@pytest.mark.parametrize(("depth", "width"), [(9, 1), (4, 8)])
def test_records_nest_within_a_limit(project, depth, width):
    def catalog(depth):
        inner = [f"R{n}" for n in range(1, depth)] + ["int"]
        types = {
            f"R{n}": {"fields": {f"f{k}": each for k in range(width)}}
            for n, each in enumerate(inner)
        }
        return json.dumps(
            {
                "package": "demo",
                "types": types,
                "errors": {"A": {"message": "{r}", "fields": {"r": "R0"}}},
            }
        )

    project.generate(catalog(depth - 1))
    with pytest.raises(CatalogFailure, match="`R0` passes the limit of 8 levels"):
        project.generate(catalog(depth))


def test_a_record_may_hold_an_exception(project):
    demo = project.build("""
        types: {Attempt: {message: "{host}: {why}", fields: {host: str, why: Exception}}}
        errors: {A: {message: "{tries:and}", fields: {tries: "list[Attempt]"}}}
    """)
    error = demo.A([demo.Attempt(host="db", why=OSError("/srv/keys"))])
    twin = demo.from_dict(error.to_dict())
    assert (type(twin.tries[0].why), str(twin)) == (OSError, "db: /srv/keys")
    assert demo.to_problem(error)["detail"] == "db: <redacted>"
    assert "/srv" not in json.dumps(demo.to_problem(twin))
    assert type(demo.from_problem(demo.to_problem(error))) is demo.A
    assert type(demo.from_dict(demo.A([demo.Attempt(host="db", why="text")]).to_dict())) is demo.A


def test_a_record_keeps_the_names_that_only_an_exception_needs(project):
    errors = project.build("""
        types:
          Issue:
            message: "{code} {args} {help} {from}"
            fields: {code: str, args: int, help: {type: str, internal: true}, from: int}
        errors: {A: {message: "{issue}", fields: {issue: Issue}}}
    """)
    error = errors.A(errors.Issue(code="c", args=1, help="h", from_=2))
    assert (str(error), error.issue.code) == ("c 1 h 2", "c")
    back = errors.from_dict(error.to_dict())
    assert back.issue == error.issue
    assert errors.to_problem(back)["fields"] == {"issue": {"code": "c", "args": 1, "from": 2}}


def test_each_record_of_a_union_comes_back_as_itself(project):
    errors = project.build("""
        types:
          Host: {fields: {name: str}}
          Port: {fields: {name: str, port: {type: int, default: 80}}}
          Path_: {fields: {name: str, path: str}}
        errors: {A: {message: m, fields: {at: "list[Port | Host | Path_ | str]"}}}
    """)
    at = [errors.Host(name="a"), errors.Port(name="a"), errors.Path_(name="a", path="p"), "a"]
    assert errors.from_dict(errors.A(at).to_dict()).at == at


def test_no_private_default_is_published(project):
    project.generate("""
        output: {targets: {typescript: web}}
        types:
          Login:
            fields:
              key: {type: str, sensitive: true, default: hunter2}
              shard: {type: str, internal: true, default: canary}
        errors: {A: {message: m, source: OSError, fields: {login: Login}}}
        boundaries: {reading: {from: OSError, to: A, fields: {login: Login}}}
    """)
    client = (project.folder / "generated/web/errors.ts").read_text()
    assert "canary" not in client
    assert "hunter2" not in client + (project.folder / "generated/docs/errors.json").read_text()


def test_a_client_reads_a_tuple_of_records_as_a_tuple(project):
    errors = project.build("""
        types: {R: {fields: {a: int, b: {type: int, internal: true}}}}
        errors: {A: {message: "{rs}", fields: {rs: "tuple[R, ...]"}}}
    """)
    assert errors.to_problem(errors.A((errors.R(a=1, b=2),)))["detail"] == "(R(a=1),)"


def test_what_a_newer_catalog_adds_to_a_record_is_passed_on(wire):
    sent = wire.Invalid(7, [wire.Violation(path="a", rule="b", value="c", shard="d")], "").to_dict()
    sent["fields"]["violations"][0]["newer"] = 1
    again = wire.Invalid(8, wire.from_dict(sent).violations, "")
    assert again.to_dict()["fields"]["violations"] == sent["fields"]["violations"]
    assert "newer" not in json.dumps(wire.to_problem(again))
