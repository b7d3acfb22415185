"""What generated constructors and class bodies call."""

from __future__ import annotations

from ._fault import _Fault, _show
from ._names import _catalog_names, _setting
from ._state import _wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    import pathlib
    from collections.abc import Callable
    from typing import Any, TypeVar

    _V = TypeVar("_V")

_OS_DETAILS = ("errno", "strerror", "filename", "filename2")

# A keyword's default where the real one is mutable, and so is made anew for each call.
_UNSET: Any = object()


def _given_or(value: _V, default: _V) -> _V:
    return default if value is _UNSET else value


def _path(text: str) -> pathlib.Path:
    import pathlib

    return pathlib.Path(text)


class _Later(tuple[str, ...]):  # It stands for a package, and imports it on first use.
    def __getattribute__(self, name: str) -> object:
        package = () if name.startswith("__") else [*map(__import__, self)].pop()
        return getattr(package, name)


def _unmarked(advice: str) -> Callable[[type], type]:
    """Runs in place of PEP 702's `deprecated`, since the constructor warns."""
    return lambda cls: cls


def _init_bases(error: _Fault, args: tuple[object, ...]) -> None:
    """Pass over the generated constructors of the error's parents."""
    super(_Fault, error).__init__(*args)


def _warn(text: str) -> None:
    import warnings

    warnings.warn(text, DeprecationWarning, stacklevel=3)


def _wrap_os(error: Any, source: object) -> None:
    """An OSError also takes over the details of its source."""
    _wrap(error, source)
    if issubclass(error.__class__, OSError) and isinstance(source, OSError):
        for name in _OS_DETAILS:
            if name not in error.__fault_fields__ and getattr(source, name) is not None:
                setattr(error, name, getattr(source, name))


def _note_fields(error: _Fault) -> None:
    """A transparent message has no room for fields, so a note carries each."""
    shown = error.__fault_get__()
    vars(error)["__notes__"] = [
        f"{name}: {_show(shown[attribute])}"
        for attribute, name in _catalog_names(error).items()
        if name != "source" and getattr(error, attribute, None) is not None
    ]


def _case_of(error: type, name: str) -> Callable[[_V], _V]:
    """A case goes by its error's name, as it does on the wire."""

    def attach(cls: _V) -> _V:
        case: Any = cls
        case.__name__, case.__qualname__ = error.__name__, f"{error.__name__}.{name}"
        case.case = case.__fault_case__ = name
        setattr(error, name, case)
        return cls

    return attach


def _exit_status(code: str | None) -> Any:
    """Python ends with a SystemExit's `code`, so only the class has the catalog's."""

    class Code:
        def __get__(self, error: Any, cls: object) -> object:
            if error is None:
                return code
            given = error.args[0] if error.args else None
            is_number = error.__fault_message__ is None and isinstance(given, int)
            return _setting(error, "__fault_exit__", given if is_number else 1)

    return Code()
