"""The filters that every template has."""

import json
import re
from collections.abc import Callable
from typing import Any, NoReturn

from jinja2 import Environment, pass_environment

from faultbook.catalog.names import snake_case
from faultbook.diagnostics import printable
from faultbook.targets.markdown import filters as markdown
from faultbook.targets.markdown.guide import guide
from faultbook.targets.python import filters as python

_PAIR = re.compile(r"\\\\|(\\ud[89ab]..\\ud[c-f]..)")


def comment(text: str) -> str:
    """One line that is safe between `/*` and `*/`, in C and in the languages that follow it."""
    line = printable(" ".join(text.split()))
    # These would end the comment, open another, make a trigraph or start a JSDoc tag.
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)|(?<!\w)(?=@)", "\\\\", line)


def as_json(value: Any, **options: Any) -> str:
    """OpenAPI's tools read JSON as YAML, which refuses an emoji that is written as two escapes."""
    text = json.dumps(value, default=_refuse, **options)
    return _PAIR.sub(lambda found: json.loads(f'"{found[1]}"') if found[1] else found[0], text)


def rust_string(text: str) -> str:
    """Rust refuses a character that reorders text, even within a string."""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\u{{{ord(c):x}}}" for c in escaped) + '"'


@pass_environment
def entry(environment: Environment, name: str) -> Any:
    entries: Any = environment.globals["entries"]
    return entries[name]


def _refuse(value: object) -> NoReturn:
    # An undefined name says so when it is shown.
    raise TypeError(f"{value!r} has no form in JSON")


FILTERS: dict[str, Callable[..., Any]] = {
    "comment": comment,
    "entry": entry,
    "guide": guide,
    "json": as_json,
    "rust_string": rust_string,
    "snake_case": snake_case,
    **markdown.FILTERS,
    **python.FILTERS,
}
