"""Cases: named variants of one error."""

import json
import pickle
import traceback
from pathlib import Path

import pytest

CATALOG = """
output: {helpers: []}
errors:
  Bad:
    code: B1
    message: "bad: {reason}"
    fields: {reason: str}
    cases:
      Empty: it is empty
      Long: {message: "it has {count} parts", fields: {count: int}}
  Lost:
    message: lost
    source: OSError
    cases: {Twice: "lost again: {source}"}
boundaries:
  reading: {from: OSError, to: Lost.Twice}
"""


def test_a_case_is_its_error_with_the_reason_filled_in(shop):
    error = shop.BadOrder.TooHeavy(7, 31.25, Path("B7"))
    reason = "it weighs 31.2 kg, on B7"
    sent = shop.from_dict(json.loads(json.dumps(error.to_dict())))
    for each in (error, pickle.loads(pickle.dumps(error)), sent):
        assert (type(each), each.case, each.code) == (shop.BadOrder.TooHeavy, "TooHeavy", "S010")
        assert (str(each), each.reason) == (f"order 7 is refused: {reason}", reason)
        assert (each.help, each.shelf) == ("Take out 31.25 kg.", Path("B7"))
    assert traceback.format_exception_only(error)[0].startswith("shop_errors.BadOrder.TooHeavy: ")
    plain = shop.BadOrder(7, reason)
    assert (plain.case, str(plain), shop.by_code("S010")) == (None, str(error), shop.BadOrder)


@pytest.mark.parametrize("change", [{"case": "Newer"}, {"case": "code"}, {"case": "TooHeavy"}])
def test_a_reader_that_cannot_make_the_case_gets_the_error(shop, change):
    data = shop.BadOrder.Empty(7).to_dict() | change
    error = shop.from_dict(data)
    assert (type(error), error.reason, error.to_dict()) == (
        shop.BadOrder,
        "it has no {items}",
        data,
    )


def test_a_reason_does_not_show_a_client_what_is_internal(shop):
    problem = shop.to_problem(shop.BadOrder.TooHeavy(7, 2.0, Path("B7")))
    assert problem["detail"] == "order 7 is refused: it weighs 2.0 kg, on <redacted>"
    assert (problem["case"], "B7" in str(problem)) == ("TooHeavy", False)
    assert type(shop.from_problem(problem)) is shop.BadOrder.TooHeavy


def test_a_boundary_can_lead_to_a_case(project):
    demo = project.build(CATALOG)
    with pytest.raises(demo.Lost.Twice, match=r"^lost again: no$"), demo.reading():
        raise OSError("no")


def test_each_case_has_its_own_trigger_and_tools_know_it(project, command):
    project.write("app.py", "import demo\ndef fail():\n    raise demo.Bad.Long(2)\ndemo.Bad.Lnog")
    scenarios = [f"def trigger_bad__{case}(): fail()\n" for case in ("empty", "long")]
    project.write("tests/triggers/all.py", "from library import fail\n" + "".join(scenarios))
    project.write("library.py", "import demo\ndef fail(): raise demo.Bad.Long(2)")
    project.generate(CATALOG)
    shown = project.run("pytest", "-q", "generated/tests").stdout
    assert "1 failed, 7 passed, 1 skipped" in shown and "::test_bad__empty - " in shown
    assert "def trigger_bad__long" in (project.out / "docs/errors/Bad.md").read_text()
    findings = command("lint", "app.py")[1]
    assert "`Bad.Empty` is never raised" in findings and "`Bad.Long` is never" not in findings
    assert "did you mean `Bad.Long`?" in findings
    assert "bad: it has {count} parts" in command("explain", "B1.Long")[1]
    old = project.catalog(CATALOG.replace("      Empty: it is empty\n", ""), "old.yaml")
    assert command("diff", old, "catalog.yaml")[:2] == (
        0,
        "compatible: Bad.Empty: added\n0 breaking, 1 compatible.\n",
    )
    assert "breaking: Bad.Empty: removed" in command("diff", "catalog.yaml", old)[1]
