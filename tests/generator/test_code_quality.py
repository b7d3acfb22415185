"""Generated files pass the checks that hand-written ones would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

RULES = "B,C4,E,F,I,PIE,PTH,RET,RUF,SIM,UP,W"

# Each `ignore` names the error that its line must give; mypy reports one that is not needed.
USAGE = """
import shop_errors as e

def misuse(error: e.OutOfStock) -> str:
    e.OutOfStock(1, item="tea", count=2)
    e.OutOfStock(1, item="tea", cuont=2)  # type: ignore[call-arg]
    e.OutOfStock(1, "tea", "two")  # type: ignore[arg-type]
    e.OutOfStock(1, "tea")  # type: ignore[call-arg]
    e.OutOfStok  # type: ignore[attr-defined]
    e.context(e.BadJson, name="a")
    e.context(e.BadJson, nmae="a")  # type: ignore[call-overload]
    e.paying(card=4)  # type: ignore[arg-type]
    error.count = "two"  # type: ignore[assignment]
    error.cuont  # type: ignore[attr-defined]
    wrapped = e.paying("visa")(misuse)
    wrapped("text")  # type: ignore[arg-type]
    match error:
        case e.OutOfStock(_, item):
            return item
"""


@pytest.mark.parametrize("selection", [[], ["--select", RULES]], ids=["default", "strict"])
def test_ruff_finds_nothing(shop_project, selection):
    options = ["--isolated", "--no-cache", "--target-version", "py310", *selection]
    result = shop_project.run("ruff", "check", *options, "generated")
    assert result.returncode == 0, result.stdout


def test_the_formatter_changes_nothing(shop_project):
    result = shop_project.run("ruff", "format", "--isolated", "--no-cache", "--diff", "generated")
    assert result.returncode == 0, result.stdout


def test_mypy_accepts_the_code_and_refuses_wrong_fields(shop_project, tmp_path_factory):
    shop_project.write("usage.py", USAGE)
    cache = tmp_path_factory.getbasetemp() / "mypy"
    code = next(shop_project.out.glob("shop_errors*"))
    options = ["--strict", "--python-version", "3.10", "--cache-dir", cache]
    result = shop_project.run("mypy", *options, "usage.py", code, MYPYPATH="generated")
    assert result.returncode == 0, result.stdout


def test_the_generated_contracts_pass(shop_project):
    result = shop_project.run("pytest", "-q", "generated/tests/test_contracts.py")
    assert result.returncode == 0, result.stdout
    assert "skipped" not in result.stdout


def test_importing_loads_nothing_slow_and_no_feature(shop_project):
    script = "import sys, shop_errors; print(*sys.modules)"
    paths = os.pathsep.join(map(str, [shop_project.folder, shop_project.out]))
    command = [sys.executable, "-S", "-c", script]
    loaded = subprocess.check_output(command, env={"PYTHONPATH": paths}, text=True).split()
    assert not {"typing", "pathlib", "smtplib", "email", "decimal", "faultbook", "yaml"} & set(
        loaded
    )
    assert "shop_errors" in loaded


def test_it_runs_on_python_3_10(shop_project):
    versions = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    python = next(versions.glob("3.10.*/bin/python"), None) or shutil.which("python3.10")
    if python is None:
        pytest.skip("Python 3.10 is not installed")
    shop_project.write(
        "old.py",
        """
        import pickle, sys
        import shop_errors as e
        try:
            with e.context(e.Unreadable, path="p"):
                open("absent/file")
        except OSError as error:
            twin = e.from_dict(pickle.loads(pickle.dumps(error)).to_dict())
            print(sys.version_info[:2], twin.errno, twin.__notes__, e.to_problem(twin)["title"])
        """,
    )
    result = shop_project.run("old", python=python)
    assert result.stdout == "(3, 10) 2 ['path: p'] Unreadable\n", result.stderr
