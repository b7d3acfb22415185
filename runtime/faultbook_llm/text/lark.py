"""Turns a Lark grammar that is not recursive into one regular expression.

A tool's argument is escaped in a different way in each call format. All of them can hold a string
to a pattern, and none to a grammar.
"""

import json
import re

from faultbook_errors import ConstraintTooLarge, InvalidConstraint

from ..request.grammar import MAX_CHARACTERS

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_TOKEN = re.compile(
    rf"""
      (?P<skipped> \s+ | (?://|\#).* | ->[ \t]*\w+ )
    | %import[ \t]+common(?P<imported> \.\w+ | [ \t]*\([\w, \t]+\) ) (?![ \t]*->)
    | [?!]?(?P<defined> [A-Za-z_]\w*+ )(?:\.-?\d+)?[ \t]*:
    | (?P<name> [A-Za-z_]\w*+ )
    | (?P<low> {_STRING} )[ \t]*\.\.[ \t]*(?P<high> {_STRING} )
    | (?P<text> {_STRING} )(?P<any_case> i\b )?
    | /(?P<pattern> (?:[^/\\\n]|\\.)++ )/(?P<flags> [imsux]* )
    | (?: ~[ \t]*\d+(?:[ \t]*\.\.[ \t]*\d+)? | \{{\d+(?:,[ \t]*\d*)?\}} )(?P<count>)
    | (?P<operator> [][()|?*+] )
    | (?P<unknown> \S+ )
    """,
    re.VERBOSE,
)
_GROUPS = {"(": "(?:", "[": "(?:(?:", "]": ")?)"}
_EXPONENT, _DECIMAL = "[eE][+-]?[0-9]+", r"[0-9]+\.[0-9]*|\.[0-9]+"
_FLOAT = f"(?:[0-9]+{_EXPONENT}|(?:{_DECIMAL})(?:{_EXPONENT})?)"
# The terminals that `%import common` offers.
_COMMON = {
    "DIGIT": "[0-9]",
    "HEXDIGIT": "[0-9a-fA-F]",
    "INT": "[0-9]+",
    "SIGNED_INT": "[+-]?[0-9]+",
    "DECIMAL": _DECIMAL,
    "FLOAT": _FLOAT,
    "SIGNED_FLOAT": f"[+-]?{_FLOAT}",
    "NUMBER": f"{_FLOAT}|[0-9]+",
    "SIGNED_NUMBER": f"[+-]?(?:{_FLOAT}|[0-9]+)",
    "ESCAPED_STRING": r'"(?:[^"\\\n]|\\.)*"',
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[A-Za-z]",
    "WORD": "[A-Za-z]+",
    "CNAME": "[A-Za-z_][A-Za-z0-9_]*",
    "WS_INLINE": r"[ \t]+",
    "WS": r"[ \t\f\r\n]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(?:\r?\n)+",
}
_DEEPEST = 64


def as_pattern(grammar: str) -> str:
    if len(grammar) > MAX_CHARACTERS:
        raise ConstraintTooLarge(len(grammar), MAX_CHARACTERS)
    rules: dict[str, list[re.Match[str]]] = {}
    patterns: dict[str, str] = {}
    body = None
    for token in _TOKEN.finditer(grammar):
        if token["imported"]:
            names = re.findall(r"\w+", token["imported"])
            patterns |= {name: _COMMON[name] for name in names if name in _COMMON}
        elif token["defined"] and token["defined"] not in rules:
            body = rules[token["defined"]] = []
        elif token["skipped"]:
            continue
        elif body is None or token["unknown"] or token["defined"]:
            raise InvalidConstraint.ToolGrammar(token[0][:100])
        else:
            body.append(token)
    size = 0

    def pattern_of(name: str, depth: int) -> str:
        nonlocal size
        if name not in patterns:
            if name not in rules or depth > _DEEPEST:
                raise InvalidConstraint.ToolGrammar(name[:100])
            patterns[name] = "".join(
                pattern_of(token["name"], depth + 1) if token["name"] else _translated(token)
                for token in rules[name]
            )
        # Each use of a rule is written out, so a short grammar can make a vast pattern.
        if (size := size + len(patterns[name])) > MAX_CHARACTERS:
            raise ConstraintTooLarge(size, MAX_CHARACTERS)
        return f"(?:{patterns[name]})"

    return pattern_of("start", 0)


def _translated(token: re.Match[str]) -> str:
    if token["low"]:
        return f"[{_literal(token['low'])}-{_literal(token['high'])}]"
    if token["text"]:
        return f"(?{'i' if token['any_case'] else ''}:{_literal(token['text'])})"
    if token["pattern"]:
        return f"(?{token['flags']}:{token['pattern']})"
    if token["operator"]:
        return _GROUPS.get(token[0], token[0])
    return "{" + re.sub(r"[~{}\s]", "", token[0]).replace("..", ",") + "}"


def _literal(quoted: str) -> str:
    try:
        text = json.loads(quoted, strict=False)
    except ValueError as error:
        raise InvalidConstraint.ToolGrammar(quoted[:100]) from error
    return re.sub(r"[^\w\x80-\U0010ffff]", lambda found: f"\\x{ord(found[0]):02x}", text)
