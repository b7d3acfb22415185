"""The bases of the catalog's enums and records."""

from __future__ import annotations

from enum import Enum

from ._display import _REDACTED, _Verbatim
from ._fault import _fill

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Choice(str, Enum):  # noqa: UP042, RUF100
    """Each member shows as its value does."""

    def __str__(self) -> str:
        return str.__str__(self)

    def __repr__(self) -> str:
        return repr(str(self))

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


class _Record:
    """Immutable, and equal to another of its class that has the same fields."""

    __fault_record__ = ""  # The template of its text.
    __fault_fields__: tuple[str, ...] = ()
    __fault_sensitive__: tuple[str, ...] = ()
    __fault_if_none__: tuple[tuple[str, str], ...] = ()

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or name not in self.__fault_fields__:
            self.__delattr__(name)
        vars(self)[name] = value

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __eq__(self, other: object) -> bool:
        is_alike = isinstance(other, _Record) and type(other) is type(self)
        return is_alike and _values_of(other) == _values_of(self)

    def __hash__(self) -> int:
        return hash((*_values_of(self).values(),))

    def __str__(self) -> str:
        values = dict(vars(self))
        for name, text in self.__fault_if_none__:
            values[name] = _Verbatim(text) if values[name] is None else values[name]
        values |= dict.fromkeys(self.__fault_sensitive__, _Verbatim(_REDACTED))
        template = self.__fault_record__
        return _fill(template, values) if template else repr(self)

    def __repr__(self) -> str:
        values = _values_of(self)
        for name in values.keys() & self.__fault_sensitive__:
            values[name] = None if values[name] is None else _REDACTED
        pairs = ", ".join(f"{name}={{{name}!r}}" for name in values)
        return f"{type(self).__name__}({_fill(pairs, values)})"


def _values_of(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__fault_fields__}


def _is_record(value: object) -> bool:
    """It may be another catalog's, whose base is not ours."""
    return hasattr(type(value), "__fault_record__")


def _refuse_dicts(name: str, value: Any, levels: int) -> None:
    """A dict in a record's place would hide nothing. The type has so many `levels` of dicts."""
    is_dict = issubclass(value.__class__, dict)
    is_array = issubclass(value.__class__, list | tuple)
    if is_dict and not levels:
        raise TypeError(f"{name} holds a dict where a record with private fields belongs")
    for item in value.values() if is_dict else value if is_array else ():
        _refuse_dicts(name, item, levels - 1 if is_dict else levels)
