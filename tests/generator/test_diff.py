"""`faultbook diff`."""

import pytest

OLD = """\
package: demo
retired_codes: [E0]
categories: {Storage: {bases: OSError}, Other: }
errors:
  Gone:
    code: E1
    category: Storage
    message: gone
    fields: {name: str, size: int}
  Failed: {message: failed, fields: {op: str, status: int}, number: 4, attributes: {most: 3}}
  Broken: {message: broken, poison: always, renamed_from: Bust}
  Unread: {transparent: true, source: {type: OSError, convert: true}}
statuses:
  api: {error: Failed, poisoned: Broken, values: {1: BUSY, 2: {name: FIRE, poison: true}}}
boundaries:
  calling: {from: Failed, to: Broken}
"""
BREAKING = [
    ("package: demo", "package: other", "catalog: package changed from demo to other"),
    ("  Gone:", "  Lost:", "Gone: removed; if Lost is its new name, add `renamed_from`"),
    (", Other: }", "}", "Other: removed"),
    (", renamed_from: Bust", "", "Broken: its former name Bust no longer works"),
    ("E1", "E2", "Gone: code changed from E1 to E2"),
    (", size: int", "", "Gone: field size removed"),
    ("size: int", "size: int, age: int", "Gone: required field age added"),
    ("size: int", "size: float", "Gone: field size changed type from int to float"),
    ("name: str, size: int", "size: int, name: str", "field order changed from (name, size) to"),
    ("size: int", "size: {type: int, keyword_only: true}", "from (name, size) to (name)"),
    ("size: int", "size: {type: int, sensitive: true}", "Gone: field size is now redacted"),
    ("category: Storage", "category: Other", "Gone: no longer derives from Storage"),
    ("{bases: OSError}", "", "Gone: no longer derives from OSError"),
    ("{bases: OSError}", "{bases: OSError, exit: 2}", "Gone: exit changed from 1 to 2"),
    ("message: gone", "message: gone\n    poison: always", "Gone: poison changed from source to"),
    ("1: BUSY", "1: {name: BUSY, poison: true}", "poison of status 1 changed from false to true"),
    ("1: BUSY", "1: BUSY, 3: {name: MELT, poison: true}", "status 3 added, and poisons"),
    ("1: BUSY, ", "", "checked(): status 1 removed"),
    ("error: Failed,", "error: Failed, check: ok,", "checked(): removed"),
    (", convert: true", "", "converting(): result for OSError changed from Unread to none"),
    (
        "to: Broken}",
        "to: Broken, statuses: {1: Other}}",
        "Failed with status 1 changed from Broken",
    ),
    ("retired_codes", "output: {helpers: []}\nretired_codes", "catalog: export by_code removed"),
    ("size: int", "size: {type: int, internal: true}", "Gone: field size is now internal"),
    ("message: gone", "message: gone\n    fix: {size: 1}", "size is given to the constructor in"),
    ("message: gone", "message: gone\n    args: fields", "args changed from message to fields"),
    ("number: 4", "number: 5", "Failed: number changed from 4 to 5"),
    ("op: str, status: int}", "op: str, status: int, n: {type: int, default: 0}}", "C parameters"),
    ("{most: 3}", "{}", "Failed: attribute most removed"),
    ("  calling:", "  dialing:", "calling(): removed"),
    (
        "statuses:",
        "  Absent: {message: m, source: {type: FileNotFoundError, convert: true}}\nstatuses:",
        "FileNotFoundError now becomes Absent, not Unread",
    ),
]
COMPATIBLE = [
    ("statuses:", "  Late: {message: late}\nstatuses:", "Late: added"),
    ("  Gone:", "  Lost:\n    renamed_from: Gone", "Gone: renamed to Lost"),
    ("message: gone", "message: vanished", "Gone: message reworded"),
    ("message: gone", "message: gone\n    deprecated: Use Lost.", "Gone: deprecated"),
    ("size: int", "size: int, age: {type: int, default: 0}", "Gone: optional field age added"),
    ("size: int", "size: {type: int, default: 0}", "Gone: field size is no longer required"),
    ("{bases: OSError}", "{bases: TimeoutError}", "Gone: now derives from TimeoutError"),
    ("{message: failed", "{code: E5, message: failed", "Failed: code changed from none to E5"),
    ("1: BUSY", "1: BUSY, 3: LATE", "checked(): status 3 added"),
]


def diff(project, command, old, new):
    status, output, _ = command(
        "diff", project.write("old.yaml", old), project.write("new.yaml", new)
    )
    return status, output.splitlines()


@pytest.mark.parametrize(("before", "after", "text"), BREAKING, ids=[row[2] for row in BREAKING])
def test_breaking(project, command, before, after, text):
    status, lines = diff(project, command, OLD, OLD.replace(before, after))
    assert status == 1
    assert any(line.startswith("breaking: ") and text in line for line in lines), lines


@pytest.mark.parametrize(
    ("before", "after", "text"), COMPATIBLE, ids=[row[2] for row in COMPATIBLE]
)
def test_compatible(project, command, before, after, text):
    status, lines = diff(project, command, OLD, OLD.replace(before, after))
    assert status == 0, lines
    assert any(line.startswith(f"compatible: {text}") for line in lines), lines


def test_a_retired_code_cannot_come_back(project, command):
    new = OLD.replace("[E0]", "[]").replace("{message: failed", "{code: E0, message: failed")
    assert (
        "breaking: catalog: the retired code E0 is used by Failed"
        in diff(project, command, OLD, new)[1]
    )


def test_a_renamed_parent_is_still_the_parent(project, command):
    new = OLD.replace("Storage", "Disk").replace("{bases:", "{renamed_from: Storage, bases:")
    assert diff(project, command, OLD, new)[1][-1] == "0 breaking, 1 compatible."


def test_no_change_and_no_catalog(project, command):
    assert diff(project, command, OLD, OLD) == (0, ["No changes."])
    assert diff(project, command, OLD, "errors: []")[0] == 2
