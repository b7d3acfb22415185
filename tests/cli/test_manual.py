"""The manual is true. Its examples that need a real model are among the real models' tests."""

import dataclasses
import doctest
import importlib
import inspect
import re

import pytest

import faultbook_errors as errors
from faultbook_llm.cli import terminal
from support.devices import ROOT
from support.manual import blocks, editions, run_examples, run_python, shell


@editions("docs/runtime/devices.md")
def test_the_kernel_examples(page, tmp_path):
    printed = run_examples(page, tmp_path, simulate=[])
    assert printed == ["[0. 2. 4. 6.]\n"] * 2


@editions("docs/simulator.md", languages=["console"])
def test_the_simulators_report(page):
    command, expected = blocks(page, "console")[0].removeprefix("$ ").split("\n", 1)
    shown = shell(command, ROOT / "examples/simulator").stderr
    assert doctest.OutputChecker().check_output(expected, shown, doctest.ELLIPSIS), shown


@editions("docs/simulator.md")
def test_the_simulators_python_examples(page, tmp_path):
    fixture, counters = blocks(page, "python")
    (tmp_path / "test_example.py").write_text(fixture)
    assert "1 passed" in shell("python -m pytest", tmp_path).stdout
    assert run_python(counters, tmp_path) == "128 8\n"


def test_the_readme_shows_a_real_failure():
    lines = terminal.describe(errors.TruncatedCheckpoint("smol/model.safetensors", 1048576))
    assert (
        "".join(f"{label}: {text}\n" for label, text in lines) in blocks("README.md", "console")[0]
    )


def public_names(package):
    module = importlib.import_module(package)
    for name in set(module.__all__) - {"__version__"}:
        yield name
        value = getattr(module, name)
        if inspect.isclass(value):
            yield from (member for member in vars(value) if not member.startswith("_"))
        elif inspect.isfunction(value):
            yield from inspect.signature(value).parameters
        if dataclasses.is_dataclass(value):
            yield from (field.name for field in dataclasses.fields(value))


def words_in_code(pages):
    text = "".join(page.read_text() for page in (ROOT / "docs").glob(pages))
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"(?s)```.*?```|`[^`]+`", text))))


@pytest.mark.parametrize(
    ("package", "pages"), [("faultbook_llm", "runtime/*.md"), ("faultbook_sim", "simulator.md")]
)
def test_every_public_name_is_in_its_part_of_the_manual(package, pages):
    assert set(public_names(package)) - words_in_code(pages) == set()
