"""One set of errors and bodies, for every language. `e` is the generated package."""

import json
import math
import random
import struct
from pathlib import Path

AWKWARD = [
    *("", "it's", '"quoted"', "both ' and \"", "back\\slash", "line\nbreak\t\r\x00\x1b\x7f"),
    *("é e\u0301 \u0301 日本 😀", "\u2028\u202e\xa0\xad\ufeff\ue000", "{braces} #", "</script>"),
    "9007199254740993",
]
INTEGERS = [0, 1, -1, 255, 1234567, 2**53 - 1, 2**53 + 1, -(2**63), 2**63 - 1]
FLOATS = [0.0, -0.0, 1.0, 0.5, 2.5, 100.0, 999.9, 1e-4, 1e-5, 1e15, 1e16, 1e22, 5e-324, 1.7e308]
FLOATS += [-1234567.125, math.inf, -math.inf, math.nan]


def errors(e):
    rng = random.Random(0)
    floats = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(10)]
    floats += [rng.uniform(-1, 1) * 10 ** rng.randint(-6, 18) for _ in range(20)]
    broken = [
        e.Violation(path=text, rule="is wrong", value="hunter2", shard="eu-7", type=n or None)
        for n, text in enumerate(AWKWARD)
    ]
    here, dead = e.Location("app.py", 42), e.Driver("launch", 2)
    return [
        *(e.Invalid(7, broken[:n], "eu-7") for n in (0, 1, 2, 3, 10, 11)),
        *(e.Checked(e.Report(worst=None), state, {state}) for state in e.State),
        e.Checked(e.Report(worst=broken[1], all={"a": broken[:2], "b'": []}), others={*e.State}),
        e.Checked(e.Report(worst=None, all={"a": broken[:1]})),
        *(e.Forbidden(text, AWKWARD[:n], "hunter2") for n, text in enumerate(AWKWARD)),
        e.Forbidden("ann", ["pay"], None),
        *map(e.Counted, INTEGERS),
        *map(e.Measured, FLOATS + floats),
        e.Held("a", None, b"", ("x", 1), (), {}, False, "", Path("a b")),
        e.Held(
            "b", "me", b"\0'\xff!", ("", -1), (1.0,), {1: True, 2: False}, True, "日本語", Path("/")
        ),
        e.Busy(),
        *(e.Wrapped(each, location=here) for each in (None, OSError("no disk"), e.Busy(), dead)),
        e.Wrapped(e.Wrapped(e.Invalid(7, broken[:1], "eu-7"), location=here), location=here),
        *(e.Refused("db", "no reason"), e.Refused.Closed("db"), e.Refused.Full("db", 1)),
        *(e.Timeout(), dead, e.Driver("launch", 1), e.Driver("launch", 9), e.Passed("as it is")),
    ]


def strange_bodies(e):
    """What another version or another service sends, each with the error that it is read as."""
    violation = {"path": "a", "rule": "b", "value": "<redacted>"}
    newer = violation | {"shard": "eu-7", "newer": 1}
    invalid = e.to_problem(e.Invalid(7, [], "eu-7"))
    checked = e.to_problem(e.Checked(e.Report(worst=None)))
    held = e.to_problem(e.Held("a", None, b"", ("x", 1), (), {}, False, "", Path("a")))

    def changed(body, **fields):
        return body | {"fields": body["fields"] | fields}

    return [
        (changed(invalid, violations=[violation]), "Invalid"),
        (changed(e.Invalid(7, [], "").to_dict(), violations=[newer]), "Invalid"),
        (changed(invalid, violations=[{"path": "a"}]), None),
        (changed(invalid, violations=[violation | {"path": 1}]), None),
        (changed(invalid, violations=["a"]), None),
        (changed(invalid, order="7"), None),
        (changed(checked, report={"worst": None}), "Checked"),
        (changed(checked, state="newer"), None),
        (changed(checked, others=["open", "newer"]), None),
        (changed(checked, report={"worst": None, "state": "OPEN"}), None),
        (changed(e.Checked(e.Report(worst=None)).to_dict(), state="newer"), None),
        *((changed(held, pair=pair), None) for pair in (["x"], ["x", 1, 2], [1, "x"])),
        (e.to_problem(e.Refused.Closed("db")) | {"case": "Newer"}, "Refused"),
        (invalid | {"error": "Melted", "code": "W99"}, None),
        (invalid | {"error": "Renamed"}, "Invalid"),
        ({"type": "https://example.org/wire/errors/Busy", "detail": "busy"}, "Busy"),
        ({"type": "https://example.org/other", "error": "Busy", "detail": "busy"}, None),
        ({"title": "Bad Gateway", "status": 502, "detail": None}, None),
    ]


def texts(e):
    """Each body as it is sent, with the name of its error."""
    sent = [
        (form(each), type(each).__name__)
        for each in errors(e)
        for form in (e.to_problem, e.Error.to_dict)
    ]
    return [(json.dumps(body), name) for body, name in sent + strange_bodies(e)]


def read(e, text):
    body = json.loads(text)
    return e.from_dict(body) if "message" in body else e.from_problem(body)
