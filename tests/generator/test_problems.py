"""Problem details: what a client is sent, and what it makes of them."""

import json
from dataclasses import make_dataclass
from datetime import UTC, datetime, timedelta

import pytest

CATALOG = """
errors:
  Short:
    code: E1
    title: Out of stock
    http: 409
    message: "{left} left on {shelf}"
    help: Look on {shelf}.
    fields: {left: int, shelf: {type: str, internal: true}}
  Unread: {transparent: true, source: OSError, bases: OSError, location: true}
  Bad: {message: "{name} is bad: {source}", fields: {name: str}, source: Exception}
  Many: {message: "failed: {all}", fields: {all: "list[object]"}}
  Quoted: {message: "because {reason}", fields: {reason: str}}
  Free: {freeform: true}
  Busy:
    message: busy
    fields:
      wait: {type: object, header: Retry-After}
      who: {type: str | None, default: null, header: X-Who}
boundaries:
  quoting: {from: OSError, to: {error: Quoted, with: {reason: "{source}"}}}
"""


@pytest.fixture
def demo(project):
    return project.build(CATALOG)


def test_the_body(shop):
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


def test_the_title_is_the_declared_one_or_the_status_phrase(demo):
    problems = map(demo.to_problem, [demo.Short(1, "a"), demo.Free()])
    assert [(each["type"], each["title"]) for each in problems] == [
        ("about:blank", "Out of stock"),
        ("about:blank", "Internal Server Error"),
    ]


@pytest.mark.parametrize("ending", ["docs", "docs/", "docs/#errors", "docs?v=3"])
def test_the_page_is_below_the_path_of_the_url(project, ending):
    demo = project.build(f"url: https://example.com/{ending}\nerrors: {{Late: {{message: m}}}}")
    assert demo.to_problem(demo.Late())["type"] == "https://example.com/docs/errors/Late"


def test_nothing_of_the_server_reaches_a_client(demo):
    source = FileNotFoundError(2, "gone", "/srv/private")
    with pytest.raises(demo.Quoted) as quoted, demo.quoting():
        raise source
    reworded = demo.Bad("a", source)
    reworded.args = (f"again: {reworded}",)
    errors = [demo.Short(1, "/srv/private"), demo.Unread(source), reworded, demo.Free(source)]
    errors += [
        demo.Many([source, {"a": demo.Bad("a", source)}]),
        demo.Bad("b", demo.Unread(source)),
    ]
    errors.append(demo.Many([make_dataclass("Attempt", ["error"])(source)]))
    # A freeform error travels as its text alone, which nothing marks as private.
    sent_on = [each.to_dict() for each in errors if type(each) is not demo.Free]
    errors += [demo.from_dict(each) for each in sent_on]
    errors += [demo.from_dict(each | {"code": "E9", "error": "New"}) for each in sent_on]
    for error in (*errors, quoted.value):
        assert "/srv/private" in json.dumps(demo.to_problem(error, internal=True))
        sent = json.dumps(demo.to_problem(error))
        assert not [word for word in ("/srv/private", "rrno", __file__) if word in sent], sent
    problem = demo.to_problem(errors[0])
    assert (problem["detail"], problem["fields"]) == ("1 left on <redacted>", {"left": 1})


def test_the_file_that_a_builtin_base_adds_to_its_text_stays_out(project):
    demo = project.build("""
        base: {name: Error, freeform: true}
        errors: {Disk: {bases: [OSError]}, Grammar: {bases: [SyntaxError]}}
    """)
    for error in (demo.Disk(2, "gone", "/srv/private"), demo.Grammar("m", ("private", 1, 1, ""))):
        assert "private" in demo.to_problem(error, internal=True)["detail"]
        assert demo.to_problem(error)["detail"] == "Internal Server Error"
    assert demo.to_problem(demo.Disk("too slow"))["detail"] == "too slow"


def test_a_client_gets_the_same_class_back(demo):
    for error in (demo.Short(1, "a"), demo.Unread(OSError("a")), demo.Bad("a", KeyError())):
        problem = json.loads(json.dumps(demo.to_problem(error)))
        twin = demo.from_problem(problem)
        assert (type(twin), str(twin), twin.help) == (
            type(error),
            problem["detail"],
            problem.get("help"),
        )
        assert demo.to_problem(twin) == problem
    assert demo.from_problem(demo.to_problem(demo.Short(1, "a"))).shelf is None
    assert demo.from_problem(demo.to_problem(demo.Short(1, "a"), internal=True)).shelf == "a"


def test_another_services_problem_becomes_the_root(demo):
    error = demo.from_problem({"title": "Bad Gateway", "status": 502, "code": 7, "error": {}})
    assert (type(error), str(error), demo.http_status(error)) == (demo.Error, "Bad Gateway", 502)
    for junk in (None, [], "text"):
        with pytest.raises(ValueError, match="problem details"):
            demo.from_problem(junk)


@pytest.mark.parametrize(
    ("wait", "text"),
    [
        (3, "3"),
        (0.2, "1"),
        (timedelta(minutes=1), "60"),
        (datetime.max, "9999-12-31T23:59:59.999999"),
        (datetime(2030, 1, 2, tzinfo=UTC), "Wed, 02 Jan 2030 00:00:00 GMT"),
        ("a\r\nSet-Cookie: é", "a%0D%0ASet-Cookie: %C3%A9"),
    ],
)
def test_a_field_fills_a_header(demo, wait, text):
    assert demo.http_headers(demo.Busy(wait)) == {"Retry-After": text}


READER = """
url: https://example.org/d
errors:
  Denied: {code: W1, http: 403, message: "no {name}", fields: {name: str}}
  Typed: {code: W2, message: m, fields: {n: int, mode: 'Literal["on", "off"]'}}
"""
DENIED = {"error": "Denied", "code": "W1", "status": 403, "fields": {"name": "n"}}
TYPED = {"error": "Typed", "code": "W2", "title": "T"}


def test_a_member_that_is_absent_or_of_the_wrong_type_is_passed_over(project):
    demo = project.build(READER)
    addressed = DENIED | {"error": None, "type": "https://example.org/d/errors/Denied"}
    for body, expected in [
        (DENIED | {"title": "Forbidden", "detail": None}, ("Denied", 403, "no n")),
        (addressed, ("Denied", 403, "no n")),
        ({"title": "Bad", "status": 422, "detail": [{"loc": ["q"]}]}, ("Error", 422, "Bad")),
        ({"status": 404}, ("Error", 404, "")),
        ({"title": "T", "status": True}, ("Error", 500, "T")),
        ({"title": "T", "status": 0}, ("Error", 500, "T")),
        (TYPED | {"fields": {"n": 1, "mode": "on"}}, ("Typed", 500, "m")),
        (TYPED | {"fields": {"n": "abc", "mode": "on"}}, ("Error", 500, "T")),
        (TYPED | {"fields": {"n": 1, "mode": "zzz"}}, ("Error", 500, "T")),
    ]:
        error = demo.from_problem(body)
        assert (type(error).__name__, demo.http_status(error), str(error)) == expected


@pytest.mark.parametrize("order", [1, -1])
def test_the_type_is_the_address_of_the_errors_own_page(project, order):
    pages = {"Index": "Index-", "Timeout": "Timeout", "TimeOut": "TimeOut-"}
    errors = ", ".join(f"{name}: {{message: m}}" for name in list(pages)[::order])
    demo = project.build(f"url: https://example.org/d\nerrors: {{{errors}}}")
    for name, page in pages.items():
        problem = demo.to_problem(getattr(demo, name)())
        assert problem["type"] == f"https://example.org/d/errors/{page}"
        assert (project.out / f"docs/errors/{page}.md").read_text().startswith(f"# {name}\n")
        assert type(demo.from_problem(problem)).__name__ == name
