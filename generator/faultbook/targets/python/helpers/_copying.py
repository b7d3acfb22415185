"""Copies and pickles where other classes keep state too."""

from __future__ import annotations

from ._names import _setting
from ._state import _ARGS, _allocate, _Pickling

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# What pickles of Faultbook 0.1 call the helpers' own attributes.
_FORMER_KEYS = {
    "_assigned": "__fault_assigned__",
    "_assigned_help": "__fault_advice__",
    "_received": "__fault_received__",
    "_was_poisoned": "__fault_poisoned__",
}


def _slots(error: BaseException) -> dict[str, Any]:
    """`errno`, ImportError's `name` and the like live outside `__dict__`."""
    kind: object = vars(OSError)["errno"].__class__
    # Those of an exception group are read-only, and come from its arguments.
    classes = [vars(cls) for cls in type(error).__mro__ if "Group" not in cls.__name__]
    names = [name for each in classes for name in each if each[name].__class__ is kind]
    found = {name: getattr(error, name, None) for name in names if name[:2] != "__"}
    return {name: value for name, value in found.items() if value is not None}


def _deep_copy(value: object, memo: dict[int, Any]) -> Any:
    """As `deepcopy`, but also for exceptions whose constructors need more than args."""
    from copy import deepcopy

    if not isinstance(value, BaseException):
        return deepcopy(value, memo)
    if id(value) not in memo:
        twin = memo[id(value)] = _allocate(type(value), _ARGS.__get__(value))
        _ARGS.__set__(twin, [_deep_copy(each, memo) for each in _ARGS.__get__(value)])
        state = _slots(value) | vars(value)
        state |= {} if value.__cause__ is None else {"__cause__": value.__cause__}
        _restore(twin, {name: _deep_copy(each, memo) for name, each in state.items()})
    return memo[id(value)]


def _restore(error: BaseException, state: dict[str, Any]) -> None:
    for name, value in state.items():
        if name.startswith("__fault_"):
            vars(error)[name] = value
        else:
            setattr(error, name, value)


class _Copying(_Pickling):
    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return _deep_copy(self, memo)

    def __setstate__(self, state: dict[str, Any] | None, /) -> None:
        state = state or {}
        if "__fault_poisoned__" not in state:
            state = {_FORMER_KEYS.get(name, name): v for name, v in state.items()}
        _restore(self, state)

    def __fault_state__(self) -> dict[str, Any]:
        poisoned = {"__fault_poisoned__": _setting(self, "poisoned", False)}
        return _slots(self) | _Pickling.__fault_state__(self) | poisoned
