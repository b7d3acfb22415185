"""Written against 0.1.0, which printed expected.txt and, given `store`, stored.json."""

import base64
import copy
import json
import pickle
import sys
import threading
import warnings
from pathlib import Path

import depot_errors as e


def caught(boundary, error):
    try:
        with boundary:
            raise error
    except e.Error as made:
        return made


def samples():
    reworded = e.Short("tea", 1200, pin="1234", sizes={(2, 3): b"\xff"})
    reworded.args, reworded.help = ("reworded",), "Ask."
    newer = {"error": "Future", "code": "D9", "message": "new", "fields": {"a": 1}}
    return [
        e.Short("tea", 1200, class_="top"),
        reworded,
        e.Unread(FileNotFoundError(2, "gone", "a"), Path("a"), location=e.Location("a.py", 3)),
        caught(e.lifting(), e.Failed("raise", 1)),
        caught(e.lifting(), e.Failed("raise", 2)),
        e.Plain("one", 2),
        e.from_dict(newer),
    ]


def show(error):
    print(type(error).__name__, error.code, error, error.args, error.help, error.poisoned)
    print(" ", e.exit_code(error), e.http_status(error), e.is_retryable(error), error.to_dict())


if sys.argv[1:] == ["store"]:
    unsendable = e.Lost(OSError(threading.Lock()))
    pickles = [base64.b64encode(pickle.dumps(each)).decode() for each in (*samples(), unsendable)]
    stored = {"pickles": pickles, "dicts": [each.to_dict() for each in samples()]}
    Path("stored.json").write_text(json.dumps(stored, indent=1) + "\n")

stored = json.loads(Path("stored.json").read_text())
*loaded, unsendable = [pickle.loads(base64.b64decode(each)) for each in stored["pickles"]]
for error in (
    *samples(),
    *map(copy.deepcopy, samples()),
    *loaded,
    *map(e.from_dict, stored["dicts"]),
):
    show(error)
print(str(unsendable).startswith("lost: <unlocked"), loaded[1].pin, loaded[2].__notes__)
print(repr(samples()[0]), e.to_problem(samples()[0], instance="/1"))
print(e.by_code("D1").__match_args__, e.status_name(e.Failed("a", 2)), e.checked("a", 0))
print(type(caught(e.converting(), OSError())), caught(e.context(e.Lost), KeyError("k")))
with warnings.catch_warnings(record=True, action="always") as warned:
    print(e.Lacking is e.Short, warned[0].message, isinstance(e.lifting(), e.Boundary))
