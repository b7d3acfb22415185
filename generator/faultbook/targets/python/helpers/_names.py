"""Reading what a class declares: its settings, and the names of its fields."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _setting(error: Any, name: str, default: Any = None) -> Any:
    """As `getattr`, but proof against an outside base's `__getattr__`."""
    try:
        found = getattr(error, name, None)
    except Exception:  # noqa: BLE001, RUF100
        return default  # It may need what only its own constructor sets.
    return default if found is None else found


def _status_of(error: object) -> Any:
    """The row of an error's status in its table, or None."""
    table = _setting(error, "__fault_statuses__")
    number = getattr(error, "status", None) if table else None
    return table.get(number) if isinstance(number, int) else None


def _catalog_names(error: Any) -> dict[str, str]:
    """The catalog's name for each field of an error or its class, by attribute."""
    other: dict[str, str] = dict(_setting(error, "__fault_names__", ()))
    fields: tuple[str, ...] = error.__fault_fields__
    return {name: other.get(name, name) for name in fields}


def _parameters(cls: Any) -> dict[str, bool]:
    """Whether each named parameter of a constructor is required."""
    if (code := getattr(cls.__init__, "__code__", None)) is None:
        return {}
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    first = code.co_argcount - len(cls.__init__.__defaults__ or ())
    optional = [*names[first : code.co_argcount], *(cls.__init__.__kwdefaults__ or ())]
    return {name: name not in optional for name in names[1:]}


def _keywords(cls: Any) -> dict[str, str]:
    """The constructor's keyword for each field. A reserved name gains an underscore."""
    taken, names = _parameters(cls), _catalog_names(cls).values()
    return {n: f"{n}_" if f"{n}_" in taken and n not in taken else n for n in names}
