"""Breaking code into lines as a formatter would, so that it finds nothing to change."""

import re
import textwrap
from collections.abc import Iterable

from faultbook.diagnostics import display_width
from faultbook.emit.python import Code, Prefixed, String, escape, flat, quote

INDENT = "    "


class Layout:
    def __init__(self, width: int) -> None:
        self._width = width

    def statement(self, code: Code, depth: int = 0, prefix: str = "", suffix: str = "") -> str:
        single = f"{INDENT * depth}{prefix}{flat(code)}{suffix}"
        if len(single) <= self._width and single.isascii():
            return single
        lines = self._lines(code, INDENT * depth, prefix, suffix)
        if max(map(display_width, lines)) > self._width:
            # A name or a type is too long for any line, and formatters differ over those.
            lines[-1] += "  # fmt: skip"
        return "\n".join(lines)

    def fits(self, text: str) -> bool:
        return max(map(len if text.isascii() else display_width, text.split("\n"))) <= self._width

    def docstring(self, text: str, depth: int = 0) -> str:
        indent = INDENT * depth
        text = "\n".join(escape(line.rstrip()) for line in text.expandtabs(4).strip().split("\n"))
        text = re.sub(r'"(?="")|(?<="")"|^"|"\Z', r'\\"', text)
        single = f'{indent}"""{text}"""'
        if "\n" not in text and self.fits(single):
            return single
        first, *rest = [
            piece
            for line in text.split("\n")
            for piece in self._wrapped(line, self._width - len(indent) - 3)
        ]
        if not rest:
            return single
        # A formatter takes the indent that all later lines share to be the docstring's own.
        rest = textwrap.dedent("\n".join(rest)).split("\n")
        body = [indent + line if line else "" for line in rest]
        return "\n".join([f'{indent}"""{first}', *body, f'{indent}"""'])

    def _wrapped(self, line: str, room: int) -> list[str]:
        if display_width(line) <= room:
            return [line]
        margin = line[: len(line) - len(line.lstrip())][: room // 2]
        room = room if line.isascii() else room * len(line) // display_width(line)
        return textwrap.wrap(
            line, room, subsequent_indent=margin, break_long_words=False, break_on_hyphens=False
        )

    def _lines(self, code: Code, indent: str, prefix: str, suffix: str) -> list[str]:
        if isinstance(code, Prefixed):
            return self._lines(code.value, indent, prefix + code.prefix, suffix)
        single = f"{indent}{prefix}{flat(code)}{suffix}"
        if isinstance(code, str) or display_width(single) <= self._width:
            return [single]
        inner = indent + INDENT
        if isinstance(code, String):
            pieces = _pieces(code.text, self._width - len(inner))
            return [f"{indent}{prefix}(", *(inner + p for p in pieces), f"{indent}){suffix}"]
        body = [line for item in code.items for line in self._lines(item, inner, "", ",")]
        if not body:
            return [single]
        return [f"{indent}{prefix}{code.opening}", *body, f"{indent}{code.closing}{suffix}"]


def _pieces(text: str, room: int) -> list[str]:
    """Split a string into literals that fit, after spaces where it can."""
    pieces = [""]
    for word in _words(text, room):
        if pieces[-1] and display_width(quote(pieces[-1] + word)) > room:
            pieces.append("")
        pieces[-1] += word
    return [quote(piece) for piece in pieces]


def _words(text: str, room: int) -> Iterable[str]:
    for word in re.findall(r"[^ ]+ ?| ", text):
        yield from [word] if display_width(quote(word)) <= room else word
