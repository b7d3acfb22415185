"""How generated classes behave."""

import copy
import inspect
import pickle
import sys
import traceback
from pathlib import Path

import pytest


class Hostile:
    def __str__(self):
        raise RuntimeError

    __repr__ = __str__


def test_fields_go_by_position_or_keyword_and_inherited_defaults_move_back(shop):
    assert list(inspect.signature(shop.Backordered).parameters) == [
        *("order", "item", "count", "note", "days")
    ]
    error = shop.OutOfStock(7, "tea", count=1200)
    assert str(error) == "order 0007 needs 1,200 of 'tea' {today}"
    assert repr(error) == "OutOfStock(order=7, item='tea', count=1200, note=None)"
    with pytest.raises(TypeError, match="positional"):
        shop.Backordered(7, "tea", 1, None, 3)


def test_settings_are_inherited_but_codes_are_not(shop):
    error = shop.Backordered(7, "tea", 1)
    assert isinstance(error, TimeoutError)
    assert (shop.exit_code(error), shop.http_status(error), shop.is_retryable(error)) == (
        65,
        422,
        True,
    )
    assert (error.code, error.help) == (None, "Wait some days.")
    assert shop.OutOfStock(7, "tea", 1).help == "Check order 7."
    other = ValueError()
    assert (shop.exit_code(other), shop.http_status(other), shop.is_retryable(other)) == (
        1,
        500,
        False,
    )


def test_the_message_is_made_when_read_from_the_fields_as_they_are(shop):
    class Counted(str):
        reads = 0

        def __repr__(self):
            Counted.reads += 1
            return "counted"

    error = shop.OutOfStock(7, Counted(), 1)
    assert Counted.reads == 0
    error.count = 2
    assert str(error) == "order 0007 needs 2 of counted {today}"


def test_formatting_never_raises(shop):
    error = shop.OutOfStock(None, Hostile(), "many")
    assert str(error) == "order None needs many of <unprintable Hostile> {today}"
    assert "<unprintable Hostile>" in repr(error)
    error.item = [error]
    assert str(error).startswith("order None needs many of [OutOfStock(")
    assert error.to_dict()["fields"]["item"][0]["fields"]["item"] == "..."
    error.count = 10**5000
    del error.order
    assert "<unprintable int>" in str(error)


def test_args_is_the_message_and_can_be_assigned(shop):
    error = shop.TimeoutError()
    assert error.args == ("timed out",)
    error.args = (f"while paying: {error.args[0]}",)
    assert str(pickle.loads(pickle.dumps(error))) == "while paying: timed out"


def test_help_can_be_replaced_for_one_error(shop):
    error = shop.OutOfStock(7, "tae", 1)
    error.help = "Did you mean tea?"
    assert pickle.loads(pickle.dumps(error)).help == "Did you mean tea?"


def test_a_source_of_the_wrong_type_does_not_hide_the_error(shop):
    assert str(shop.Wrapped("only text")) == "while shopping: only text"


def test_sensitive_fields_show_nowhere(shop):
    secret = "hunter2"
    error = shop.BadLogin("ann", secret)
    outer = shop.Wrapped(error)
    noted = shop.Unreadable(OSError("no"), token=secret)
    texts = [str(error), repr(error), error.args, error.help, error.to_dict(), outer.to_dict()]
    texts += [shop.to_problem(error), traceback.format_exception(outer), noted.__notes__]
    assert secret not in str(texts)
    assert "<redacted>" in str(error)
    assert error.password == pickle.loads(pickle.dumps(error)).password == secret


def test_mutable_defaults_are_not_shared(shop):
    first, second = (shop.Everything(0.5, Path("a"), (), 3, 1) for _ in range(2))
    first.tags.append("changed")
    assert (second.tags, second.counts, second.home) == (["new"], {}, Path("/srv/shop"))


def test_a_field_does_not_hide_the_builtin_that_makes_a_default(project):
    demo = project.build("""
        errors:
          Failed:
            message: m
            fields:
              set: str
              float: str
              tags: {type: "set[str]", default: []}
              limits: {type: "dict[str, float]", default: {most: .inf}}
    """)
    error = demo.Failed("a", "b")
    assert (error.tags, error.limits) == (set(), {"most": float("inf")})


def test_match(shop):
    match shop.Backordered(7, "tea", 2, days=3):
        case shop.OutOfStock(order, "tea", count):
            assert (order, count) == (7, 2)
        case _:
            pytest.fail("no pattern matched")


def test_copies_keep_everything_and_share_no_notes(shop):
    error = shop.Unreadable(FileNotFoundError(2, "gone", "a.txt"), path="a")
    error.extra = lambda: None
    twin, deep = copy.copy(error), copy.deepcopy(error)
    twin.add_note("more")
    assert error.__notes__ == deep.__notes__ == ["path: a"]
    assert twin.source is error.source and twin.extra is error.extra
    assert deep.source is deep.__cause__ is not error.source
    assert deep.extra is error.extra
    assert (deep.errno, deep.filename, str(deep)) == (2, "a.txt", str(error))


def test_an_error_in_a_cycle_pickles(shop):
    error = shop.Legacy("text")
    error.response = {"error": error}
    twin = pickle.loads(pickle.dumps(error))
    assert twin.response["error"] is twin


def test_a_stored_pickle_keeps_opening(shop_project):
    stored = (
        "cshop_errors{}\n_allocate\n(cshop_errors\nBadLogin\n(ttR(dVuser\nVann\nsVpassword\nVx\nsb."
    ).format("._state" if (shop_project.out / "shop_errors").is_dir() else "")
    assert pickle.loads(stored.encode()).user == "ann"


def test_a_located_error_records_its_caller(shop):
    from shop_internals import call

    class Subclass(shop.PaymentFailed):
        def __init__(self):
            super().__init__("no")

    line = inspect.currentframe().f_lineno + 1
    made = [shop.PaymentFailed("no"), call(shop.PaymentFailed, "no"), Subclass()]
    assert {error.location for error in made} == {shop.Location(__file__, line)}
    assert str(shop.PaymentFailed("no", location=shop.Location("a.py", 3))) == "no at a.py:3"


def test_look_up_by_code(shop):
    assert shop.by_code("S001") is shop.OutOfStock
    with pytest.raises(KeyError):
        shop.by_code("S000")


def test_former_names_and_deprecated_errors_warn_at_the_caller(shop):
    with pytest.warns(DeprecationWarning) as warned:
        assert shop.SoldOut is shop.OutOfStock
        shop.Discontinued(1, "tea", 1)
    assert [(str(each.message), each.filename) for each in warned] == [
        ("shop_errors.SoldOut is now called OutOfStock", __file__),
        ("Discontinued is deprecated: Use OutOfStock.", __file__),
    ]
    assert "SoldOut" not in shop.__all__
    assert not hasattr(shop, "NeverExisted")


def test_a_feature_is_imported_on_first_use(project):
    project.write("mailer.py", "class MailError(Exception): pass")
    demo = project.build("""
        features: {mail: }
        errors:
          Bounced: {code: M1, feature: mail, message: bounced, bases: mailer.MailError}
          Failed: {feature: mail, message: m, source: {type: mailer.MailError, convert: true}}
    """)
    with pytest.raises(KeyError), demo.converting():
        raise KeyError
    exec("from demo import *", {})
    assert "mailer" not in sys.modules
    assert issubclass(demo.by_code("M1"), sys.modules["mailer"].MailError)
    assert type(pickle.loads(pickle.dumps(demo.Bounced()))) is demo.Bounced
    with pytest.raises(demo.Failed), demo.converting():
        raise sys.modules["mailer"].MailError


def test_a_feature_that_is_not_installed_fails_only_when_used(project):
    demo = project.build("""
        features: {mail: }
        errors: {Bounced: {code: M1, feature: mail, message: bounced, bases: not_installed.Error}}
    """)
    data = {"error": "Bounced", "code": "M1", "message": "bounced", "fields": {}}
    assert demo.from_dict(data).to_dict() == data
    with pytest.raises(ModuleNotFoundError, match="not_installed"):
        demo.Bounced()
