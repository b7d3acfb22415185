"""Copying and pickling an error whole: with its cause, and whatever its fields hold."""

from __future__ import annotations

from ._fault import _Fault, _show
from ._names import _setting
from ._poison import _chain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The interpreter's own storage, beneath the properties that the base classes add.
_ARGS = vars(BaseException)["args"]
_CAUSE = vars(BaseException)["__cause__"]
_SLOT: object = vars(OSError)["errno"].__class__
_HEAP_TYPE = 1 << 9

# What pickles of Faultbook 0.1 call the helpers' own attributes.
_FORMER_KEYS = {
    "_assigned": "__fault_assigned__",
    "_assigned_help": "__fault_advice__",
    "_received": "__fault_received__",
    "_was_poisoned": "__fault_poisoned__",
}


class _RemoteError(Exception):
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


def _state_of(error: BaseException) -> dict[str, Any]:
    # `errno`, ImportError's `name` and the like live in slots, outside `__dict__`.
    # Those of an exception group are read-only, and come from its arguments.
    state: dict[str, Any] = {}
    if error.__cause__ is not None:
        state["__cause__"] = error.__cause__
    for cls in type(error).__mro__:
        for name, slot in vars(cls).items():
            is_slot = slot.__class__ is _SLOT and "Group" not in cls.__name__
            if is_slot and getattr(error, name, None) is not None:
                state[name] = getattr(error, name)
    state.pop("__weakref__", None)
    state.update(vars(error))
    if "__notes__" in state:
        state["__notes__"] = list(state["__notes__"])
    return state


def _restore(error: BaseException, state: dict[str, Any]) -> None:
    for name, value in state.items():
        if name.startswith("__fault_"):
            vars(error)[name] = value
        else:
            setattr(error, name, value)


def _deep_copy(value: object, memo: dict[int, Any]) -> Any:
    """As `deepcopy`, but also for exceptions whose constructors need more than args."""
    from copy import deepcopy

    if not isinstance(value, BaseException):
        return deepcopy(value, memo)
    if id(value) not in memo:
        twin = memo[id(value)] = _allocate(type(value), _ARGS.__get__(value))
        _ARGS.__set__(twin, [_deep_copy(each, memo) for each in _ARGS.__get__(value)])
        _restore(twin, {k: _deep_copy(v, memo) for k, v in _state_of(value).items()})
    return memo[id(value)]


def _try_pickling(value: object) -> None:
    """Catalog errors look after their own contents, so each value is tried once."""
    import io
    import pickle

    class Pickler(pickle.Pickler):
        def reducer_override(self, obj: object) -> Any:
            if hasattr(type(obj), "__fault_native__"):
                return _allocate, (type(obj),)
            return NotImplemented

    file = io.BytesIO()
    Pickler(file).dump(value)
    pickle.loads(file.getvalue())


def _portable(value: object) -> object:
    """Return `value` if it survives pickling, and otherwise its text.

    A pool whose result fails to unpickle hangs, so loading is tried as well.
    """
    if value is None or type(value) in (bool, int, float, str, bytes):
        return value
    try:
        _try_pickling(value)
    except Exception:  # noqa: BLE001, RUF100
        if isinstance(value, BaseException):
            return _RemoteError(type(value).__name__, _show(value))
        return _show(value)
    return value


class _Pickling(_Fault):
    @property
    def __cause__(self) -> BaseException | None:
        cause: BaseException | None = _CAUSE.__get__(self)
        return cause

    @__cause__.setter
    def __cause__(self, cause: BaseException | None) -> None:
        # A process pool overwrites the cause with the worker's traceback. Keep both.
        is_remote = type(cause).__name__.endswith("RemoteTraceback")
        _CAUSE.__set__(_chain(self)[-1] if is_remote else self, cause)

    def __copy__(self) -> Any:
        twin = _allocate(type(self), self.__fault_native__())
        _restore(twin, _state_of(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return _deep_copy(self, memo)

    def __reduce__(self) -> str | tuple[Any, ...]:
        args = tuple(map(_portable, self.__fault_native__()))
        state = _state_of(self)
        # The source is usually also the cause, and the two must stay one object.
        unique = {id(value): value for value in state.values()}
        sent = {key: _portable(value) for key, value in unique.items()}
        state = {name: sent[id(value)] for name, value in state.items()}
        state["__fault_poisoned__"] = _setting(self, "poisoned", False)
        return _allocate, (type(self), args), state

    def __setstate__(self, state: dict[str, Any] | None, /) -> None:
        state = state or {}
        if "__fault_poisoned__" not in state:
            state = {_FORMER_KEYS.get(name, name): v for name, v in state.items()}
        _restore(self, state)

    def __fault_native__(self) -> tuple[object, ...]:
        return tuple(_ARGS.__get__(self)) if self.__fault_message__ is None else ()
