"""`faultbook lint`. In the sources below, `#!` marks what a line must be reported for."""

import re

import pytest

CATALOG = """
package: lib.errors
output: {helpers: [convert, fastapi]}
errors:
  Gone: {message: m, fields: {name: str, size: {type: int, default: 0}}}
  Unread: {transparent: true, source: {type: OSError, convert: true}}
  Bad: {message: m, source: ValueError, fields: {name: str}}
  Failed: {message: m, fields: {op: str, status: int}}
  Lost: {message: m, fields: {where: str}}
  Old: {message: m, deprecated: Raise Gone., renamed_from: Older}
categories: {Group: }
types: {Kind: {enum: [near]}, Spot: {fields: {x: int, kind: Kind}}}
statuses: {api: {error: Failed}}
boundaries: {calling: {from: Failed, to: Lost, fields: {where: str}}}
"""
FIELDS = """
import lib.errors
from lib import errors as e
from .errors import Gone as Away, context
from .errors import Gnoe  #! wrong-field
from .again import Gone

Away("a", size=1)
Away(**options)
Away(*values)
Away(nmae="a")  #! wrong-field
Gone()  #! wrong-field
e.Gone("a", 1, 2)  #! wrong-field
e.Gone("a", name="b")  #! wrong-field
lib.errors.Gone("é", size="big")  #! wrong-field
e.Missing()  #! wrong-field
context(e.Bad, name="a")
context(e.Bad)  #! wrong-field
context(e.Gone)  #! wrong-field
e.calling(wehre="a")  #! wrong-field
"""
RAISES = """
import json
from .errors import *

class Own(Exception): ...
class Special(Gone): ...

def run(make, error):
    raise Gone("a")
    raise Special("a")
    raise make()
    raise error
    raise NotImplementedError
    raise ValueError  #! bypass
    raise Own()  #! bypass
    raise json.JSONDecodeError("a", "", 0)  #! bypass
    made = KeyError("a")
    raise made  #! bypass
    raise ValueError("a")  # faultbook: allow[bypass] Callers expect it.
    # faultbook: allow[bypass]
    raise ValueError("a")
    raise ValueError("a")  # faultbook: allow[wrong-field] #! bypass
    with context(Bad, name="a"):
        raise UnicodeError
        raise OSError  #! bypass
    try:
        raise KeyError
    except LookupError as caught:
        raise Gone("a") from caught
    try:
        raise KeyError  #! bypass
    except KeyError:
        raise

@converting()
def read():
    raise FileNotFoundError

def __getattr__(name):
    raise AttributeError(name)
"""


TEXTS = """
from .errors import *

USUAL = "it is not there"

def refuse(size, why):
    return Gone(f"{why}", size)

def run(name, log, error, table):
    Gone(name)
    Gone("lm_head.weight")
    Gone(f"{name}.weight")
    Gone(f"{name} {log}")
    Gone(log.strip())
    Gone(str(error))
    Gone(table["two words"])
    Gone("it is gone")  #! free-text
    Gone(name=f"no {name}")  #! free-text
    Gone("no " + name)  #! free-text
    Gone("%s is gone" % name)  #! free-text
    Gone("{} is gone".format(name))  #! free-text
    Gone(name or USUAL)  #! free-text
    text = "it was lost" if log else name
    context(Bad, name=text)  #! free-text
    calling("on the way")  #! free-text
    refuse(1, name)
    refuse(1, "it went away")  #! free-text
    Gone("Rio Grande")  # faultbook: allow[free-text] It is a name.
"""


FURTHER = """
from .errors import *
from .errors import Older  #! deprecated
from .helpers import refuse

def run(name):
    Old()  #! deprecated
    Group("it went away")  #! free-text
    refuse("it went away")  #! free-text
    Unread(OSError("it went away"))  #! free-text
    error = Gone(name)
    error.add_note("it went away")  #! free-text
    Gone(Spot(x=1, kind=Kind.NEAR))
"""


def lint(project, command, source, *options):
    project.catalog(CATALOG)
    project.write("lib/__init__.py", "")
    project.write("lib/again.py", "from lib.errors import Gone")
    project.write("lib/code.py", source)
    status, output, _ = command("lint", *options)
    return status, output


@pytest.mark.parametrize(
    "source", [FIELDS, RAISES, TEXTS, FURTHER], ids=["fields", "raises", "texts", "further"]
)
def test_exactly_the_marked_lines_are_reported(project, command, source):
    project.write("lib/helpers.py", "from .errors import Gone\ndef refuse(why): raise Gone(why)")
    assert_marked(project, command, source)


def assert_marked(project, command, source):
    status, output = lint(project, command, source, "--ignore", "never-raised")
    found = re.findall(r"code\.py:(\d+):\d+: error: .* \[(.+)\]", output)
    lines = enumerate(source.strip().splitlines(), 1)
    assert found == [(str(n), line.split("#! ")[1]) for n, line in lines if "#!" in line]
    assert status == 1


@pytest.mark.parametrize(
    ("source", "raised"),
    [
        ("raise e.Gone('a')", {"Gone"}),
        ("require(False, e.Gone)", {"Gone"}),
        ("with e.converting(), e.context(e.Bad, name='a'): pass", {"Unread", "Bad"}),
        ("with e.calling('a'): e.checked('op', 1)", {"Lost", "Failed"}),
        ("try: pass\nexcept (e.Gone, e.Bad): pass", set()),
        ("def f(x: e.Gone | None) -> e.Bad: return isinstance(x, e.Lost)", set()),
    ],
)
def test_errors_that_are_never_raised(project, command, source, raised):
    project.write("tests/test_it.py", "from lib import errors\nraise errors.Lost('a')")
    _, output = lint(
        project, command, f"from lib import errors as e\n{source}", "--ignore", "never-caught"
    )
    found = set(re.findall(r"catalog\.yaml:\d+:3: error: `(\w+)` is never raised", output))
    assert found == {"Gone", "Unread", "Bad", "Failed", "Lost"} - raised


def test_clean_code_passes_and_generated_code_is_not_read(project, command):
    project.generate("""
        output: {dir: .}
        errors:
          Gone: {message: m}
          Future: {message: m}  # faultbook: allow[never-raised]
    """)
    project.write("app.py", "import demo\nraise demo.Gone")
    assert command("lint")[:2] == (0, "No findings.\n")


def test_what_cannot_be_read_is_not_passed(project, command):
    assert lint(project, command, "def (")[1].count("code.py:1:5: error: cannot parse this") == 1
    assert command("lint", "absent")[0] == 2
    assert command("lint", "--ignore", "everything")[0] == 2


CLAIMS = '''
import asyncio
from fastapi import APIRouter, Depends
from .errors import Bad, Error, Gone, Lost
from .errors.fastapi import responses

def fetch():
    raise Gone("a")

def right():
    """Fetch.

    Raises:
        errors.Gone: If it is.
        ValueError: This is not the catalog's.
    """
    fetch()

def linked():
    """Fetch.

    Raises:
        :exc:`~.errors.Gone`: If it is.
        ValueError: This is not the catalog's.
    """
    fetch()

def silent():
    """It says nothing of errors."""
    fetch()

def by_its_root():
    """:raises Error: Any."""
    fetch()

def google():
    """#! raises-doc

    Raises:
        ValueError: Only.
    """
    fetch()

def numpy():
    """#! raises-doc

    Raises
    ------
    Gone
    Lost
        Never.
    """
    fetch()

def allowed():  # faultbook: allow[raises-doc]
    """:raises Lost: One day."""

def with_a_hook(hook):
    """:raises Lost: From the hook."""
    try:
        hook()
    except Bad:
        pass

class Base:
    def get(self):
        """:raises Gone: In a subclass."""

class Remote(Base):
    def get(self):
        fetch()

async def handlers():
    try:
        fetch()
    except (Gone, OSError):
        pass
    except Lost:  #! never-caught
        pass
    except Bad:  # faultbook: allow[never-caught]
        pass
    try:
        async with asyncio.TaskGroup() as group:
            group.create_task(asyncio.to_thread(fetch))
    except Gone:  #! never-caught
        pass

def dependency():
    try:
        yield
    except Lost:
        pass

routes = APIRouter()
guarded = APIRouter(responses=responses(Gone))
SHARED = responses(Bad, Lost)

@routes.get("/a", responses=responses(Gone))
def a(item=Depends(fetch)): ...

@routes.get("/b", responses=responses(Lost))  #! responses
def b(item=Depends(fetch)):
    raise Lost("a")

@routes.get("/c", responses=responses(Error, Lost))  #! responses
def c():
    fetch()

@guarded.get("/d", responses=responses(Lost))
def d(item=Depends(fetch)):
    raise Lost("a")

@routes.get("/e", responses=SHARED)  #! responses
def e():
    fetch()

@routes.get("/f")
def f():
    fetch()
'''


def test_what_code_says_of_its_errors_is_checked(project, command):
    assert_marked(project, command, CLAIMS)


def test_the_rules_that_need_the_extra_are_skipped_without_it(project, command, monkeypatch):
    monkeypatch.setattr("faultbook.tools.raises.extra.is_installed", lambda: False)
    assert lint(project, command, CLAIMS, "--ignore", "never-raised") == (0, "No findings.\n")
