"""Runs docs/one-error.md as its reader would. It needs Node, so `make test-example` runs it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.devices import ROOT
from support.manual import blocks, shell
from support.server import eventually

PAGE = "docs/one-error.md"
FILES = dict(re.findall(r'(?ms)^```\w+ title="(.+?)"\n(.*?)^```', (ROOT / PAGE).read_text()))
READERS_FILES = ("damage.py", "client.mts")


@pytest.mark.parametrize("name", [name for name in FILES if name not in READERS_FILES])
def test_what_it_quotes_is_in_the_source(name):
    pieces = re.split(r"(?m)^ *\.\.\.\n", FILES[name])
    assert re.search(".*".join(map(re.escape, pieces)), (ROOT / name).read_text(), re.DOTALL)


def test_the_error_reaches_the_client(tmp_path, monkeypatch):
    tools = [Path(sys.executable).parent, ROOT / "examples/service/node_modules/.bin"]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, tools)), prepend=os.pathsep)
    for folder in ("tests/fixtures/llama", "tests/triggers"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "catalog.yaml", tmp_path)
    (tmp_path / "damage.py").write_text(FILES["damage.py"])
    damage, serve = blocks(PAGE, "sh")[0].splitlines()
    subprocess.run(shlex.split(damage), cwd=tmp_path, check=True)

    # The page's port may be taken, so the server chooses a free one.
    command, log = shlex.split(serve.replace("8000", "0")), tmp_path / "log"
    with log.open("w") as file, subprocess.Popen(command, cwd=tmp_path, stderr=file) as server:

        def port():
            assert server.poll() is None, log.read_text()
            return re.search(r" at http://127.0.0.1:(\d+)/v1\n", log.read_text())

        try:
            client = FILES["client.mts"].replace("8000", eventually(port)[1])
            (tmp_path / "client.mts").write_text(client)
            session = blocks(PAGE, "console")[0]
            for line, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", session):
                done = shell(line, tmp_path)
                assert done.returncode == 0, done.stdout + done.stderr + log.read_text()
                assert shown in ("...\n", done.stdout)
        finally:
            server.terminate()
