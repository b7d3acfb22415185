import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from .devices import ROOT, python


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())


def editions(*pages, languages=("python",)):
    """Gives a test each `page`, and that of each release whose examples were different."""
    found = {}
    for page in pages:
        for path in [ROOT / page, *sorted(ROOT.glob(f"released/*/examples/{page}"))]:
            if any(code := [blocks(path, language) for language in languages]):
                found.setdefault((page, repr(code)), str(path.relative_to(ROOT)))
    # A page whose examples are not found would pass without running any.
    assert {page for page, _ in found} == set(pages)
    return pytest.mark.parametrize("page", found.values())


def run_python(block, folder, **options):
    script = folder / "example.py"
    script.write_text(f"import os; os.chdir({str(folder)!r})\n{block}")
    done = python(script, **options)
    assert done.returncode == 0, block + done.stderr
    return done.stdout


def run_examples(page, folder, **options):
    """Run each Python block of a page as a script in `folder`, and give what each prints."""
    printed = [run_python(block, folder, **options) for block in blocks(page, "python")]
    assert printed
    return printed


def shell(line, folder, stdin=""):
    """Run a line as a reader would, with this environment's commands on the path."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "input": stdin, "timeout": 240}
    return subprocess.run(line, shell=True, capture_output=True, text=True, **options)
