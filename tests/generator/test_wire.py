"""`to_dict` and `from_dict`."""

import json
import math
import pickle
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest


def travel(errors, error):
    return errors.from_dict(json.loads(json.dumps(error.to_dict(), allow_nan=False)))


def test_the_wire_form(shop):
    assert shop.BadLogin("ann", "x").to_dict() == {
        "error": "BadLogin",
        "code": "S003",
        "message": "ann cannot log in with           <redacted>",
        "fields": {"user": "ann", "password": "<redacted>"},
    }


def test_fields_come_back_with_their_types(shop):
    fields = {
        "ratio": math.inf,
        "path": Path("a/b"),
        "sizes": (1, 2),
        "mode": 3,
        "raw": b"\0\xff",
        "pair": ("a", Path("b")),
        "tags": ["x"],
        "counts": {1: {"a", "b"}},
        "anything": [1],
    }
    error = shop.Everything(**fields, price=Decimal("1.5"), other=shop.OutOfStock(1, "tea", 2))
    twin = travel(shop, error)
    assert {name: getattr(twin, name) for name in fields} == fields
    assert (type(twin.other), twin.other.item) == (shop.OutOfStock, "tea")
    assert (twin.price, str(twin)) == (Decimal("1.5"), str(error))


def test_sources_locations_and_poison_come_back(shop):
    error = shop.Absent(FileNotFoundError(2, "gone", "a.txt"))
    twin = travel(shop, error)
    assert (twin.location, twin.source.errno, str(twin)) == (error.location, 2, str(error))
    assert twin.__cause__ is twin.source
    twin = travel(shop, shop.Wrapped(shop.TillError("pay", 16)))
    assert (twin.source.status, twin.poisoned) == (16, True)
    twin = travel(shop, shop.BadJson("a", json.JSONDecodeError("bad", "", 0)))
    assert twin.to_dict()["fields"]["source"]["error"] == "JSONDecodeError"


@pytest.mark.parametrize(
    "change",
    [
        {"error": "Future", "code": "S999"},
        {"code": "S999"},
        {"error": "Future", "code": None},
        {"error": "from_dict", "code": None},
        {"fields": {"order": 1}},
    ],
)
def test_an_unknown_error_becomes_the_root_and_loses_nothing(shop, change):
    data = shop.OutOfStock(1, "tea", 2).to_dict() | change | {"poisoned": True, "later": [1]}
    error = shop.from_dict(data)
    assert type(error) is shop.ShopError
    assert (error.code, str(error), error.poisoned) == (data["code"], data["message"], True)
    assert pickle.loads(pickle.dumps(error)).to_dict() == data


def test_a_newer_form_of_a_known_error_keeps_its_class_and_its_additions(shop):
    fields = {"order": 1, "item": "tea", "count": 2, "note": None, "aisle": 9}
    data = {"error": "Renamed", "code": "S001", "message": "reworded", "fields": fields}
    error = shop.from_dict(data)
    assert (type(error), str(error)) == (shop.OutOfStock, "reworded")
    assert error.to_dict() == data


def test_an_older_form_gets_its_new_name_and_the_defaults(shop):
    fields = {"order": 1, "item": "tea", "count": 2}
    error = shop.from_dict({"error": "SoldOut", "code": None, "message": "m", "fields": fields})
    assert (type(error), error.note) == (shop.OutOfStock, None)
    data = shop.Everything(0.5, Path("a"), (), 3, 1).to_dict()
    del data["fields"]["tags"]
    assert shop.from_dict(data).tags == ["new"]


@pytest.mark.parametrize(
    "data",
    [
        None,
        [],
        {},
        {"error": "A"},
        {"error": "A", "message": "m", "code": 1},
        {"error": "A", "message": "m", "fields": []},
    ],
)
def test_other_data_is_refused(shop, data):
    with pytest.raises(ValueError, match="to_dict"):
        shop.from_dict(data)


@pytest.mark.parametrize(
    "junk",
    [
        None,
        5,
        "text",
        [[]],
        {"a": 1},
        {"fields": 1},
        {"error": "UnicodeDecodeError", "errno": []},
        {"error": "ExceptionGroup"},
        {"error": "SystemExit"},
    ],
)
def test_fields_of_the_wrong_type_do_not_crash_the_reader(shop, junk):
    for error in (shop.Everything(0.5, Path("a"), (), 3, 1), shop.Absent(FileNotFoundError())):
        data = error.to_dict()
        data["fields"] = dict.fromkeys(data["fields"], junk)
        assert str(shop.from_dict(data)) == str(error)


SHAPES = """
import dataclasses, decimal, enum, pydantic

class Colour(enum.Enum):
    RED = "r"

@dataclasses.dataclass
class Price:
    amount: decimal.Decimal
    tags: tuple[str, ...]

class Order(pydantic.BaseModel):
    sizes: set[int]
"""
TRIPS = {
    "str | bytes": [b"\xff\x10", b"text", "abcd", "a b"],
    "list[bytes | Path]": [[b"abcd", Path("abcd")]],
    "float | str": [math.inf, "inf", 1.5],
    "dict[bytes, str]": [{b"\x80": "a"}],
    "dict[float, int]": [{1.5: 1, math.inf: 2}],
    "dict[bool, str]": [{False: "a"}],
    "dict[tuple[int, int], str]": [{(2, 3): "a"}],
    "dict[tuple[Path, str], int]": [{(Path("a"), "b"): 1}],
    "dict[int | str | None, int]": [{1: 1, "1": 2, "a": 3, None: 4, "None": 5}],
    "dict[str, int]": [{"1": 1, "'a'": 2}],
    "dict[uuid.UUID, decimal.Decimal]": [{UUID(int=7): Decimal("1.50")}],
    "dict[decimal.Decimal, int]": [{Decimal("1.10"): 1}],
    "datetime.date | None": [date(2030, 1, 2), None],
    "datetime.datetime": [datetime(2030, 1, 2, 3, tzinfo=UTC)],
    "datetime.timedelta": [timedelta(0), timedelta(days=100), timedelta(seconds=-1.5)],
}


@pytest.mark.parametrize("kind", TRIPS)
def test_a_value_comes_back_equal_and_of_its_own_type(project, kind):
    demo = project.build(f"errors: {{A: {{message: m, fields: {{x: '{kind}'}}}}}}")
    for value in TRIPS[kind]:
        assert repr(travel(demo, demo.A(value)).x) == repr(value)


def test_enums_dataclasses_and_models_travel_as_json_does(project):
    project.write("shapes.py", SHAPES)
    fields = "{colour: shapes.Colour, price: shapes.Price, order: shapes.Order}"
    demo = project.build(f"errors: {{A: {{message: m, fields: {fields}}}}}")
    from shapes import Colour, Order, Price

    error = demo.A(Colour.RED, Price(Decimal(2), ("a",)), Order(sizes={1}))
    sent = {"colour": "r", "price": {"amount": "2", "tags": ["a"]}, "order": {"sizes": [1]}}
    assert error.to_dict()["fields"] == sent
    assert repr(travel(demo, error)) == repr(error)


@pytest.mark.parametrize("change", [{"code": "S999"}, {"fields": {"password": "hunter2"}}, {}])
def test_a_secret_that_a_sender_left_in_is_redacted(shop, change):
    data = {"error": "BadLogin", "code": "S003", "message": "ann with 'hunter2'"}
    data |= {"fields": {"user": "ann", "password": "hunter2"}} | change
    outer = {"error": "New", "message": f"while: {data['message']}", "fields": {"source": data}}
    for error in map(shop.from_dict, (data, outer)):
        shown = [error, str(error), error.to_dict(), shop.to_problem(error, internal=True)]
        assert "hunter2" not in repr(shown)
        assert "<redacted>" in str(error)


@pytest.mark.parametrize("depth", [100, 3000])
def test_a_long_chain_of_sources_is_cut_short(shop, depth):
    error, data = shop.TillBroken("fire"), None
    for _ in range(depth):
        error = shop.Wrapped(error)
        data = {"error": "Wrapped", "code": None, "message": "m", "fields": {"source": data}}
    twin = travel(shop, error)
    assert (type(twin.source.source), twin.poisoned) == (shop.Wrapped, True)
    assert str(twin).startswith("while shopping: " * 50)
    assert type(shop.from_dict(data).source) is shop.Wrapped


def test_an_error_with_a_handwritten_constructor_keeps_its_text_and_types(project):
    project.write(
        "mixins.py",
        """
        class Own(Exception):
            def __init__(self, line):
                self.line, self.sizes = line, (1, 2)

            def __str__(self):
                return f"line {self.line}"
        """,
    )
    mixin = "{class: mixins.Own, replaces: [constructor, message]}"
    demo = project.build(f"errors: {{A: {{mixin: {mixin}, fields: {{sizes: 'tuple[int, ...]'}}}}}}")
    twin = travel(demo, demo.A(7))
    assert (type(twin), str(twin), twin.sizes) == (demo.A, "line 7", (1, 2))


def test_a_base_with_a_code_of_its_own_keeps_it_off_the_wire(project):
    demo = project.build("errors: {E: {code: NET7, freeform: true, bases: urllib.error.HTTPError}}")
    error = demo.E("https://example.com/x", 503, "Busy", {}, None)
    assert (error.code, error.status, demo.to_problem(error)["code"]) == (503, 503, "NET7")
    twin = travel(demo, error)
    assert (type(twin), str(twin), twin.to_dict()["code"]) == (demo.E, str(error), "NET7")


def test_received_data_cannot_grow_without_bound(project):
    fields = "{pin: {type: object, sensitive: true}, wait: datetime.timedelta}"
    demo = project.build(f"errors: {{A: {{message: m, fields: {fields}}}}}")
    pieces = ["<redacted>"[a:b] for a in range(10) for b in range(a + 1, 11)]
    data = {"error": "New", "message": "red", "fields": {"pin": pieces, "wait": "PT1e999990S"}}
    assert str(demo.from_dict(data)) == "<redacted>"
    assert demo.from_dict(data | {"error": "A"}).wait == "PT1e999990S"


def test_a_group_keeps_its_poison_and_its_members(project):
    demo = project.build("""
        errors:
          Wrap: {message: "{source}", source: Exception, retryable: true}
          Dead: {code: D1, message: dead, poison: always}
          Unread: {transparent: true, source: {type: OSError, convert: true}}
    """)
    error = demo.Wrap(ExceptionGroup("g", [demo.Dead(), ValueError("v")]))
    twin = demo.from_dict(json.loads(json.dumps(error.to_dict())))
    assert [(each.poisoned, demo.is_retryable(each)) for each in (error, twin)] == [
        (True, False)
    ] * 2
    assert repr(twin.source) == "ExceptionGroup('g', [Dead(), ValueError('v')])"
    with pytest.raises(ExceptionGroup) as caught, demo.converting():
        raise ExceptionGroup("g", [FileNotFoundError(), KeyError()])
    assert [type(each) for each in caught.value.exceptions] == [demo.Unread, KeyError]


def test_an_integer_too_long_to_print_travels(project):
    demo = project.build("""
        output: {helpers: [telemetry]}
        errors: {Huge: {message: "{id}", fields: {id: int}}}
    """)
    error = demo.Huge(10**5000)
    assert demo.from_dict(json.loads(json.dumps(error.to_dict()))).id == error.id
    assert hex(error.id) in demo.otel_attributes(error)["faultbook.fields.id"]


def test_many_secrets_cost_no_more_than_their_number(project):
    """Counted in lines run, since a clock is not steady."""
    demo = project.build("errors: {A: {message: m, fields: {key: {type: str, sensitive: true}}}}")

    def cost(count):
        inner = {"error": "A", "message": "m", "fields": {"key": "k"}}
        data = inner | {"fields": {"key": "k", "all": [inner] * count}}
        data |= {f"member{n}": "text" for n in range(count)}
        lines = []
        sys.settrace(trace := lambda *_: lines.append(None) or trace)
        try:
            demo.from_dict(data)
        finally:
            sys.settrace(None)
        return len(lines)

    assert cost(400) < 4.5 * cost(100)
