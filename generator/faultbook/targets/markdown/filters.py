"""A catalog's text as Markdown that shows that text, on GitHub and in MkDocs alike."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from faultbook.diagnostics import printable

# Backslashes work for these in both dialects. The others become character references.
_BACKSLASHED = "\\`*_{}[]#+!-.>"
# It opens with one set of characters, which `re` finds much faster than it tries alternatives.
_SPECIAL = re.compile(
    r"""[-\\`*{}\[\]<>&|~^$\#_+!=:?/.)] (?:
        (?<=[\\`*{}\[\]<>&|~^$\#])
        # An underscore, unless it is inside a word.
        | (?<=_) (?: (?<![A-Za-z0-9]_) | (?![A-Za-z0-9]) )
        # What opens a list, a rule or an admonition at the start of a line.
        | (?<=^[-+!=:?/]) | (?<=^\d[.)]) | (?<=\d\d[.)]) (?=[ ]|$)
    )""",
    re.VERBOSE,
)
_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")
_CODE_SPAN = re.compile(r"(?<!`)`([^`]+)`(?!`)")
_PLACEHOLDER = re.compile(r"\{\{|\{(\w+)[^{}]*\}")
_UNSAFE_IN_BACKTICKS = re.compile(r"[`|<\\]")
# An item of a list of fields, as Sphinx spells it: `:param name: text`.
_FIELD = re.compile(r"(?m)^[ \t]*:(\w+(?: [\w.*]+)*):(?=\s|$)")


def text(value: object) -> str:
    """One line in which nothing is markup."""
    return _escaped(_one_line(value))


def code(value: object) -> str:
    return _code(str(value))


@lru_cache(maxsize=1024)
def _code(value: str) -> str:
    line = _one_line(value)
    if not line:
        return ""
    # The dialects disagree about a pipe inside backticks in a table.
    return f"<code>{_escaped(line)}</code>" if _UNSAFE_IN_BACKTICKS.search(line) else f"`{line}`"


@lru_cache(maxsize=1024)
def inline(value: str) -> str:
    """One line, in which backticks mark code."""
    if "`" not in value:
        return text(value)
    pieces = _CODE_SPAN.split(_one_line(value))
    return "".join(code(each) if n % 2 else _escaped(each) for n, each in enumerate(pieces))


def prose(value: str) -> str:
    if "\n" not in value:
        return _paragraph(value)
    return "\n\n".join(map(_paragraph, _PARAGRAPH_BREAK.split(value.strip())))


def _paragraph(value: str) -> str:
    if ":" not in value:
        return inline(value)
    opening, *rest = _FIELD.split(value)
    pairs = zip(rest[::2], rest[1::2], strict=True)
    items = "\n".join(
        f"- {code(name.removeprefix('param '))}: {inline(doc)}" for name, doc in pairs
    )
    return "\n\n".join(filter(None, [inline(opening), items]))


def link(name: str, page: str | bool) -> str:
    return f"[{text(name)}]({page})" if page else code(name)


def summary(value: str) -> str:
    return inline(_FIELD.split(_PARAGRAPH_BREAK.split(value.strip())[0])[0])


def hides(entry: Mapping[str, Any]) -> bool:
    """Whether its page shows what a client reads, in place of the message."""
    return bool(entry["detail"]) or any(
        f["internal"] or f["holds_internal"] for f in entry["fields"]
    )


def public_fields(fields: list[Mapping[str, Any]]) -> tuple[list[Mapping[str, Any]], bool]:
    """Those that a page lists, and whether any of them has a default to show."""
    listed = [field for field in fields if not field["internal"]]
    return listed, any(field["default"] and field["role"] != "location" for field in listed)


def public_template(template: str, fields: list[Mapping[str, Any]]) -> str:
    """The template as a client would know it, without its internal fields."""
    internal = [field["name"] for field in fields if field["internal"]]
    if not internal:
        return template
    return _PLACEHOLDER.sub(
        lambda found: "<redacted>" if found[1] in internal else found[0], template
    )


def block(value: str, language: str = "text") -> str:
    fence = "```"
    if fence in value:
        fence = max(re.findall("`+", value), key=len) + "`"
    return f"{fence}{language}\n{printable(value)}\n{fence}"


def _one_line(value: object) -> str:
    line = " ".join(str(value).split())
    return line if line.isprintable() else printable(line)


@lru_cache(maxsize=1024)
def _escaped(line: str) -> str:
    return _SPECIAL.sub(_escape, line)


def _escape(found: re.Match[str]) -> str:
    char = found.group()
    named = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
    return named.get(char) or (f"\\{char}" if char in _BACKSLASHED else f"&#{ord(char)};")


FILTERS: dict[str, Callable[..., object]] = {
    "text": text,
    "code": code,
    "inline": inline,
    "prose": prose,
    "summary": summary,
    "block": block,
    "hides": hides,
    "public_fields": public_fields,
    "public_template": public_template,
}
