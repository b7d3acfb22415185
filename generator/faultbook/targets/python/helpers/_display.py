"""Text for errors with sensitive or derived fields, or with stand-ins for None."""

from __future__ import annotations

from . import _WITH_EXTRA, _WITH_IF_NONE
from ._fault import _Fault, _fill
from ._names import _setting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_REDACTED = "<redacted>"
_running: set[tuple[int, int, str]] = set()


class _Verbatim(str):
    """Text that shows as it is, whatever conversion or format spec is applied."""

    def __repr__(self) -> str:
        return str(self)

    def __format__(self, spec: str) -> str:
        return str(self)


def _once(subject: object, job: str, work: Callable[[], Any]) -> Any:
    """Return `work()`, or three dots if a cycle has led back to the same job."""
    import _thread

    key = (_thread.get_ident(), id(subject), job)
    if key in _running:
        return "..."
    _running.add(key)
    try:
        return work()
    finally:
        _running.discard(key)


def _redacted_fields(error: _Fault) -> dict[str, Any]:
    values = {name: getattr(error, name, None) for name in error.__fault_fields__}
    for name in _setting(error, "__fault_sensitive__", ()):
        if values.get(name) is not None:
            values[name] = _REDACTED
    return values


class _Display(_Fault):
    def __str__(self) -> str:
        return str(_once(self, "str", lambda: _Fault.__str__(self)))

    def __repr__(self) -> str:
        if self.__fault_message__ is None:
            return super().__repr__()
        values = _redacted_fields(self)
        form = f"{type(self).__name__}({', '.join(f'{k}={{{k}!r}}' for k in values)})"
        return str(_once(self, "repr", lambda: _fill(form, values)))

    def __fault_args__(self) -> tuple[Any, ...]:
        # A subclass's `__str__` decides, unless it is what asked for `args`.
        text = _once(self, "args", self.__str__)
        return (_Fault.__str__(self) if text == "..." else text,)

    def __fault_get__(self) -> dict[str, Any]:
        return self.__fault_show__(_redacted_fields(self))

    def __fault_show__(self, values: dict[str, Any]) -> dict[str, Any]:
        """Turn the values of fields into what a template shows for each name."""
        if _WITH_IF_NONE:
            for name, text in _setting(self, "__fault_if_none__", ()):
                if values.get(name) is None:
                    values[name] = _Verbatim(text)
        for name in _setting(self, "__fault_sensitive__", ()):
            values[name] = _Verbatim(_REDACTED)
        if _WITH_EXTRA:
            extra = values.get(_setting(self, "__fault_extra__", ""))
            return {**extra, **values} if isinstance(extra, dict) else values
        else:
            return values


class _Derived:
    """A field whose text follows the other fields, unless it is given another."""

    def __init__(self, template: str) -> None:
        self.__fault_template__ = template

    def __set_name__(self, cls: type, name: str) -> None:
        self.name = name

    def __get__(self, error: _Display | None, cls: type | None = None) -> Any:
        if error is None:
            return self
        return vars(error)[self.name] if self.name in vars(error) else self.fill(error)

    def __set__(self, error: _Display, value: object) -> None:
        vars(error)[self.name] = value
        if isinstance(value, str) and value == self.fill(error):
            del vars(error)[self.name]

    def fill(self, error: _Display) -> str:
        names = {*error.__fault_fields__} - _templates(error).keys()
        values = {name: getattr(error, name, None) for name in names}
        return _fill(self.__fault_template__, error.__fault_show__(values))


# To a type checker, such an attribute keeps the type of its field.
_derived: Any = _Derived


def _templates(error: _Fault) -> dict[str, str]:
    """The template of each derived field."""
    templates: dict[str, str] = {}
    for name in error.__fault_fields__:
        held: Any = getattr(type(error), name, None)
        if hasattr(held, "__fault_template__"):
            templates[name] = held.__fault_template__
    return templates
