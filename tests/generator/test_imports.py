"""Deriving from the classes of another generated package."""

import importlib
import pickle

import pytest

from faultbook.diagnostics import CatalogFailure

LOWER = """
package: lower
output: {dir: ../generated, docs: false, tests: false, helpers: HELPERS}
errors:
  Missing:
    code: L1
    message: "no {key}"
    help: Add {key}.
    http: 404
    poison: always
    fields: {key: str, near: {type: Missing | None, default: null}}
"""


@pytest.fixture(params=["[]", "[lookup, wire]"])
def build(project, request):
    project.write("lower/catalog.yaml", LOWER.replace("HELPERS", request.param))
    assert project.run("faultbook", "generate", "lower/catalog.yaml").returncode == 0
    return lambda text: (project.build(text), importlib.import_module("lower"))


def test_an_imported_parent_hands_down_its_fields_and_settings(project, build):
    demo, lower = build("""
        imports: lower/catalog.yaml
        base: {http: 400}
        errors:
          NoUser:
            code: U1
            parents: lower.Missing
            message: "no {key} with {pin}"
            fields: {pin: {type: str, sensitive: true}}
          Same: {parents: lower.Missing}
    """)
    error = demo.NoUser("ann", "1234")
    for each in (error, pickle.loads(pickle.dumps(error)), demo.from_dict(error.to_dict())):
        assert isinstance(each, lower.Missing) and isinstance(each, demo.Error)
        assert (str(each), each.help, each.code) == ("no ann with <redacted>", "Add ann.", "U1")
        assert (demo.http_status(each), each.poisoned) == (404, True)
    assert (str(demo.Same("a")), demo.Same.code) == ("no a", None)
    assert "2 passed" in project.run("pytest", "-q", "generated/tests/test_contracts.py").stdout


def test_a_base_from_another_package_hands_down_its_settings(project, build):
    demo, _ = build("errors: {NoUser: {message: m, bases: lower.Missing, fields: {key: str}}}")
    error = demo.NoUser("ann")
    assert (demo.http_status(error), error.help, error.poisoned) == (404, "Add ann.", True)
    assert "1 passed" in project.run("pytest", "-q", "generated/tests/test_contracts.py").stdout


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("imports: absent.yaml", "there is no catalog `absent.yaml`"),
        ("imports: catalog.yaml", "imports this catalog in turn"),
        ("imports: lower.yaml\nerrors: {A: {parents: lower.Mising}}", "mean `lower.Missing`?"),
    ],
)
def test_a_wrong_import_is_refused(project, text, complaint):
    project.write("lower.yaml", LOWER.replace("HELPERS", "[]"))
    with pytest.raises(CatalogFailure, match=complaint):
        project.generate(text)
