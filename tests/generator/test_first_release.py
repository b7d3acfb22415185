"""The catalogs, pickles and wire bodies that a user of 0.1.0 stored still open whole."""

import base64
import json
import pickle
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "released" / "0.1.0"
STORED = json.loads((FOLDER / "stored.json").read_text())
CATALOGS = sorted(FOLDER.glob("catalogs/*.yaml"))


@pytest.fixture
def depot(project):
    return project.build((FOLDER / "catalog.yaml").read_text())


@pytest.fixture
def unpickled(depot):
    return [pickle.loads(base64.b64decode(each)) for each in STORED["pickles"]]


@pytest.mark.parametrize("path", CATALOGS, ids=lambda path: path.stem)
def test_a_catalog_generates_without_a_warning(project, path):
    assert project.generate(path.read_text()).warnings == []


def test_pickles_and_wire_bodies_give_the_errors_that_were_stored(depot, unpickled):
    names = ["Short", "Short", "Unread", "Lost", "Lost", "Plain", "Error"]
    for name, data, error in zip(names, STORED["dicts"], unpickled[:-1], strict=True):
        for each in (error, depot.from_dict(data)):
            assert type(each) is getattr(depot, name)
            assert (str(each), each.code) == (data["message"], data["code"])
            assert each.poisoned is data.get("poisoned", False)
            assert each.to_dict() == data


def test_pickles_keep_what_the_wire_leaves_out(depot, unpickled):
    _, reworded, unread, busy, _, plain, _, unsendable = unpickled
    assert (reworded.args, reworded.help, reworded.pin) == (("reworded",), "Ask.", "1234")
    assert reworded.sizes == {(2, 3): b"\xff"}
    assert unread.location == depot.Location("a.py", 3)
    assert unread.__notes__ == ["path: a", "location: a.py:3"]
    assert (busy.help, busy.__cause__.status) == ("Wait.", 1)
    assert plain.args == ("one", 2)
    assert str(unsendable).startswith("lost: <unlocked")
