"""Checking one call's arguments against the fields that the catalog declares."""

import ast
from collections.abc import Iterator, Sequence
from itertools import takewhile

from faultbook.catalog.model import Field
from faultbook.catalog.types import LITERAL, PATH, Type
from faultbook.diagnostics import did_you_mean, listed

Fault = tuple[ast.expr | ast.keyword, str, str]

_ALSO_FITS = {"bool": ("int", "float"), "int": ("float",)}


def check_arguments(
    call: ast.Call, name: str, fields: Sequence[Field], positional: Sequence[Field] | None
) -> Iterator[Fault]:
    """`positional` is None where arguments by position are not fields."""
    by_name = {field.python_name: field for field in fields if not (field.fixed or field.extra)}
    takes_others = any(field.extra for field in fields)
    given: dict[str, ast.expr] = {}
    complete = all(keyword.arg for keyword in call.keywords)
    if positional is not None:
        plain = [node for node in call.args if not isinstance(node, ast.Starred)]
        if len(plain) < len(call.args):
            complete = False
        else:
            given = {f.python_name: node for f, node in zip(positional, plain, strict=False)}
        for extra in plain[len(positional) :][:1]:
            count = f"{len(positional)} field{'' if len(positional) == 1 else 's'}"
            yield extra, f"`{name}` takes {count} by position", _takes(by_name)
    for keyword in call.keywords:
        if keyword.arg is None or (takes_others and keyword.arg not in by_name):
            continue
        if keyword.arg not in by_name:
            hint = did_you_mean(keyword.arg, by_name)
            # The field that was meant is not also reported as missing.
            complete &= not hint
            yield keyword, f"`{name}` has no field `{keyword.arg}`", hint or _takes(by_name)
        elif given.setdefault(keyword.arg, keyword.value) is not keyword.value:
            yield keyword, f"`{keyword.arg}` is given twice", ""
    for key, node in given.items():
        if not _may_fit(node, by_name[key].type):
            yield node, f"`{key}` of `{name}` must be `{by_name[key].type}`", ""
    missing = [key for key, field in by_name.items() if field.required and key not in given]
    if complete and missing:
        yield call.func, f"`{name}` needs {listed(missing)}", ""


def bound(call: ast.Call, names: Sequence[str]) -> dict[str, ast.expr]:
    """The arguments by name, where `names` are the positional parameters."""
    plain = takewhile(lambda node: not isinstance(node, ast.Starred), call.args)
    keywords = {each.arg: each.value for each in call.keywords if each.arg}
    return dict(zip(names, plain, strict=False)) | keywords


def _takes(by_name: dict[str, Field]) -> str:
    return f"its fields are {listed(by_name)}" if by_name else "it has no fields"


def _may_fit(node: ast.expr, kind: Type) -> bool:
    """Only a literal's type is known without a type checker."""
    if isinstance(node, ast.Constant):
        actual = "None" if node.value is None else type(node.value).__name__
    elif isinstance(node, ast.JoinedStr):
        actual = "str"
    else:
        return True
    names = (actual, "object", *_ALSO_FITS.get(actual, ()))
    for option in kind.options:
        if option.choices and (not isinstance(node, ast.Constant) or node.value in option.choices):
            return True
        # A dotted name may be an alias or a protocol.
        is_opaque = "." in option.name and option.name not in (PATH, LITERAL)
        if option.name in names or (is_opaque and not option.name.startswith("builtins.")):
            return True
    return False
