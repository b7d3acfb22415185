"""The top-level names of the generated package, each of which can be taken once."""

import builtins
import keyword

from faultbook.catalog.names import builtin_exception, check_identifier, is_identifier
from faultbook.catalog.tree import Text
from faultbook.diagnostics import Report

# What generated code imports or calls at its top level.
_INTERNAL = {
    *("Boundary", "Location", "by_code", "context", "converting", "exit_code", "from_dict"),
    *("http_status", "is_retryable", "status_name", "to_problem"),
    *(name for name in vars(builtins) if name.islower() and not builtin_exception(name)),
    *("Any", "Callable", "FrameType", "Literal", "Mapping", "Sequence", "TracebackType"),
    *("TYPE_CHECKING", "TypeVar", "annotations", "builtins", "get_ident", "overload"),
    *("iskeyword", "pathlib", "sys", "typing"),
}


def is_available(name: str) -> bool:
    is_free = not keyword.iskeyword(name) and name not in _INTERNAL
    return is_identifier(name.removeprefix("_")) and is_free


class Namespace:
    def __init__(self, report: Report) -> None:
        self.taken: dict[str, Text] = {}
        self._report = report

    def claim(self, name: Text, what: str) -> bool:
        if not check_identifier(name, what, self._report, private=True):
            return False
        if keyword.iskeyword(name):
            self._report.error(name.span, f"`{name}` is a Python keyword", "choose another name")
        elif name in _INTERNAL:
            message = f"generated code needs the name `{name}` for itself"
            self._report.error(name.span, message, "choose another name")
        elif name in self.taken:
            first = (self.taken[name].span, "it is first taken here")
            hint = (
                "the root class is `Error` unless `base` names another" if name == "Error" else ""
            )
            self._report.error(name.span, f"the name `{name}` is taken twice", hint, first)
        else:
            self.taken[name] = name
            return True
        return False
