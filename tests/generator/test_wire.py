"""`to_dict`, `from_dict` and problem details."""

import json
import math
import pickle
from decimal import Decimal
from pathlib import Path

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
    assert (twin.price, str(twin)) == ("1.5", str(error)), "an outside type travels as its text"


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


def test_problem_details(shop):
    assert shop.to_problem(shop.OutOfStock(1, "tea", 2), instance="/orders/1") == {
        "type": "https://example.org/shop/errors/OutOfStock",
        "title": "OutOfStock",
        "status": 422,
        "detail": "order 0001 needs 2 of 'tea' {today}",
        "instance": "/orders/1",
        "help": "Check order 1.",
        "error": "OutOfStock",
        "code": "S001",
        "fields": {"order": 1, "item": "tea", "count": 2, "note": None},
    }


def test_problem_details_without_a_site_use_the_status_phrase(project):
    demo = project.build("errors: {Gone: {message: m, http: 404}}")
    problem = demo.to_problem(demo.Gone())
    assert (problem["type"], problem["title"]) == ("about:blank", "Not Found")
