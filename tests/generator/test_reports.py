"""`--format`, and `diff --against`."""

import json
import subprocess

import pytest

OLD = """
output: {helpers: [fastapi]}
types:
  State: {enum: [open, closed]}
  Spot: {fields: {x: int, y: int}}
errors: {A: {message: m, fields: {state: State, spot: Spot}}}
"""


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return subprocess.check_output(["git", *identity, *arguments], text=True)


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("open, closed", "closed, open", "No changes."),
        ("x: int, y: int", "y: int, x: int", "No changes."),
        ("open, closed", "open", "breaking: State: value closed removed; code that uses or sends"),
        ("closed]", "closed, lost]", "breaking: State: value lost added; older clients read"),
        ("y: int", "y: str", "breaking: Spot: field y changed type from int to str"),
        ("y: int", "y: int, z: int", "breaking: Spot: required field z added"),
        ("y: int", "y: int, z: {type: int, default: 0}", "compatible: Spot: optional field z"),
        ("y: int", "y: {type: int, internal: true}", "breaking: Spot: field y is now internal"),
        ("{enum: [open, closed]}", "{fields: {a: int}}", "breaking: State: is now a record"),
        ("message: m", "message: m, detail: d", "compatible: A: detail reworded"),
    ],
)
def test_a_change_to_a_type(project, command, old, new, line):
    paths = project.catalog(OLD, "old.yaml"), project.catalog(OLD.replace(old, new))
    status, output, _ = command("diff", *paths)
    assert (status, output[: len(line)]) == (line.startswith("breaking"), line)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("y: int", "y: int, z: {type: int, default: 0}"),
        ("spot: Spot", "spot: Spot, z: {type: int, default: 0}"),
        ("{A: {", "{B: {renamed_from: [A], "),
        ("message: m", "message: m, cases: {First: f}"),
    ],
)
@pytest.mark.parametrize(("targets", "status"), [("{}", 0), ("{rust: rs}", 1)])
def test_what_breaks_only_rust(project, command, old, new, targets, status):
    text = OLD.replace("helpers: [fastapi]", f"targets: {targets}")
    paths = project.catalog(text, "old.yaml"), project.catalog(text.replace(old, new))
    found, output, _ = command("diff", *paths)
    assert (found, "Rust" in output) == (status, bool(status))


def test_against_a_commit(project, command, monkeypatch):
    project.catalog("include: [../parts/a*.yaml, ../parts/*.errors]", "api/catalog.yaml")
    project.write("parts/a b.yaml", "errors: {A: {message: m, guide: a.md}}")
    project.write("parts/a.md", "Read this.")
    project.write("parts/kept.errors", "errors: {Kept: {message: m}}")
    project.write("parts/gone.errors", "errors: {Gone: {message: m}}")
    assert command("diff", "api/catalog.yaml", "--against", "HEAD")[0] == 2
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "First"]):
        git(*arguments)
    assert command("diff", "--against", "HEAD", "api/catalog.yaml")[:2] == (0, "No changes.\n")
    (project.folder / "parts/gone.errors").unlink()
    project.write("parts/a b.yaml", "errors:\n  A: {message: m, guide: a.md, http: 404}")
    project.catalog("", "api/new.yaml")
    before = git("status", "--short")
    monkeypatch.chdir("api")
    assert command("diff", "--against", "HEAD", "--format", "github")[:2] == (
        1,
        "::error file=../parts/a b.yaml,line=2,endLine=2,col=3,endColumn=4,title=breaking"
        "::A: http changed from 500 to 404\n"
        "::error file=catalog.yaml,line=1,endLine=1,col=1,endColumn=1,title=breaking"
        "::Gone: removed\n",
    )
    assert "no commit `--help`" in command("diff", "--against=--help")[2]
    assert "there is no api/new.yaml at HEAD" in command("diff", "new.yaml", "--against", "HEAD")[2]
    assert "name two catalogs" in command("diff", "new.yaml")[2]
    monkeypatch.chdir("..")
    assert git("status", "--short") == before


def test_each_command_prints_only_its_findings(project, command):
    project.catalog("errors: {A: {message: m}}")
    project.write("code.py", "raise ValueError")

    def findings(*arguments):
        status, output, _ = command(*arguments, "--format", "json")
        return status, {(each["rule"], each["file"]) for each in json.loads(output)["findings"]}

    status, stale = findings("generate", "--check")
    assert (status, ("stale", "generated/demo/__init__.py") in stale) == (1, True)
    assert findings("generate") == findings("diff", "catalog.yaml", "catalog.yaml") == (0, set())
    assert findings("lint") == (1, {("bypass", "code.py"), ("never-raised", "catalog.yaml")})
    project.catalog("errors: {A: {}}")
    faults = {("catalog", "catalog.yaml")}
    assert (findings("generate"), findings("lint")) == ((1, faults), (2, faults))


def test_a_catalogs_text_stays_text(project, command):
    project.catalog('errors: {A: {message: m, "1%\\n::stop-commands::x": 1}}', "a,b c.yaml")
    [line] = command("generate", "a,b c.yaml", "--format", "github")[1].splitlines()
    assert line.startswith("::error file=a%2Cb c.yaml,line=2,")
    assert "`1%25%0A::stop-commands::x`%0Ahelp: " in line
    [run] = json.loads(command("generate", "a,b c.yaml", "--format", "sarif")[1])["runs"]
    place = run["results"][0]["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"], place["region"]["startLine"]) == (
        {"uri": "a%2Cb%20c.yaml"},
        2,
    )
