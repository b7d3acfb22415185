"""Text for errors with sensitive fields, stand-ins for None, or fields that hold errors."""

from __future__ import annotations

from ._fault import _Fault, _show
from ._names import _setting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_REDACTED = "<redacted>"
_running: set[tuple[int, int, str]] = set()


class _Verbatim:
    """Text that shows as it is, whatever conversion or format spec is applied."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text

    def __format__(self, spec: str) -> str:
        return self.text


def _once(subject: object, job: str, work: Callable[[], str]) -> str | None:
    """Return `work()`, or None if a cycle has led back to the same job."""
    import _thread

    key = (_thread.get_ident(), id(subject), job)
    if key in _running:
        return None
    _running.add(key)
    try:
        return work()
    finally:
        _running.discard(key)


def _redacted_fields(error: _Fault) -> dict[str, Any]:
    values = _Fault.__fault_get__(error)
    for name in _setting(error, "__fault_sensitive__", ()):
        if values.get(name) is not None:
            values[name] = _REDACTED
    return values


class _Display(_Fault):
    __fault_if_none__: tuple[tuple[str, str], ...] = ()
    __fault_extra__ = ""

    def __str__(self) -> str:
        text = _once(self, "str", super().__str__)
        return "..." if text is None else text

    def __repr__(self) -> str:
        if self.__fault_message__ is None:
            return super().__repr__()
        pairs = (f"{k}={_show(v, '{!r}')}" for k, v in _redacted_fields(self).items())
        text = _once(self, "repr", lambda: f"{type(self).__name__}({', '.join(pairs)})")
        return text or "..."

    def __fault_args__(self) -> tuple[Any, ...]:
        # A subclass's `__str__` decides, unless it is what asked for `args`.
        text = _once(self, "args", self.__str__)
        return super().__fault_args__() if text is None else (text,)

    def __fault_get__(self) -> dict[str, Any]:
        shown = super().__fault_get__()
        for name, text in self.__fault_if_none__:
            if shown[name] is None:
                shown[name] = _Verbatim(text)
        for name in _setting(self, "__fault_sensitive__", ()):
            shown[name] = _Verbatim(_REDACTED)
        extra = shown.get(self.__fault_extra__)
        return {**extra, **shown} if isinstance(extra, dict) else shown
