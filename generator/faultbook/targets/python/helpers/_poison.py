"""Status tables, and whether the resource behind an error can still be used."""

from __future__ import annotations

from ._display import _REDACTED, _Display
from ._fault import _Fault
from ._help import _Help
from ._names import _setting, _status_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _members(error: Any) -> tuple[BaseException, ...]:
    """What an exception group holds, be it the builtin or its backport."""
    return tuple(error.exceptions) if hasattr(error.__class__, "subgroup") else ()


class _Status:
    """One row of a status table."""

    __slots__ = ("help", "name", "poison")

    def __init__(self, name: str, *, poison: bool = False, help: str = "") -> None:
        self.name = name
        self.poison = poison
        self.help = help


class _Poison(_Fault):
    @property
    def poisoned(self) -> bool:
        """Whether the resource behind this error can no longer be used."""
        waiting: list[BaseException | None] = [self]
        seen: set[int] = set()
        for error in waiting:  # The list grows as it is walked.
            if error is None or id(error) in seen:
                continue
            if (rule := _setting(error, "__fault_poison__")) == "never":
                continue
            if rule == "always" or _setting(error, "__fault_poisoned__"):
                return True
            if (status := _status_of(error)) and status.poison:
                return True
            seen.add(id(error))
            waiting += [error.__cause__, *_members(error)]
        return False


class _Statuses(_Poison, _Help, _Display):
    def __fault_show__(self, values: dict[str, Any]) -> dict[str, Any]:
        shown = _Display.__fault_show__(self, values)
        if _setting(self, "__fault_statuses__") is not None:
            status = _status_of(self)
            name = status.name if status else "an unknown status"
            # The name is as private as the number.
            shown["status_name"] = _REDACTED if shown["status"] == _REDACTED else name
        return shown
