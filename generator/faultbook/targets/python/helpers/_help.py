"""What to do about an error."""

from __future__ import annotations

from ._fault import _Fault, _fill


def _help_of(error: _Fault) -> str | None:
    given: str | None = vars(error).get("__fault_advice__")
    text = getattr(type(error), "__fault_help__", None) if given is None else None
    return given if text is None else _fill(text, vars(error) | error.__fault_get__())


class _Help(_Fault):
    @property
    def help(self) -> str | None:
        return _help_of(self)

    @help.setter
    def help(self, text: str | None) -> None:
        vars(self)["__fault_advice__"] = text
