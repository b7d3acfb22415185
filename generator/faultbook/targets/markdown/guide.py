"""A `guide` as Markdown in which raw HTML is text, and no link runs a script.

Sites disagree about what is code, so the output leaves no room for that: whatever could be
markup is escaped, or stands in a fence that every dialect reads alike.
"""

import re
import textwrap

from faultbook.diagnostics import printable
from faultbook.targets.markdown.filters import block, code, text

_INLINE = re.compile(
    r"""\\[^<{\]]
    | (?P<ticks>(?<!`)`++) (?P<code>(?:.|\n(?!\s*\n)){1,1000}?) (?<!`)(?P=ticks)(?!`)
    | <(?P<address>(?:https?|mailto):[^\s<>(){}\[\]`\\]+)>
    # A brace may open a list of attributes, and three marks a fence.
    | \\?(?P<mark>[<{] | `(?=``) | ~(?=~~))
    # The target of a link, unless it is a web address or a relative one.
    | (?<=\])(?P<link>
        \( (?!https?:|mailto:|[\w.%~-]*+(?:[/?\#)]|[ ]+["']))
        | : (?![ ]*+(?:https?:|mailto:|[\w.%~-]*+[/?\#]|[\w.%~-]++(?:[ ]+["']|$)))
    )""",
    re.VERBOSE | re.MULTILINE,
)


def guide(value: str) -> str:
    from markdown_it import MarkdownIt

    value = printable(value)
    lines, pieces, done = value.split("\n"), [], 0
    for token in MarkdownIt().disable(["html_block", "inline"]).parse(value):
        if token.type in ("fence", "code_block") and token.map:
            start, end = token.map
            language = re.sub(r"(?s)[^\w+-].*", "", token.info.strip()) or "text"
            fenced = block(token.content.rstrip("\n"), language)
            # Within a list it keeps its place, unless a site that misread it would find markup.
            if token.level and token.type == "fence" and _prose(token.content) == token.content:
                fenced = textwrap.indent(
                    fenced, " " * (len(lines[start]) - len(lines[start].lstrip()))
                )
            pieces += [_prose("\n".join(lines[done:start])), fenced]
            done = end
    pieces.append(_prose("\n".join(lines[done:])))
    return "\n\n".join(piece.strip("\n") for piece in pieces if piece.strip())


def _prose(value: str) -> str:
    return _INLINE.sub(_inert, value)


def _inert(found: re.Match[str]) -> str:
    if found["code"]:
        is_plain = not re.search(r"[{\]]", found["code"])
        return code(found["code"]) if is_plain else f"<code>{text(found['code'])}</code>"
    if found["address"]:
        return f"[{found['address']}]({found['address']})"
    char = found["mark"] or found["link"]
    return "&lt;" if char == "<" else f"&#{ord(char)};" if char else found[0]
