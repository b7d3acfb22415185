"""What to do about an error."""

from __future__ import annotations

from . import _WITH_STATUSES
from ._fault import _Fault, _fill
from ._names import _status_of


class _Help(_Fault):
    @property
    def help(self) -> str | None:
        given: str | None = vars(self).get("__fault_advice__")
        if _WITH_STATUSES:
            # Advice for one status is more exact than advice for a whole class.
            if given is None and (status := _status_of(self)) and status.help:
                return str(status.help)
        text = getattr(type(self), "__fault_help__", None) if given is None else None
        return given if text is None else _fill(text, vars(self) | self.__fault_get__())

    @help.setter
    def help(self, text: str | None) -> None:
        vars(self)["__fault_advice__"] = text
