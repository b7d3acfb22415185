"""What the catalog says about a code, a class or an error."""

from __future__ import annotations

from ._names import _setting, _status_of
from ._registry import _registry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import _AnyError


def by_code(code: str) -> type[_AnyError]:
    """Return the class that has this code. Raises KeyError if none has."""
    cls: type[_AnyError] = _registry.find(_registry.codes[code])
    return cls


def exit_code(error: BaseException | type[BaseException]) -> int:
    """Return the exit status for a program that ends with `error`; by default 1."""
    return int(_setting(error, "__fault_exit__", 1))


def http_status(error: BaseException | type[BaseException]) -> int:
    """Return the HTTP status for a request that ends with `error`; by default 500."""
    return int(_setting(error, "__fault_http__", 500))


def is_retryable(error: BaseException | type[BaseException]) -> bool:
    """Say whether the same call may succeed later. A poisoned error never does."""
    always = _setting(error, "__fault_poison__") == "always"
    poisoned = always or _setting(error, "poisoned", False) is True
    return bool(_setting(error, "__fault_retryable__")) and not poisoned


def status_name(error: BaseException) -> str | None:
    """Return the name that a status table gives to the status in `error`, if any."""
    status = _status_of(error)
    return None if status is None else status.name
