"""A catalog's text and values as Python."""

import re
import textwrap
from collections.abc import Callable
from typing import Any

from jinja2 import Environment, pass_environment

from faultbook.diagnostics import display_width
from faultbook.literals import escape, literal

_QUOTE = re.compile(r'"(?="")|(?<="")"|^"|"\Z')


@pass_environment
def docstring(environment: Environment, text: str, indent: int = 0) -> str:
    """The template indents the first line, and this the others."""
    width: Any = environment.globals["line_length"]
    room, margin = width - indent - 3, " " * indent
    text = text.strip()
    if not text.isprintable() or "\\" in text:
        text = "\n".join(escape(line.rstrip()) for line in text.expandtabs(4).split("\n"))
    text = _QUOTE.sub(r'\\"', text) if '"' in text else text
    first, *rest = [piece for line in text.split("\n") for piece in _wrapped(line, room)]
    if not rest:
        return f'"""{text}"""'
    # A formatter takes the indent that all later lines share to be the docstring's own.
    rest = textwrap.dedent("\n".join(rest)).split("\n")
    return "\n".join([f'"""{first}', *(line and margin + line for line in rest), f'{margin}"""'])


def _wrapped(line: str, room: int) -> list[str]:
    if display_width(line) <= room:
        return [line]
    margin = line[: len(line) - len(line.lstrip())][: room // 2]
    # In a list such as Sphinx's `:param x:`, an item goes on only where it is indented.
    margin += "    " if line.lstrip().startswith(":") else ""
    room = room if line.isascii() else room * len(line) // display_width(line)
    return textwrap.wrap(
        line, room, subsequent_indent=margin, break_long_words=False, break_on_hyphens=False
    )


def within(annotation: str, cls: dict[str, Any]) -> str:
    """Spell an annotation for a class whose members may hide the names in it."""
    return str(cls["spell"](annotation)) if cls["spell"] else annotation


FILTERS: dict[str, Callable[..., Any]] = {
    "literal": literal,
    "docstring": docstring,
    "within": within,
}
