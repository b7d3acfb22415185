"""`faultbook raises`. What is inferred for the files in raises/ is confirmed by running them."""

import asyncio
import importlib
import inspect
import json
import re
import shutil
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest

from faultbook.catalog.load import load
from faultbook.diagnostics import FaultbookFailure, Report
from faultbook.tools.modules import read_modules
from faultbook.tools.raises import extra, report
from faultbook.tools.raises.analysis import Analysis

SAMPLES = Path(__file__).parent / "raises"


def named(module, prefix):
    found = re.findall(rf"def ({prefix}\w+)", (SAMPLES / f"{module}.py").read_text())
    return [f"{module}.{name}" for name in found]


@pytest.fixture(scope="module")
def inferred():
    """Apart, since a special method that raises bears on all the code that is read with it."""
    catalog = load(SAMPLES / "catalog.yaml")
    usual = Analysis.of([SAMPLES / "constructs.py", SAMPLES / "routes.py"], catalog)
    return usual.functions() | Analysis.of([SAMPLES / "implicit.py"], catalog).functions()


@pytest.fixture(scope="module")
def bank(module_project):
    shutil.copytree(SAMPLES, module_project.folder, dirs_exist_ok=True)
    return module_project.build()


def run(function, n):
    result = function(n)
    if inspect.iscoroutine(result):
        asyncio.run(result)
    elif inspect.isgenerator(result):
        list(result)


def names(error):
    if isinstance(error, ExceptionGroup):
        return {name for member in error.exceptions for name in names(member)}
    return {error.to_dict()["error"]} if hasattr(error, "to_dict") else set()


@pytest.mark.parametrize("name", named("constructs", "check_") + named("implicit", "check_"))
def test_a_function_raises_what_is_inferred(inferred, bank, name):
    function, seen = resolve_name(name), set()
    for n in range(3):
        try:
            run(function, n)
        except (bank.BankError, ExceptionGroup, ValueError) as error:
            seen |= names(error)
    expected = {"raises": sorted(seen), "complete": not name.endswith("_unresolved")}
    assert inferred[name] == expected


@pytest.mark.parametrize("name", named("implicit", "unseen_"))
def test_a_set_that_misses_an_error_is_not_complete(inferred, bank, name):
    with pytest.raises(bank.BankError):
        resolve_name(name)(resolve_name("implicit.Strict")())
    assert not inferred[name]["complete"]


@pytest.mark.parametrize("name", named("routes", "by_"))
def test_a_route_raises_what_its_dependencies_do(inferred, bank, name):
    from fastapi.testclient import TestClient

    client = TestClient(importlib.import_module("routes").app)
    answers = [client.get(name.replace("routes.", "/"), params={"n": n}) for n in range(3)]
    seen = {answer.json()["error"] for answer in answers if answer.is_error}
    assert seen
    assert inferred[name] == {"raises": sorted(seen), "complete": True}


LIBRARY = {
    "shelf/__init__.py": "from .errors import Error",
    "shelf/errors.py": """
        class Error(Exception): ...
        class Missing(Error): ...
        class Torn(Error): ...
    """,
    "shelf/books.py": """
        from . import errors

        class Book:
            def open(self):
                raise errors.Torn("é")

        def find(title):
            if "é" + title == "é":
                raise errors.Missing(title)
            return Book()
    """,
    "shelf/desk.py": """
        # type: ignore
        import argparse
        from shelf.books import find
        import absent_library

        def lend(title) -> int:
            return find(title)

        def borrow(title):
            lend(title)

        def read(title):
            find(title).open()

        def order(title):
            absent_library.send(title)

        parser = argparse.ArgumentParser()
        parser.add_argument("book", type=find)

        def main():
            parser.parse_args()

        def count() -> str:
            return 1 + ""
    """,
}


@pytest.fixture
def library(project):
    for name, text in LIBRARY.items():
        project.write(name, text)
    return project


def test_a_library_with_no_catalog_no_hints_and_type_errors(library, command):
    status, output, _ = command("raises", "shelf/desk.py", "--base", "shelf.Error", "--json")
    assert status == 0
    assert json.loads(output)["functions"] == {
        "shelf.desk.borrow": {"raises": ["Missing"], "complete": True},
        "shelf.desk.count": {"raises": [], "complete": True},
        "shelf.desk.lend": {"raises": ["Missing"], "complete": True},
        "shelf.desk.main": {"raises": [], "complete": False},
        "shelf.desk.order": {"raises": [], "complete": False},
        "shelf.desk.read": {"raises": ["Missing", "Torn"], "complete": False},
    }


def test_the_table_and_the_chain_of_calls(library, capsys, monkeypatch):
    analysis = Analysis.of([Path("shelf")], None, "shelf.errors.Error")
    report.print_table(analysis)
    assert "shelf.desk.read: Missing, Torn, ?\n" in capsys.readouterr().out
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", "1")
    report.print_table(analysis)
    assert re.search(r"shelf\.desk\.lend {2,}Missing", capsys.readouterr().out)
    lines, is_found = report.why(analysis, "borrow", "Missing")
    assert is_found
    assert lines == [
        "shelf/desk.py:10: in shelf.desk.borrow",
        "    lend(title)",
        "shelf/desk.py:7: in shelf.desk.lend",
        "    return find(title)",
        "shelf/books.py:9: in shelf.books.find",
        "    raise errors.Missing(title)",
    ]
    assert report.why(analysis, "borrow", "Torn") == (
        ["shelf.desk.borrow cannot raise Torn."],
        False,
    )
    assert report.why(analysis, "order", "Torn")[0][-1] == "    absent_library.send(title)"
    for function, error, hint in [("borow", "Torn", "`borrow`"), ("lend", "Tron", "`Torn`")]:
        with pytest.raises(FaultbookFailure, match=f"did you mean {hint}"):
            report.why(analysis, function, error)


def test_what_cannot_be_analysed_is_refused(library, command, monkeypatch):
    assert "`--base`" in command("raises")[2]
    status, _, errors = command("raises", "--base", "shelf.Torn")
    assert (status, "did you mean `shelf.errors.Torn`?" in errors) == (2, True)
    library.write("shelf/bad.py", "def (")
    status, output, errors = command("raises", "--base", "shelf.Error")
    assert (status, output) == (2, "")
    assert errors.startswith("shelf/bad.py:1:5: error: cannot parse this")
    monkeypatch.setattr(extra, "version", lambda name: "1.16.0")
    assert "pip install 'faultbook[raises]'" in command("raises", "--base", "shelf.Error")[2]


def test_a_page_lists_the_public_functions_that_may_raise_its_error(project, command):
    project.catalog("""
        package: lib.errors
        sources: src
        output: {dir: src, targets: {markdown: docs, pytest: false}}
        errors: {Gone: {message: m}, Unused: {message: m}}
    """)
    project.write("src/lib/__init__.py", "from ._code import Box, get\n__all__ = ['Box', 'get']")
    project.write(
        "src/lib/_code.py",
        """
        from .errors import Gone

        def get(): helper()
        def helper(): raise Gone
        class _Base:
            def open(self): self._open()
            def _open(self): get()
        class Box(_Base): ...
        """,
    )
    assert command("generate")[0] == 0
    pages = project.folder / "src/docs/errors"
    assert re.findall(r"(?m)^- `(.*)`", (pages / "Gone.md").read_text()) == [
        "lib.Box.open",
        "lib.get",
    ]
    assert "Raised by" not in (pages / "Unused.md").read_text()
    assert command("generate", "--check")[0] == 0


def test_files_are_named_as_they_are_imported(project):
    for name in ("app/errors.py", "one/main.py", "two/main.py", "one/types.py", "one/tool.py"):
        project.write(name, "")
    project.write("app/api/routes.py", "from app.errors import Error")
    project.write("src/lib/parts/first.py", "from ..second import x")
    modules = read_modules([Path()], [], Report())
    assert sorted(module.name for module in modules) == [
        *("app.api.routes", "app.errors", "lib.parts.first"),
        *("one.main", "one.types", "tool", "two.main"),
    ]
