"""Each bad catalog in diagnostics/ gives exactly the output beside it.

After a deliberate change, run with FAULTBOOK_UPDATE=1 and read the diff.
"""

import os
import shutil
from pathlib import Path

import pytest

CORPUS = sorted((Path(__file__).parent / "diagnostics").glob("*.yaml"))


@pytest.mark.parametrize("path", CORPUS, ids=lambda path: path.stem)
def test_exact_output(project, command, path):
    shutil.copy(path, project.folder / "catalog.yaml")
    status, output, errors = command("generate")
    if os.environ.get("FAULTBOOK_UPDATE"):
        path.with_suffix(".txt").write_text(errors)
    assert errors == path.with_suffix(".txt").read_text()
    assert (status, output, project.out.exists()) == (1, "", False)


def test_faults_in_several_files_come_in_one_run(project, command):
    project.catalog("include: parts/*.yaml\nerrors: {Gone: {message: '{a}'}}")
    project.write("parts/one.yaml", "package: other\nerrors: {Gone: {message: m}}")
    project.write("parts/two.yaml", "include: ../catalog.yaml\nerrors: {Lost: {}}")
    places = [line for line in command("generate")[2].splitlines() if ": error: " in line]
    assert places == [
        "catalog.yaml:3:27: error: `Gone` has no field `a`",
        "parts/one.yaml:1:1: error: only the main catalog can set `package`",
        "parts/one.yaml:2:10: error: `Gone` is declared twice",
        "parts/two.yaml:2:10: error: `Lost` needs a `message`",
    ]


def test_the_caret_allows_for_wide_characters_and_long_lines(project, command):
    project.catalog(f"errors:\n  A: {{doc: {'x' * 500}, message: '日本 {{b}}'}}")
    _, source, carets, *_ = command("generate")[2].splitlines()
    assert len(source) < 130
    assert carets.index("^") == source.index("{b}") + 2


def test_a_file_cannot_write_to_the_terminal(project, command):
    project.catalog('errors: {A: {message: m, "\\e[2Jkey": 1}}')
    errors = command("generate")[2]
    assert "[2Jkey" in errors
    assert "\x1b" not in errors
