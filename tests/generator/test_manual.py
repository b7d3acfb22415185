"""The examples in docs/generator work as they are printed."""

import doctest
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from faultbook.catalog.shape import schema_text

MANUAL = Path(__file__).parents[2] / "docs" / "generator"
BLOCK = re.compile(r'(?ms)^```(\w+)(?: title="(.+?)")?\n(.*?)^```')


def blocks(page):
    return BLOCK.findall((MANUAL / page).read_text(encoding="utf-8"))


def test_the_tutorial(project):
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": search_path, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    steps = 0
    for language, title, text in blocks("tutorial.md"):
        if language != "console":
            project.write(title, text)
            continue
        for command, expected in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", text):
            shown = subprocess.check_output(command, shell=True, env=environment, text=True)
            assert doctest.OutputChecker().check_output(expected, shown, doctest.ELLIPSIS), shown
            steps += 1
    assert steps == 5


def test_the_python_sessions():
    result = doctest.testfile(str(MANUAL / "code.md"), module_relative=False)
    assert (result.failed, result.attempted > 10) == (0, True)


CATALOGS = [
    text
    for page in ("catalog.md", "adoption.md", "testing.md")
    for language, _, text in blocks(page)
    if language == "yaml"
]


@pytest.mark.parametrize("text", CATALOGS, ids=range(len(CATALOGS)))
def test_each_catalog_generates_without_a_warning(project, text):
    assert project.generate(text).warnings == []


def test_the_template_override(project):
    [(_, title, text)] = [block for block in blocks("catalog.md") if block[0] == "jinja"]
    project.write(title, text)
    project.generate("output: {templates: templates}\nerrors: {A: {code: A1, message: m}}")
    assert "Quote `A1`" in (project.out / "docs/errors/A.md").read_text()


def test_every_key_of_the_schema_is_in_the_manual():
    keys = set()

    def collect(node):
        keys.update(node.get("properties", ()))
        return node

    json.loads(schema_text(), object_hook=collect)
    manual = "".join(page.read_text(encoding="utf-8") for page in MANUAL.glob("*.md"))
    assert {key for key in keys if not re.search(rf"`{key}`|\b{key}:", manual)} == {"$schema"}
