"""Status tables, and whether the resource behind an error can still be used."""

from __future__ import annotations

from ._display import _Display
from ._fault import _Fault
from ._help import _Help
from ._names import _setting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _chain(error: BaseException | None) -> list[BaseException]:
    """List `error` and its causes, nearest first."""
    found: dict[int, BaseException] = {}
    while error is not None and id(error) not in found:
        found[id(error)] = error
        error = error.__cause__
    return list(found.values())


class _Status:
    """One row of a status table."""

    __slots__ = ("help", "name", "poison")

    def __init__(self, name: str, *, poison: bool = False, help: str = "") -> None:
        self.name = name
        self.poison = poison
        self.help = help


def _status_of(error: object) -> _Status | None:
    table: dict[int, _Status] | None = _setting(error, "__fault_statuses__")
    number = getattr(error, "status", None) if table else None
    return table.get(number) if table and isinstance(number, int) else None


def _given_help(error: BaseException) -> str | None:
    """Advice for one error or for one status, which is more exact than its class's."""
    given: str | None = vars(error).get("__fault_advice__")
    status = _status_of(error)
    return status.help if given is None and status and status.help else given


class _Poison(_Fault):
    @property
    def poisoned(self) -> bool:
        """Whether the resource behind this error can no longer be used."""
        for error in _chain(self):
            rule, status = _setting(error, "__fault_poison__"), _status_of(error)
            if rule == "never":
                return False
            if rule == "always" or _setting(error, "__fault_poisoned__", False):
                return True
            if status is not None and status.poison:
                return True
        return False


class _Statuses(_Poison, _Help, _Display):
    def __fault_get__(self) -> dict[str, Any]:
        shown = super().__fault_get__()
        if _setting(self, "__fault_statuses__") is not None:
            status = _status_of(self)
            shown["status_name"] = status.name if status else "an unknown status"
        return shown

    @property
    def help(self) -> str | None:
        return _given_help(self) or super().help

    @help.setter
    def help(self, text: str | None) -> None:
        vars(self)["__fault_advice__"] = text
