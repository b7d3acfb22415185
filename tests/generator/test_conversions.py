"""Status tables, boundaries, `converting` and `context`."""

import asyncio
import enum
import inspect
import json
import pickle

import pytest


def outcome(boundary, error):
    with pytest.raises(BaseException) as caught, boundary:
        raise error
    return caught.value


def test_checked(shop):
    assert shop.checked("pay", 0) is None
    with pytest.raises(shop.TillError, match=r"pay: BUSY \(1\)") as caught:
        shop.checked("pay", enum.IntEnum("Status", "BUSY").BUSY)
    assert (type(caught.value.status), caught.value.help) == (int, "Finish the other sale.")
    with pytest.raises(shop.TillError, match=r"an unknown status \(99\)") as caught:
        shop.checked("pay", 99)
    assert (shop.status_name(caught.value), caught.value.help) == (None, "Call support.")


def test_a_table_with_many_successes_passes_the_status_on(shop):
    assert shop.printed("write", 12) == 12
    with pytest.raises(shop.PrinterError):
        shop.printed("write", -5)


@pytest.mark.parametrize(
    ("status", "name"),
    [(1, "PaymentFailed"), (2, "OutOfPaper"), (3, "Declined"), (16, "TillBroken")],
)
def test_a_boundary_picks_by_status(shop, status, name):
    source = shop.TillError("pay", status)
    error = outcome(shop.paying("visa"), source)
    assert (type(error).__name__, error.__cause__, error.poisoned) == (name, source, status == 16)


def test_the_help_of_a_status_survives_its_conversion(shop):
    busy = outcome(shop.paying("visa"), shop.TillError("pay", 1))
    assert busy.help == pickle.loads(pickle.dumps(busy)).help == "Finish the other sale."
    other = outcome(shop.paying("visa"), shop.TillError("pay", 99))
    assert other.help == shop.PaymentFailed("text").help


def test_a_status_of_one_table_means_nothing_in_another(shop):
    error = outcome(shop.paying(card="visa"), shop.PrinterError("print", 3))
    assert error.text == "paying with visa: print: 3"


def test_what_a_boundary_does_not_name_passes_unchanged(shop):
    for error in (ValueError(), KeyboardInterrupt(), shop.OutOfPaper()):
        assert outcome(shop.paying("visa"), error) is error


def test_no_conversion_hides_poison(shop):
    broken = shop.TillBroken("fire")
    assert outcome(shop.ignoring(), broken) is broken
    assert type(outcome(shop.ignoring(), shop.OutOfPaper())) is shop.Harmless
    wrapped = outcome(shop.outermost(), broken)
    assert wrapped.poisoned and pickle.loads(pickle.dumps(wrapped)).poisoned
    by_hand = shop.TimeoutError()
    assert shop.is_retryable(by_hand)
    by_hand.__cause__ = broken
    assert by_hand.poisoned and not shop.is_retryable(by_hand)


def test_nested_boundaries_convert_once(shop):
    inner = outcome(shop.outermost(), shop.OutOfPaper())
    assert outcome(shop.outermost(), inner) is inner
    unreadable = outcome(shop.converting(), PermissionError())
    assert outcome(shop.converting(), unreadable) is unreadable
    # A catalog error that happens to be an OSError is no raw OSError.
    timeout = shop.TimeoutError()
    assert outcome(shop.converting(), timeout) is timeout


def test_the_most_specific_conversion_wins(shop):
    assert type(outcome(shop.converting(), FileNotFoundError())) is shop.Absent
    error = outcome(shop.converting(), PermissionError(13, "denied", "a.txt"))
    assert (type(error), error.errno, error.filename) == (shop.Unreadable, 13, "a.txt")
    assert str(error) == "[Errno 13] denied: 'a.txt'"


def test_context_adds_fields(shop):
    with pytest.raises(shop.BadJson, match=r"^a\.json is not JSON: Expecting"):  # noqa: SIM117
        with shop.context(shop.BadJson, name="a.json"):
            json.loads("")


def test_context_refuses_a_wrong_call_before_anything_fails(shop):
    with pytest.raises(TypeError, match="no field 'nmae'"):
        shop.context(shop.BadJson, nmae="a")
    with pytest.raises(TypeError, match="needs the field 'name'"):
        shop.context(shop.BadJson)
    with pytest.raises(TypeError, match="declares no source"):
        shop.context(shop.OutOfPaper)


def test_a_conversion_in_a_skipped_module_records_that_modules_caller(shop):
    from shop_internals import call_within

    with pytest.raises(shop.PaymentFailed) as caught:
        call_within(shop.paying("visa"), lambda: shop.checked("pay", 1))
    assert caught.value.location == shop.Location(__file__, inspect.currentframe().f_lineno - 1)


def test_decorators_cover_the_whole_life_of_any_function(shop):
    boundary = shop.paying("visa")

    @boundary
    def generator():
        shop.checked("pay", (yield "first"))

    @boundary
    async def coroutine():
        await asyncio.sleep(0)
        shop.checked("pay", 2)

    @boundary
    async def stream():
        shop.checked("pay", (yield "first"))

    async def drain():
        running = stream()
        assert await running.asend(None) == "first"
        await running.asend(2)

    running = generator()
    assert (next(running), generator.__name__) == ("first", "generator")
    assert inspect.iscoroutinefunction(coroutine) and inspect.isasyncgenfunction(stream)
    for step in (
        lambda: running.send(2),
        lambda: asyncio.run(coroutine()),
        lambda: asyncio.run(drain()),
    ):
        with pytest.raises(shop.OutOfPaper):
            step()
