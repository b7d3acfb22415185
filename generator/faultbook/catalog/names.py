"""Which names a catalog may use, and what they become in Python."""

import builtins
import keyword
import re

from faultbook.catalog.tree import Text
from faultbook.diagnostics import Report
from faultbook.support._fault import _python_name as python_name

__all__ = [
    "PACKAGE_API",
    "builtin_exception",
    "check_dotted",
    "check_identifier",
    "is_identifier",
    "python_name",
    "short_name",
    "snake_case",
    "split_dotted",
]

MAX_NAME = 200

PACKAGE_API = (
    "Boundary",
    "Location",
    "by_code",
    "context",
    "converting",
    "exit_code",
    "from_dict",
    "http_status",
    "is_retryable",
    "status_name",
    "to_problem",
)

_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_DOTTED = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)


def is_identifier(name: str) -> bool:
    return len(name) <= MAX_NAME and bool(_IDENTIFIER.fullmatch(name))


def check_identifier(name: Text, what: str, report: Report) -> bool:
    if len(name) > MAX_NAME:
        report.error(name.span, f"this name is past the limit of {MAX_NAME} characters")
        return False
    if not _IDENTIFIER.fullmatch(name):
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
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z][A-Z])(?=[A-Z][a-z])", "_", name)
    return words.lower()
