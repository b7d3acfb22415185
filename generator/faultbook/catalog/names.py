"""Which names a catalog may use, and what they become in Python."""

import builtins
import keyword
import re
from functools import cache

from faultbook.catalog.tree import Text
from faultbook.diagnostics import Report

MAX_NAME = 200

# Fields with these names gain an underscore in Python. The list never grows.
_RESERVED = {
    *("add_note", "args", "code", "help", "poisoned", "self", "to_dict", "with_traceback"),
    *keyword.kwlist,
}

# Those of them that an instance may hold a value of its own under.
ASSIGNABLE = ("code", "help")

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z][A-Z])(?=[A-Z][a-z])")
_DOTTED = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)


def python_name(field: str, in_record: bool = False) -> str:
    """A record is no exception, so it has no `code` or `args` of its own."""
    return (
        f"{field}_" if field in (("self", *keyword.kwlist) if in_record else _RESERVED) else field
    )


def is_identifier(name: str) -> bool:
    return len(name) <= MAX_NAME and bool(_IDENTIFIER.fullmatch(name))


def check_identifier(name: Text, what: str, report: Report, *, private: bool = False) -> bool:
    """With `private`, the name may start with an underscore."""
    if len(name) > MAX_NAME:
        report.error(name.span, f"this name is past the limit of {MAX_NAME} characters")
        return False
    if not _IDENTIFIER.fullmatch(name.removeprefix("_") if private else name):
        tidy = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
        rule = "use ASCII letters, digits and underscores, and start with a letter"
        hint = f"did you mean `{tidy}`?" if name.isascii() and is_identifier(tidy) else rule
        report.error(name.span, f"`{name}` cannot be the name of {what}", hint)
        return False
    return True


def check_dotted(name: Text, what: str, report: Report) -> bool:
    fits = len(name) <= MAX_NAME and _DOTTED.fullmatch(name)
    if not fits or any(map(keyword.iskeyword, name.split("."))):
        hint = "write it as an import does, such as `my_library.errors`"
        report.error(name.span, f"`{name}` cannot be the name of {what}", hint)
        return False
    return True


def short_name(name: str) -> str:
    """A class's name as people write it: a builtin goes without its module."""
    return name.removeprefix("builtins.")


@cache
def builtin_exception(name: str) -> type[BaseException] | None:
    found = vars(builtins).get(short_name(name))
    return found if isinstance(found, type) and issubclass(found, BaseException) else None


def split_dotted(name: str) -> tuple[str, str]:
    """Split into module and class. In `a.b.Outer.Inner`, the capitals mark a nested class."""
    parts = name.split(".")
    cut = len(parts) - 1
    while cut > 1 and re.match(r"[A-Z][a-z]", parts[cut - 1]) and parts[cut - 2].islower():
        cut -= 1
    return ".".join(parts[:cut]), ".".join(parts[cut:])


def snake_case(name: str) -> str:
    return _WORD_START.sub("_", name).lower()


def natural_order(name: str) -> list[str | int]:
    """A key that sorts numbers within names by their value."""
    parts: list[str | int] = []
    for text, digits in re.findall(r"(\D*)(\d*)", name):
        # A run with a leading zero is compared digit by digit.
        size = 0 if digits.startswith("0") else len(digits)
        parts += [text + ("0" if digits else ""), size, digits]
    return parts
