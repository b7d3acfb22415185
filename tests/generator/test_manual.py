"""The examples in docs/generator work as they are printed."""

import doctest
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from subprocess import PIPE

import pytest
from fastapi import FastAPI

from faultbook.catalog.schema import schema_text

MANUAL = Path(__file__).parents[2] / "docs" / "generator"
# The examples of each release's manual still work too.
RELEASED = sorted(MANUAL.parents[1].glob("released/*/examples/docs/generator"))
EDITIONS = {"current": MANUAL} | {path.parts[-4]: path for path in RELEASED}
editions = pytest.mark.parametrize("manual", EDITIONS.values(), ids=EDITIONS)
BLOCK = re.compile(r'(?ms)^```(\w+)(?: title="(.+?)")?\n(.*?)^```')


def blocks(page):
    return BLOCK.findall((MANUAL / page).read_text(encoding="utf-8"))


def follow(project, page):
    """Write the page's files, and run its commands. Returns how many there were."""
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": search_path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    steps = 0
    for language, title, text in blocks(page):
        if title:
            project.write(title, text)
        commands = (
            re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", text) if language == "console" else []
        )
        for command, expected in commands:
            if not (MANUAL / page).is_relative_to(MANUAL):
                # How many files a package is made of is no promise.
                expected = re.sub(r"\d+ written", "... written", expected)
            done = subprocess.run(command, shell=True, env=environment, text=True, stdout=PIPE)
            shown = done.stdout
            assert done.returncode == (": error: " in expected), shown
            assert doctest.OutputChecker().check_output(expected, shown, doctest.ELLIPSIS), shown
            steps += 1
    return steps


@editions
def test_the_tutorial(project, manual):
    assert follow(project, manual / "tutorial.md") >= 5


def test_a_draft(project):
    assert follow(project, "adoption.md") == 1


def test_what_a_function_may_raise(project):
    assert follow(project, "raises.md") == 2


@editions
def test_an_error_from_c(project, manual):
    assert follow(project, manual / "native.md") == 3


@editions
def test_a_language_of_ones_own_and_the_overrides(project, manual):
    assert follow(project, manual / "targets.md") == 2
    assert sum(len(path.read_text().splitlines()) for path in project.folder.glob("tools/*/*")) < 40
    demo = project.build("output: {templates: templates}\nerrors: {A: {code: A1, message: m}}")
    assert "Quote `A1`" in (project.out / "docs/errors/A.md").read_text()
    assert demo.A.owner == "nobody"


@editions
@pytest.mark.parametrize("name", ["code.md", "http.md"])
def test_the_python_sessions(project, manual, name):
    follow(project, page := manual / name)
    if (project.folder / "catalog.yaml").exists():
        project.build()
    result = doctest.testfile(str(page), module_relative=False)
    assert (result.failed, result.attempted > 5) == (0, True)


@editions
def test_the_route_of_a_fastapi_application(project, manual):
    [catalog] = [text for _, title, text in blocks(manual / "http.md") if title == "catalog.yaml"]
    [code] = [text for _, _, text in blocks(manual / "http.md") if "install(app)" in text]
    project.build(catalog.replace("[problem]", "[fastapi]"))
    names = {"FastAPI": FastAPI, "Order": dict}
    exec(code, names)
    assert "409" in names["app"].openapi()["paths"]["/orders"]["post"]["responses"]


CATALOGS = dict.fromkeys(
    text
    for manual in EDITIONS.values()
    for page in ("catalog.md", "adoption.md", "testing.md")
    for language, _, text in blocks(manual / page)
    if language == "yaml"
)


@pytest.mark.parametrize("text", CATALOGS, ids=range(len(CATALOGS)))
def test_each_catalog_generates_without_a_warning(project, text):
    assert project.generate(text).warnings == []


def test_the_readme_shows_what_its_catalog_becomes(project):
    shown = {language: text for language, _, text in blocks(MANUAL.parents[1] / "README.md")}
    project.generate(shown["yaml"])
    files = {"python": "shop_errors/__init__.py", "typescript": "web/errors.ts"}
    for language, name in (files | {"json": "api/openapi.json", "c": "include/errors.h"}).items():
        assert " ".join(shown[language].split()) in " ".join(
            (project.out / name).read_text().split()
        )


def test_every_key_of_the_schema_is_in_the_manual():
    keys = set()

    def collect(node):
        keys.update(node.get("properties", ()))
        return node

    json.loads(schema_text(), object_hook=collect)
    manual = "".join(page.read_text(encoding="utf-8") for page in MANUAL.glob("*.md"))
    assert {key for key in keys if not re.search(rf"`{key}`|\b{key}:", manual)} == {"$schema"}
