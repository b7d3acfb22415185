"""A project that was written for a release generates, and prints what it printed then."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECTS = sorted(path.parent for path in Path(__file__).parent.glob("*/program.py"))


@pytest.mark.parametrize("folder", PROJECTS, ids=lambda folder: folder.name)
def test_the_output_is_unchanged(tmp_path, folder):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    subprocess.run([sys.executable, "-m", "faultbook", "generate"], cwd=tmp_path, check=True)
    environment = os.environ | {"PYTHONPATH": "generated"}
    command = [sys.executable, "program.py"]
    shown = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert shown.splitlines() == (folder / "expected.txt").read_text().splitlines()
