"""Taking an exception apart and rebuilding it, without calling its constructor."""

from __future__ import annotations

import builtins

from ._text import _once, _show

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The interpreter's own storage, beneath the properties that the base class adds.
_ARGS = vars(builtins.BaseException)["args"]
_CAUSE = vars(builtins.BaseException)["__cause__"]
_SLOT = type(vars(builtins.OSError)["errno"])
_HEAP_TYPE = 1 << 9


class _RemoteError(builtins.Exception):
    """Stands in for an exception that could not travel; keeps its name and text."""

    def __init__(self, kind: str, text: str) -> None:
        super().__init__(kind, text)
        self.kind = kind
        self.text = text

    def __str__(self) -> str:
        return self.text


def _allocate(cls: Any, args: tuple[object, ...] = ()) -> Any:
    """Make a bare instance. Stored pickles name this function, so it must stay."""
    native = cls
    while native.__flags__ & _HEAP_TYPE:
        native = native.__base__
    error = native.__new__(cls, *args)
    _ARGS.__set__(error, args)
    return error


def _state_of(error: builtins.BaseException) -> dict[str, Any]:
    # `errno`, ImportError's `name` and the like live in slots, outside `__dict__`.
    # Those of an exception group are read-only, and come from its arguments.
    state: dict[str, Any] = {}
    if error.__cause__ is not None:
        state["__cause__"] = error.__cause__
    for cls in type(error).__mro__:
        for name, slot in vars(cls).items():
            is_slot = type(slot) is _SLOT and "Group" not in cls.__name__
            if is_slot and getattr(error, name, None) is not None:
                state[name] = getattr(error, name)
    state.pop("__weakref__", None)
    state.update(vars(error))
    if "__notes__" in state:
        state["__notes__"] = list(state["__notes__"])
    return state


def _deep_copy(value: object, memo: dict[int, Any]) -> Any:
    """As `deepcopy`, but also for exceptions whose constructors need more than args."""
    from copy import deepcopy

    if not isinstance(value, builtins.BaseException):
        return deepcopy(value, memo)
    if id(value) not in memo:
        twin = memo[id(value)] = _allocate(type(value), _ARGS.__get__(value))
        _ARGS.__set__(twin, [_deep_copy(each, memo) for each in _ARGS.__get__(value)])
        state = {key: _deep_copy(each, memo) for key, each in _state_of(value).items()}
        builtins.BaseException.__setstate__(twin, state)
    return memo[id(value)]


def _portable(value: object, base: type) -> object:
    """Return `value` if it survives pickling, and otherwise its text.

    A pool whose result fails to unpickle hangs, so loading is tried here as well.
    Instances of `base` look after their own contents.
    """
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    import pickle

    trial = type(value) if isinstance(value, base) else value
    try:
        _once(value, "pickle", lambda: pickle.loads(pickle.dumps(trial)), None)
    except builtins.Exception:  # noqa: BLE001, RUF100
        if isinstance(value, builtins.BaseException):
            return _RemoteError(type(value).__name__, _show(value))
        return _show(value)
    return value


def _chain(error: builtins.BaseException | None) -> list[builtins.BaseException]:
    """List `error` and its causes, nearest first."""
    found: dict[int, builtins.BaseException] = {}
    while error is not None and id(error) not in found:
        found[id(error)] = error
        error = error.__cause__
    return list(found.values())
