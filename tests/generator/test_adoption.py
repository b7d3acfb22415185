"""Replacing a library's hand-written classes without breaking its callers."""

import pickle
import re
import sys
from pathlib import Path

import pytest
import yaml

from faultbook.tools.adopt import draft

LEGACY = '''
import json

class LibError(OSError):
    """The root.

    It has two paragraphs.
    """

class ConnectionError(LibError): ...
class Timeout(LibError): ...
class ConnectTimeout(ConnectionError, Timeout): ...
class BadUrl(LibError, ValueError): ...

class NotFound(LibError):
    code = "L404"

    def __init__(self, name: str, tries: int = 1, *, hint=None):
        super().__init__(f"no {name!r} in {tries:,} tries {{sic}}")
        self.name = name
        self.tries = tries

class BadBody(LibError, json.JSONDecodeError):
    retry = True

    def __init__(self, *args):
        json.JSONDecodeError.__init__(self, *args)

class LibWarning(DeprecationWarning): ...

def helper(): ...
'''


def test_a_freeform_error_acts_as_a_builtin_does(shop):
    for args in [(), ("one",), ("one", 2)]:
        error = shop.Legacy(*args, response=5)
        twin = pickle.loads(pickle.dumps(error))
        assert (str(twin), twin.args, twin.response) == (str(Exception(*args)), args, 5)
    assert repr(shop.Legacy("one")) == "Legacy('one')"
    assert shop.from_dict(shop.Legacy("one", 2).to_dict()).to_dict()["message"] == "('one', 2)"


def test_a_class_can_stand_outside_the_root(shop):
    assert issubclass(shop.LowStock, UserWarning)
    assert not issubclass(shop.LowStock, shop.ShopError)


def test_mixins_add_methods_and_replace_the_constructor_or_the_message(shop):
    assert shop.OutOfPaper().shout() == "OUT OF PAPER"
    parsed = pickle.loads(pickle.dumps(shop.Parsed("7: no tea")))
    assert (parsed.number, str(parsed), parsed.args) == (7, "no tea", ("no tea",))
    assert (str(shop.Counted(1)), shop.Counted(2).args) == ("1 item", ("2 items",))
    assert str(shop.Recounted(2)) == "counted 2 again"


def test_a_users_subclass_constructs_and_pickles(project):
    demo = project.build("errors: {Gone: {code: G1, message: 'no {name}', fields: {name: str}}}")
    project.write(
        "users.py",
        """
        import demo

        class Same(demo.Gone): ...

        class Own(demo.Gone):
            __slots__ = ("shelf",)

            def __init__(self, shelf):
                super().__init__("tea")
                self.shelf = shelf

        class Free(demo.Error): ...
        """,
    )
    import users

    same, own, free = pickle.loads(
        pickle.dumps([users.Same("a"), users.Own(4), users.Free("b", 1)])
    )
    assert (type(same), str(same), str(own), own.shelf) == (users.Same, "no a", "no tea", 4)
    assert (type(free), free.args) == (users.Free, ("b", 1))
    assert type(demo.from_dict(own.to_dict())) is demo.Gone
    assert free.to_dict()["error"] == "Free"


def test_one_module_inside_an_existing_package(project):
    project.write("src/lib/__init__.py", "from .errors import Gone")
    project.write("src/lib/_mixins.py", "class Extra:\n    answer = 42")
    project.generate("""
        package: lib.errors
        output: {dir: ., layout: module, code: src, docs: manual/errors, tests: false}
        errors: {Gone: {message: gone, mixin: lib._mixins.Extra}}
    """)
    assert (project.folder / "manual/errors/index.md").exists()
    assert sorted(path.name for path in project.folder.iterdir()) == [
        *(".faultbook.json", "catalog.yaml", "manual", "src")
    ]
    sys.path.insert(0, str(project.folder / "src"))
    import lib

    assert (lib.Gone.__module__, lib.Gone.answer) == ("lib.errors", 42)


def test_init_drafts_existing_classes_and_lists_the_rest(project, command, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    path = project.write("legacy.py", LEGACY)
    status, output, _ = command("init", "--from", "legacy")
    assert status == 0
    assert output.splitlines()[2:5] == [
        "Not carried over:",
        "  helper: not an exception; move it, and `reexport` it",
        "  BadBody: `__init__`; move to a `mixin` with `replaces: constructor`",
    ]
    old = sys.modules["legacy"]
    path.unlink()
    new = project.build()
    assert new is not old
    for name, cls in vars(old).items():
        if isinstance(cls, type):
            ancestry = [c.__name__ for c in getattr(new, name).__mro__ if c.__name__[0] != "_"]
            assert ancestry == [c.__name__ for c in cls.__mro__]
    for name, args in [
        ("ConnectTimeout", (110, "slow")),
        ("BadUrl", ("a",)),
        ("NotFound", ("a", 1000)),
    ]:
        before, after = getattr(old, name)(*args), getattr(new, name)(*args)
        assert (str(after), after.args, after.errno) == (str(before), before.args, before.errno)
    assert (new.by_code("L404"), new.BadBody.retry) == (new.NotFound, True)


REAL = '''
import typing as t

LIMITS = {"a": (1, 2)}
WORD = "1e3"

class Base(Exception):
    """The root.

    :param message: What went wrong, in words that go on for so long that they need a second line.
    :param shelf: Where.
    """

    exit_code = 1

    def __init__(self, message: str, shelf: t.Optional[int] = None, *, word=WORD):
        super().__init__(message)
        self.message = message
        self._shelf = shelf
        self.word = word

class _Private(Base):
    exit_code = 2
    kinds = frozenset({"a"})

class Closed(Base):
    def __init__(self):
        super().__init__("it is {closed}", 3)

class Named(Base):
    def __init__(self, name, shelf: t.Optional[int] = None):
        super().__init__(f"no {name!r}", shelf)
        self.name = name

class First(Base):
    def __init__(self, option, message: str):
        Base.__init__(self, message)
        self.option = option

class Exit(RuntimeError):
    def __init__(self, code: int = 0):
        self.exit_code = code

class Formatted(Exception):
    fmt = "unspecified"

    def __init__(self, **kwargs):
        Exception.__init__(self, self.fmt.format(**kwargs))
        self.kwargs = kwargs

class NoData(Formatted):
    fmt = "no data for {path}"

class Sent(Formatted):
    fmt = "cannot send: {error}"

    def __init__(self, request=None, **kwargs):
        self.request = request
        super().__init__(**kwargs)

for _each in (Base, Closed, Named, First, Exit, Formatted, NoData, Sent):
    _each.__module__ = "public"
'''
CALLS = [
    *('Base("a", 2, word="b")', '_Private(message="a")', "Closed()", 'Named("a", shelf=1)'),
    *('First("-a", "bad")', "Exit(3)", "Formatted(a=1)", 'NoData(path="p", more=2)'),
    'Sent("request", error="late")',
    'type("Own", (Formatted,), {"fmt": "my {word}"})(word="text")',
]


def test_init_carries_over_what_real_libraries_have(project, command, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    path = project.write("real.py", REAL)
    assert "Not carried over" not in command("init", "--from", "real")[1]
    old = sys.modules["real"]
    path.unlink()
    new = project.build()
    for call in CALLS:
        before, after = (eval(call, vars(module).copy()) for module in (old, new))
        names = [
            "args",
            "__module__",
            *vars(before),
            *{"exit_code", "kinds", "fmt"} & {*dir(before)},
        ]
        assert [getattr(after, n) for n in names] == [getattr(before, n) for n in names], call
        assert str(after) == str(before)
    assert (new.LIMITS, new.WORD, new.Exit(code=2).exit_code) == (old.LIMITS, old.WORD, 2)
    assert ("_Private" in new.__all__, "LIMITS" in new.__all__) == (False, True)
    assert "need a\n        second line.\n    :param shelf: Where." in new.Base.__doc__
    assert "\n- `shelf`: Where.\n" in (project.out / "docs/errors/Base.md").read_text()
    project.write("public.py", "from real import *")
    result = project.run("pytest", "-q", "generated/tests/test_contracts.py")
    assert result.returncode == 0, result.stdout


def test_a_name_that_only_a_newer_helper_has_stays_the_catalogs(project):
    demo = project.build("output: {layout: module}\nerrors: {from_problem: {message: mine}}")
    assert str(demo.from_dict(demo.from_problem().to_dict())) == "mine"


def test_a_mixin_finishes_what_the_constructor_stored(project):
    project.write(
        "mine.py",
        """
        class Counting:
            def __post_init__(self):
                self.count = len(self.items)
        """,
    )
    demo = project.build("""
        output: {reexport: mine.Counting}
        errors:
          A:
            message: m
            fields: {items: "list[int]"}
            mixin: {class: mine.Counting, post_init: true}
          B: {parents: A, fix: {items: [1, 2]}}
    """)
    assert (demo.A([1]).count, demo.B().count, demo.from_dict(demo.B().to_dict()).items) == (
        1,
        2,
        [1, 2],
    )
    assert issubclass(demo.B, demo.Counting) and "Counting" not in demo.__all__


@pytest.mark.parametrize(
    "module",
    [
        "argparse",
        "configparser",
        "http.client",
        "json",
        "shutil",
        "smtplib",
        "subprocess",
        "tarfile",
        "urllib.error",
        "yaml",
        "jinja2.exceptions",
    ],
)
def test_a_draft_of_real_code_generates(project, command, monkeypatch, module):
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert command("init", "--from", module)[0] == 0
    status, _, errors = command("generate")
    assert (status, errors) == (0, "")


@pytest.mark.parametrize(
    ("module", "text"), [("absent", "cannot import"), ("math", "no exception")]
)
def test_a_module_that_cannot_be_drafted_leaves_no_file(project, command, module, text):
    status, _, errors = command("init", "--from", module)
    assert (status, text in errors, list(project.folder.iterdir())) == (2, True, [])


@pytest.fixture
def drafted(project, command, monkeypatch):
    """Drafts a module. Returns what `init` listed, the old module and the generated one."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(source):
        path = project.write("legacy.py", source)
        status, output, errors = command("init", "--from", "legacy")
        assert status == 0, errors
        old = sys.modules["legacy"]
        path.unlink()
        return output, old, project.build()

    return run


def test_constructors_that_only_store_or_format_need_no_edit(drafted):
    listed, old, new = drafted("""
        import attrs, dataclasses

        class Base(Exception):
            code = None

        @dataclasses.dataclass
        class Late(Base):
            job: str
            tries: int = 1
            tags: list[str] = dataclasses.field(default_factory=list)

        @attrs.define
        class Lost(Base):
            job: str
            tries: int = 1

        class Stores(Base):
            def __init__(self, path, help):
                #: Where.
                self.path = path
                self.help = help

        class NotFound(Base):
            code = 404

        class Missing(KeyError, Base):
            def __init__(self, key):
                super().__init__(f"no {key}")

        class Parse(Base):
            def __init__(self, line: int, message: str | None = None):
                self._line = line
                if message is None:
                    message = "bad"
                super().__init__("%s at %d" % (message, line))

            @property
            def line(self):
                return self._line

        class TooLate(Parse):
            def __init__(self, line: int):
                super().__init__(line, "late")

        class Odd(Parse):
            def __init__(self, line: int, char):
                super().__init__(line, "odd {!r}".format(char) + "!")
    """)
    assert "Not carried over" not in listed
    calls = ['Late("j", 2, [])', 'Lost("j", 2)', 'Stores("p", "h")', 'Missing("it\'s")']
    for call in [*calls, "Parse(3)", "TooLate(3)", 'Odd(3, "x")']:
        before, after = (eval(call, vars(module).copy()) for module in (old, new))
        assert (str(after), after.args) == (str(before), before.args)
    assert (new.Late("j", 2).tries, new.Lost("j").tries, new.TooLate(3).line) == (2, 1, 3)
    assert (new.NotFound.code, new.Stores("p", help="h").help) == (404, "h")
    assert ("path: Where." in new.Stores.__doc__, new.Late.__doc__) == (True, None)
    errors = yaml.safe_load(Path("catalog.yaml").read_text())["errors"]
    assert errors["TooLate"] == {"parents": ["Parse"], "fix": {"message": "late"}}


DIFFERENT = '''
import enum, dataclasses, typing
try:
    from simplejson import JSONDecodeError
except ImportError:
    from json import JSONDecodeError

class Kind(enum.Enum):
    SERVER, NETWORK = 1, 2

class Base(Exception):
    def __init__(self, message: str):
        super().__init__(message)
        self.kind = Kind.SERVER

class Network(Base):
    def __init__(self, message: str):
        super().__init__(message)
        self.kind = Kind.NETWORK

class Pool(Exception):
    def __init__(self, pool, message: str):
        self.pool, = (pool,)

class Held(Exception):
    def __init__(self, pool):
        """Keeps the pool."""
        super().__init__("held")
        self.pool = pool

    def __reduce__(self):
        return Held, (None,)

class Same(Exception):
    def __init__(self, name: str):
        super().__init__(f"no {name}")
        self.name = name

    def __reduce__(self):
        return Same, (self.name,)

class Hook(Exception):
    later: int

    def __init__(self, call: typing.Callable[[int], None], count: int = 0):
        self.call = call

@dataclasses.dataclass
class Equal(Exception):
    name: str

class Undecodable(Base, JSONDecodeError): ...
class Swapped(ValueError, Base): ...
class Twice(Exception): code = "same"
class Inherits(Twice): ...
'''


def test_nothing_differs_in_silence(drafted):
    listed = drafted(DIFFERENT)[0]
    for subject, words in [
        ("Network", "what it stores as `kind`"),
        ("Pool", "`__init__`; move to a `mixin`"),
        ("Held", "`__reduce__`; move to a `mixin`"),
        ("Held", "the docstring of its `__init__`"),
        ("Hook", "the type hint of `call` is now `"),
        ("Hook", "the type hint of `later`"),
        ("Hook", "`args` was ('call',), and is now ('call', 0)"),
        ("Hook", "the text was 'call', and is now"),
        ("Equal", "no longer equal"),
        ("Undecodable", "`simplejson.JSONDecodeError` or `json.JSONDecodeError`"),
        ("Swapped", "its bases are in another order"),
        ("Base", "a later base's `__init__` no longer runs"),
        ("Same", "a caller's subclass that skips its `__init__`"),
        ("Inherits", "the class attribute `code` was 'same', and is now None"),
    ]:
        assert re.search(rf"(?m)^  [\w, ]*\b{subject}\b[\w, ]*: .*{re.escape(words)}", listed), (
            words
        )
    assert "Same: `__reduce__`" not in listed
    assert f"#   {listed.splitlines()[3].strip()}\n" in Path("catalog.yaml").read_text()


def test_a_draft_lists_the_positions_that_a_pattern_loses(drafted):
    listed = drafted("""
        import dataclasses

        class Refused(Exception):
            __match_args__ = ("args",)

        @dataclasses.dataclass
        class Late(Exception):
            job: str
    """)[0]
    assert "  Refused: a `case` pattern no longer matches ('args',) by position" in listed
    assert listed.count("`case` pattern") == 1


def test_the_proof_sees_a_draft_that_is_wrong(drafted, monkeypatch):
    entry = draft.Draft._entry
    wrong = {"message": "a {name}", "doc": "Other.", "bases": ["KeyError"]}
    monkeypatch.setattr(draft.Draft, "_entry", lambda *a, **k: entry(*a, **k) | wrong)
    listed = drafted('''
        class Gone(ValueError):
            """It is gone."""
            def __init__(self, name: str):
                super().__init__(f"no {name}")
    ''')[0]
    for words in ("was 'no name', and is now 'a name'", "docstring differs", "from `ValueError`"):
        assert words in listed


def test_an_entry_that_would_not_generate_is_left_behind(drafted):
    listed, _, new = drafted("""
        class Base(Exception): ...

        class Wide(Base):
            def __init__(self, name: str):
                super().__init__(f"{name:>5000}")
    """)
    assert ("Wide: `__init__`" in listed, issubclass(new.Wide, new.Base)) == (True, True)


@pytest.mark.parametrize("sources", [["lib"], ["lib.base", "lib.deep.net", "lib.disk"]])
def test_several_modules_or_a_whole_package(project, command, monkeypatch, sources):
    monkeypatch.setattr(sys, "path", list(sys.path))
    child = "from lib.compat import Root, Outside\nclass Timeout(Root, Outside): ..."
    for name, text in {
        "__init__": "",
        "__main__": "class Ran(Exception): ...\nopen('ran', 'w')",
        "script": "open('ran', 'w')",
        "base": "class Root(Exception): ...",
        "compat": "from lib.base import Root\nfrom json import JSONDecodeError as Outside",
        "deep/__init__": "",
        "deep/net": child,
        "disk": child,
        "optional": "import absent\nclass Unseen(Exception): ...",
    }.items():
        project.write(f"lib/{name}.py", text)
    status, listed, _ = command("init", *(word for each in sources for word in ("--from", each)))
    catalog = project.generate()
    assert (status, list(catalog.classes)) == (0, ["Root", "Timeout", "DiskTimeout"])
    assert catalog.classes["Timeout"].bases == ("lib.compat.Outside",)
    assert f"`from {catalog.package} import DiskTimeout as Timeout`" in listed
    assert ("lib.optional: not read" in listed, Path("ran").exists()) == (sources == ["lib"], False)


def test_an_exception_group_is_listed_and_the_rest_is_still_compared(drafted):
    listed, _, new = drafted("""
        class Base(Exception): ...
        class Many(Base, ExceptionGroup): ...

        class Late(Base):
            def __init__(self, job: str, tries: int = 1):
                self.job, self.tries = job, tries
    """)
    assert "Many: a catalog cannot hold an exception group" in listed
    assert ("not compared" in listed, hasattr(new, "Many")) == (False, False)


def test_a_path_in_place_of_a_module_is_explained(project, command, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    project.write("src/shelf/faults.py", "class Torn(Exception): ...")
    status, _, errors = command("init", "--from", "src/shelf/faults.py")
    assert (status, "a module's name, such as shelf.faults" in errors) == (2, True)


def test_a_field_that_no_repr_showed_stays_hidden(drafted):
    _, _, errors = drafted("""
        from dataclasses import dataclass, field
        @dataclass
        class Login(Exception):
            user: str
            password: str = field(repr=False)
            def __str__(self):
                return f"{self.user} failed"
    """)
    error = errors.Login("ann", password="hunter2")
    assert (str(error), error.password) == ("ann failed", "hunter2")
    assert "hunter2" not in repr((error, error.args))


def test_a_metaclass_that_is_lost_is_listed(drafted):
    listed, _, _ = drafted("""
        class Registered(type): ...
        class Base(Exception, metaclass=Registered): ...
    """)
    assert "Base: its metaclass `Registered` is gone" in listed
