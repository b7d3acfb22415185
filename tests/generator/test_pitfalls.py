"""Faults that other error libraries and generators have shipped."""

import contextlib
import html
import inspect
import json
import logging
import multiprocessing
import pickle
import re
import traceback

import markdown
import pytest

from faultbook.diagnostics import CatalogFailure

POOL_CATALOG = """
errors:
  Failed:
    message: "{name} failed {count} times: {source}"
    fields: {name: str, count: int}
    source: Exception
"""
WORKER = """
import threading
import demo

class NeedsTwo(Exception):
    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")

def work(kind):
    sources = {"plain": KeyError("k"), "locked": OSError(threading.Lock()), "odd": NeedsTwo(1, 2)}
    error = demo.Failed("job", 3, sources[kind])
    error.add_note("a note")
    raise error
"""


def fail_in_pool(project, kind):
    project.write("worker.py", WORKER)
    demo = project.build(POOL_CATALOG)
    import worker

    with multiprocessing.get_context("spawn").Pool(1) as pool, pytest.raises(demo.Failed) as caught:
        pool.apply_async(worker.work, [kind]).get(timeout=60)
    return caught.value


def test_an_error_arrives_whole_from_a_pool_worker(project):
    error = fail_in_pool(project, "plain")
    assert (error.name, error.count, str(error)) == ("job", 3, "job failed 3 times: 'k'")
    assert error.__notes__ == ["a note"]
    assert error.__cause__ is error.source
    assert type(error.source) is KeyError
    assert "worker.py" in str(error.__cause__.__cause__), "the worker's traceback is kept too"


@pytest.mark.parametrize(("kind", "text"), [("locked", "<unlocked _thread"), ("odd", "1 and 2")])
def test_a_source_that_cannot_be_pickled_degrades_to_its_text(project, kind, text):
    error = fail_in_pool(project, kind)
    assert str(error).startswith(f"job failed 3 times: {text}")
    assert str(error.__cause__).startswith(text)


@pytest.mark.parametrize(
    "base", ["KeyError", "OSError", "ImportError", "AttributeError", "SyntaxError", "StopIteration"]
)
def test_builtin_bases_leave_the_message_and_the_fields_alone(project, base):
    demo = project.build(f"""
        errors:
          Failed:
            message: "no {{name}} ({{errno}})"
            fields: {{name: str, errno: int}}
            bases: [{base}]
    """)
    error = demo.Failed("tea", 13)
    for each in (error, pickle.loads(pickle.dumps(error))):
        assert (str(each), each.name, each.errno) == ("no tea (13)", "tea", 13)
        assert traceback.format_exception_only(each) == ["demo.Failed: no tea (13)\n"]


def test_bases_that_python_cannot_combine_are_refused(project):
    with pytest.raises(CatalogFailure, match="cannot derive `Both` from `OSError` and `Attr"):
        project.generate("errors: {Both: {message: m, bases: [OSError, AttributeError]}}")
    assert not project.out.exists()


def test_errors_pass_through_contextmanager_and_into_sets(project):
    demo = project.build("errors: {Failed: {message: '{n}', fields: {n: 'list[int]'}}}")

    @contextlib.contextmanager
    def scope():
        yield

    with pytest.raises(demo.Failed) as caught, scope():
        raise demo.Failed([1])
    assert len({caught.value, caught.value, demo.Failed([1])}) == 2
    assert caught.value != demo.Failed([1])


def test_fields_may_take_any_name(project):
    names = "self class args field code help str type super message source location".split()  # noqa: SIM905
    demo = project.build(f"""
        errors:
          Failed:
            code: F1
            message: "{" ".join(f"{{{name}}}" for name in names)}"
            help: "{{help}}!"
            fields: {{{", ".join(f"{name}: int" for name in names)}}}
    """)
    error = demo.Failed(*range(len(names)))
    assert str(error) == "0 1 2 3 4 5 6 7 8 9 10 11"
    assert (error.self_, error.class_, error.args_, error.field, error.code_) == (0, 1, 2, 3, 4)
    assert (error.code, error.help, error.args) == ("F1", "5!", (str(error),))
    assert list(error.to_dict()["fields"]) == names
    assert demo.from_dict(error.to_dict()).class_ == 1


def test_the_structured_form_can_be_logged(project, caplog):
    demo = project.build(
        "errors: {Failed: {message: m, fields: {name: str, module: str, msg: str}}}"
    )
    data = demo.Failed("a", "b", "c").to_dict()
    assert not {"name", "module", "msg"} & data.keys()
    logging.getLogger("shop").error("failed", extra={"error": data})
    assert caplog.records[0].error["fields"] == {"name": "a", "module": "b", "msg": "c"}


@pytest.mark.parametrize(
    "word", ["On", "No", "null", "01000", "1.10", "0x10", "1e3", "2001-01-01", "~"]
)
def test_unquoted_words_stay_as_typed(project, word):
    demo = project.build(f"""
        errors:
          No:
            code: {word}
            message: {word}
            help: {word}
            fields:
              on:
                type: str
                default: {word}
    """)
    error = demo.No()
    assert (error.code, str(error), error.help, error.on) == (word,) * 4


def test_a_repeated_key_is_shown_at_both_lines(project):
    with pytest.raises(CatalogFailure, match=r"(?s)yaml:5:5: error: .*twice.*yaml:4:5: note"):
        project.generate("errors:\n  A:\n    message: one\n    message: two\n")


@pytest.mark.parametrize("message", ["{source}", "CUDA error: {source}", "{source} failed"])
def test_a_message_that_yaml_misreads_is_refused_with_the_cure(project, message):
    with pytest.raises(CatalogFailure, match=re.escape(f'quote it: "{message}"')):
        project.generate(f"errors:\n  A:\n    source: OSError\n    message: {message}\n")


def test_a_message_cut_by_a_comment_gives_a_warning(project):
    catalog = project.generate("errors:\n  A:\n    message: expert #3 is missing\n")
    assert [each.hint for each in catalog.warnings] == [
        'if it is part of the text, quote it: "expert #3 is missing"'
    ]
    assert not project.generate("errors:\n  A:\n    message: gone  # A comment.\n").warnings


@pytest.mark.parametrize(
    "text",
    [
        *('a """ b', 'ends in "', "ends in \\", "C:\\new\\N{x", '""""', "a | b", "list<T>"),
        *("<script>alert(1)</script>", "[a](javascript:b)", "*a* _b_ ~~c~~ &amp;", "``` x", "# a"),
        *("1. one", "- one", "--> a <!--", "a {: .b }", "![a](b)", "a `", "<http://a.b>"),
    ],
)
def test_text_stays_text(project, text):
    message = text.replace("{", "{{").replace("}", "}}")
    error = {"doc": text, "message": message, "help": message, "code": "A1"}
    fields = {"x": {"type": "int", "doc": text}}
    demo = project.build(
        json.dumps({"package": "demo", "errors": {"A": error | {"fields": fields}}})
    )
    assert inspect.getdoc(demo.A).split("\n")[0] == text
    assert str(demo.A(1)) == demo.A(1).help == text
    shown = html.escape(text, quote=False)
    page, index = (
        markdown.markdown(
            (project.out / "docs" / name).read_text(), extensions=["extra"], output_format="html"
        )
        for name in ("errors/A.md", "index.md")
    )
    page, index = (
        html.escape(html.unescape(re.sub(r"(?s)<!--.*?-->|<[^>]+>", "\0", each)), quote=False)
        for each in (page, index)
    )
    assert page.count(f"\0{shown}\0") >= 3, "the doc, the help and the field's doc"
    assert f"\0{shown}\n\0" in page, "the example message"
    assert f"\0{shown}\0" in index


def test_a_misspelt_field_is_found_by_mypy_and_by_lint(project, command):
    project.generate("errors: {Failed: {message: '{name}', fields: {name: str}}}")
    project.write("app.py", "import demo\n\ndef rare() -> None:\n    raise demo.Failed(nmae='a')\n")
    checked = project.run("mypy", "--strict", "app.py", MYPYPATH="generated")
    assert 'app.py:4: error: Unexpected keyword argument "nmae"' in checked.stdout
    status, output, _ = command("lint", "app.py")
    assert status == 1
    assert "app.py:4:23: error: `Failed` has no field `nmae`" in output


def test_a_converted_error_records_the_callers_line(project):
    demo = project.build("""
        errors:
          Failed: {message: "{location}", location: true, source: {type: OSError, convert: true}}
    """)

    @demo.converting()
    def decorated():
        (project.folder / "absent").read_text()

    with pytest.raises(demo.Failed) as by_block, demo.converting():
        line = inspect.currentframe().f_lineno + 1
        (project.folder / "absent").read_text()
    with pytest.raises(demo.Failed) as by_decorator:
        decorated()
    assert str(by_block.value) == f"{__file__}:{line}"
    assert str(by_decorator.value) == f"{__file__}:{line - 4}"


@pytest.mark.parametrize("helpers", ["", "output: {helpers: []}\n"])
@pytest.mark.parametrize(
    ("keys", "status"), [("exit: 75", 75), ("exit: 75, code: Q7", 75), ("code: Q7", 1), ("", 1)]
)
def test_an_uncaught_system_exit_ends_with_the_declared_status(project, helpers, keys, status):
    demo = project.build(f"{helpers}errors: {{Quit: {{message: m, bases: SystemExit, {keys}}}}}")
    project.write("app.py", "import demo\nraise demo.Quit")
    assert project.run("app").returncode == status
    assert demo.Quit.code == ("Q7" if "Q7" in keys else None)


def test_a_task_queue_rebuilds_an_error_from_its_args(project):
    demo = project.build("""
        categories: {Queued: {args: fields}}
        errors:
          Full: {category: Queued, message: "disk {name} is full", fields: {name: str}}
          Closed: {category: Queued, message: "{host}:{port}", fields: {host: str, port: int}}
          Usual: {parents: Full, args: message}
          Denied: {category: Queued, message: m, fields: {pin: {type: str, sensitive: true}}}
    """)
    for error in (demo.Full(name="sda"), demo.Closed("db", port=5432)):
        twin = type(error)(*json.loads(json.dumps(error.args)))
        assert (str(twin), vars(twin)) == (str(error), vars(error))
    assert (demo.Usual("a").args, demo.Denied("1").args) == (("disk a is full",), ("<redacted>",))


def test_a_field_that_a_traceback_prints_is_no_place_for_a_secret(project):
    fields = "{text: {type: str, sensitive: true}}"
    with pytest.raises(CatalogFailure, match="`SyntaxError` prints its `text`"):
        project.generate(f"errors: {{A: {{message: m, bases: SyntaxError, fields: {fields}}}}}")


@pytest.mark.parametrize("hold", [lambda error: [error], OSError], ids=["list", "source"])
def test_nested_errors_are_pickled_twice_at_most(project, hold):
    demo = project.build("errors: {A: {message: m, fields: {inner: object}}}")

    class Counted:
        count = 0

        def __reduce__(self):
            Counted.count += 1
            return int, ()

    error = demo.A(Counted())
    for _ in range(16):
        error = demo.A(hold(error))
    assert type(pickle.loads(pickle.dumps(error))) is demo.A
    assert Counted.count == 2


def test_a_subclass_may_use_any_private_name(project):
    project.write("own.py", "import demo\nclass Own(demo.A): ...")
    demo = project.build("errors: {A: {message: 'no {x}', help: h, http: 404, fields: {x: int}}}")
    from own import Own

    names = "message status fields help http assigned received values was_poisoned wrap".split()  # noqa: SIM905
    error = Own(1)
    vars(error).update({f"_{name}": "mine" for name in names})
    for each in (error, pickle.loads(pickle.dumps(error))):
        assert (str(each), each.help, demo.http_status(each)) == ("no 1", "h", 404)
        assert (each.to_dict()["fields"], each.poisoned, each._assigned) == (
            {"x": 1},
            False,
            "mine",
        )


def test_a_class_answers_for_its_statuses(shop):
    assert (shop.http_status(shop.OutOfStock), shop.exit_code(shop.OutOfStock)) == (422, 65)
    assert (shop.is_retryable(shop.Transient), shop.http_status(KeyError)) == (True, 500)


def test_text_cannot_reorder_a_page_or_a_terminal(project, command):
    marks = "".join(map(chr, [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]))
    error = dict.fromkeys(["doc", "message", "help"], f"a{marks}`b{marks}`")
    project.generate(json.dumps({"package": "demo", "errors": {"A": error}}))
    shown = b"".join(project.files().values()).decode() + command("explain", "A")[1]
    assert set(marks).isdisjoint(shown)
