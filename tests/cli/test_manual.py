"""The manual is true. Its examples that need a real model are among the real models' tests."""

import dataclasses
import importlib
import inspect

import pytest
import yaml

import faultbook_errors as errors
import faultbook_llm
from faultbook_llm.cli import terminal
from support.devices import ROOT
from support.manual import blocks, run_examples


def test_the_kernel_examples(tmp_path):
    printed = run_examples("docs/runtime/devices.md", tmp_path, simulate=[])
    assert printed == ["[0. 2. 4. 6.]\n"] * 2


def test_the_readme_shows_a_real_entry_and_its_real_output():
    ((name, shown),) = yaml.safe_load(blocks("README.md", "yaml")[0]).items()
    entry = yaml.safe_load((ROOT / "catalog.yaml").read_text())["errors"][name]
    assert shown.items() <= entry.items()
    lines = terminal.describe(errors.TruncatedCheckpoint("smol/model.safetensors", 1048576))
    assert (
        "".join(f"{label}: {text}\n" for label, text in lines) in blocks("README.md", "console")[0]
    )


@pytest.mark.parametrize("package", ["faultbook", "faultbook_llm", "faultbook_sim"])
def test_every_public_name_is_in_the_manual(package):
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    names = set(importlib.import_module(package).__all__) - {"__version__"}
    for name in list(names) if package == "faultbook_llm" else ():
        value = getattr(faultbook_llm, name)
        if inspect.isclass(value):
            names |= {member for member in vars(value) if not member.startswith("_")}
        if dataclasses.is_dataclass(value):
            names |= {field.name for field in dataclasses.fields(value)}
    assert not {name for name in names if name not in manual}
