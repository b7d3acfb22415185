"""The generated tests fail when they should, and the reference shows what they run."""

import json
import re
from xml.etree import ElementTree

import pytest
import yaml

CATALOG = """
errors:
  Good: {message: m}
  Slow: {message: m}
  Parent: {message: m}
  Child: {parents: Parent}
  Staged: {message: m}
  Silent: {message: m}
  Unwritten: {message: m}
"""
SCENARIOS = """
import pytest
import demo
from library import fail

@pytest.mark.parametrize("case", [1, 2])
def trigger_good(case, tmp_path, shared):
    fail(demo.Good)

async def trigger_slow():
    fail(demo.Slow)

def trigger_parent():
    fail(demo.Child)

def trigger_staged():
    raise demo.Staged

def trigger_silent():
    pass

def trigger_chlid():
    fail(demo.Child)
"""


def outcomes(project, name):
    output = project.run("pytest", "-v", "-rs", f"generated/tests/{name}").stdout
    return dict(re.findall(r"::test_(\S+) ([A-Z]+)", output)), output


@pytest.mark.parametrize(("missing", "result"), [("skip", "SKIPPED"), ("fail", "FAILED")])
def test_triggers(project, command, missing, result):
    project.write("library.py", "def fail(cls): raise cls")
    project.write("conftest.py", "import pytest\n@pytest.fixture\ndef shared(): pass")
    path = project.write("tests/triggers/all.py", SCENARIOS)
    project.catalog(f"triggers: {{missing: {missing}}}{CATALOG}")
    assert "did you mean `trigger_child`?" in command("generate")[2]
    found, output = outcomes(project, "test_triggers.py")
    assert found == {
        **dict.fromkeys(["good[1]", "good[2]", "slow"], "PASSED"),
        **dict.fromkeys(["parent", "staged", "silent", "_strays"], "FAILED"),
        **dict.fromkeys(["child", "unwritten"], result),
    }
    assert "Unwritten has no scenario: write trigger_unwritten() in tests/triggers" in output
    assert path.read_text() == SCENARIOS.lstrip()
    page = (project.out / "docs/errors/Good.md").read_text()
    assert '@pytest.mark.parametrize("case", [1, 2])\ndef trigger_good(' in page


def test_a_contract_fails_for_each_broken_promise(project):
    sabotage = {
        "Message": ("message: first", '"first"', '"other"'),
        "Base": ("message: m, bases: KeyError", "Error, KeyError", "Error"),
        "Field": ("message: m, fields: {size: int}", "self.size = size", "self.size = 0"),
        "Code": ("message: m, code: C1", 'code: str = "C1"', 'code: str = "C2"'),
        "Poison": ("message: m, poison: always", '"always"', '"never"'),
        "Convert": ("message: m, source: {type: OSError, convert: true}", "_Rule(OS", "_Rule(Key"),
    }
    lines = [f"  {name}: {{{body}}}\n" for name, (body, _, _) in sabotage.items()]
    project.generate("errors:\n  Sound: {message: m}\n" + "".join(lines))
    path = project.out / "demo/__init__.py"
    for _, before, after in sabotage.values():
        path.write_text(path.read_text().replace(before, after))
    found, _ = outcomes(project, "test_contracts.py")
    failed = {f"contract[{name.lower()}]": "FAILED" for name in sabotage}
    assert found == {"contract[sound]": "PASSED"} | failed


def test_the_reference_is_whole(shop_project):
    docs = shop_project.out / "docs"
    for page in docs.rglob("*.md"):
        for target in re.findall(r"\]\(([^)]+)\)", page.read_text()):
            assert (page.parent / target).is_file(), f"{page} links to {target}"
    listing = json.loads((docs / "errors.json").read_text())
    names = {entry["name"] for entry in (*listing["errors"], *listing["categories"])}
    codes = {entry["code"] for entry in listing["errors"] if entry["code"]}
    assert {page.stem for page in (docs / "errors").iterdir()} == names | codes | {"SoldOut"}
    assert names <= {element.text for element in ElementTree.parse(docs / "hierarchy.svg").iter()}
    codes = re.findall(r"^\| `(\w+)`", (docs / "index.md").read_text(), re.MULTILINE)
    assert sorted(codes) == sorted(entry["code"] for entry in listing["errors"] if entry["code"])
    orders = (docs / "index.md").read_text().partition("## OrderError")[2].partition("##")[0]
    assert re.findall(r"\| \[(\w+)", orders) == ["OutOfStock", "Discontinued", "Backordered"]
    nav = yaml.safe_load((docs / "nav.yml").read_text())["nav"]
    assert {"Transient": ["errors/Transient.md", "errors/TimeoutError.md"]} in nav
    page = (docs / "errors/OutOfStock.md").read_text()
    assert "order 0007 needs 1,200 of 'tea' {today}" in page
    assert "Check order 7." in page


def test_names_that_differ_only_in_case_get_their_own_pages(project):
    project.generate(
        "errors: {HttpError: {message: m}, HTTPError: {message: m}, Index: {message: m}}"
    )
    pages = {path.name.lower() for path in (project.out / "docs/errors").iterdir()}
    assert len(pages - {"index.md"}) == 4
