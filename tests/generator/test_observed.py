"""The record of observed errors, which `make test-raises` holds the inferred ones against."""

import gc
import importlib
from contextlib import suppress
from pathlib import Path

from support.observed import compare, record

SOURCE = """
class Error(Exception): ...

def inner(): raise Error
def outer(): inner()

def keeps():
    try:
        inner()
    except Error as error:
        return error

def raises_later(): raise keeps()
def calls(hook): hook()
"""


def test_only_the_functions_that_an_error_left_are_recorded(project, monkeypatch, capsys):
    project.write("seen.py", SOURCE)
    monkeypatch.syspath_prepend(project.folder)
    seen, folder = importlib.import_module("seen"), project.folder / "records"
    record(seen.Error, "seen", folder, Path(__file__).parent)

    def hook():
        raise seen.Error

    for function in (seen.outer, seen.raises_later, lambda: seen.calls(hook)):
        with suppress(seen.Error):
            function()
    gc.collect()
    names = ["seen.inner", "seen.outer", "seen.raises_later"]
    assert sorted(next(folder.iterdir()).read_text().split()[::2]) == names
    functions = {name: {"raises": ["Error"], "complete": True} for name in names}
    assert compare(folder, functions)
    functions["seen.outer"]["raises"] = []
    assert not compare(folder, functions)
    assert "seen.outer is marked complete, but was seen to raise Error" in capsys.readouterr().out
