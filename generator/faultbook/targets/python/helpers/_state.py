"""Copying and pickling an error whole: with its cause, and whatever its fields hold."""

from __future__ import annotations

from . import _WITH_WIRE
from ._fault import _Fault, _fill

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The interpreter's own storage, beneath the properties that the base classes add.
_ARGS = vars(BaseException)["args"]
_CAUSE = vars(BaseException)["__cause__"]


class _RemoteError(Exception):
    """Stands in for an exception that could not travel: its name, and its text."""

    def __str__(self) -> str:
        return str(self.args[1])


def _allocate(cls: Any, args: tuple[object, ...] = ()) -> Any:
    """Make a bare instance. Stored pickles name this function, so it must stay."""
    native = cls
    while native.__flags__ & 0x200:  # The class is written in Python.
        native = native.__base__
    error = native.__new__(cls, *args)
    _ARGS.__set__(error, args)
    return error


def _portable(value: object) -> Any:
    """Return `value` if it pickles and loads again, and otherwise its text."""
    import io
    import pickle

    class Trial(pickle.Pickler):
        def reducer_override(self, obj: object) -> Any:
            # Catalog errors look after their own contents, so each value is tried once.
            is_ours = hasattr(type(obj), "__fault_native__")
            return (_allocate, (type(obj),)) if is_ours else NotImplemented

    try:
        Trial(file := io.BytesIO()).dump(value)
        pickle.loads(file.getvalue())
    except Exception:  # noqa: BLE001, RUF100
        stand_in = _RemoteError(type(value).__name__, _fill("{v!s}", {"v": value}))
        return stand_in if issubclass(type(value), BaseException) else str(stand_in)
    return value


def _wrap(error: BaseException, source: object) -> None:
    if isinstance(source, BaseException):
        _CAUSE.__set__(error, source)


class _Pickling(_Fault):
    @property
    def __cause__(self) -> BaseException | None:
        return super().__cause__

    @__cause__.setter
    def __cause__(self, cause: BaseException | None) -> None:
        # A process pool overwrites the cause with the worker's traceback. Keep both.
        chain: list[Any] = [self]
        is_remote = type(cause).__name__.endswith("RemoteTraceback")
        while is_remote and chain[-1].__cause__ not in (None, *chain):
            chain.append(chain[-1].__cause__)
        _CAUSE.__set__(chain[-1], cause)

    def __copy__(self) -> Any:
        twin = _allocate(type(self), self.__fault_native__())
        BaseException.__setstate__(twin, self.__fault_state__())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        from copy import deepcopy

        memo[id(self.__cause__)] = self.__cause__  # It may not copy, so it is shared.
        twin = memo[id(self)] = self.__copy__()
        vars(twin).update(deepcopy(vars(self), memo))
        return twin

    def __reduce__(self) -> str | tuple[Any, ...]:
        args, state = self.__fault_native__(), self.__fault_state__()
        # The source is usually also the cause, and the two must stay one object.
        values = {id(value): value for value in (*args, *state.values())}
        sent = {key: _portable(value) for key, value in values.items()}
        kept = {name: sent[id(value)] for name, value in state.items()}
        if _WITH_WIRE:
            # A value that became text may quote an exception, so it is marked private.
            lost = [k for k in kept if kept[k] is not state[k] and type(kept[k]) is str]
            lost += ["args"] if any(sent[id(each)] is not each for each in args) else []
            if lost:
                kept["__fault_quoting__"] = (*kept.get("__fault_quoting__", ()), *lost)
        return _allocate, (type(self), tuple(sent[id(each)] for each in args)), kept

    def __fault_native__(self) -> tuple[object, ...]:
        return tuple(_ARGS.__get__(self)) if self.__fault_message__ is None else ()

    def __fault_state__(self) -> dict[str, Any]:
        own = {k: [*v] if k == "__notes__" else v for k, v in vars(self).items()}
        return own if self.__cause__ is None else {"__cause__": self.__cause__} | own
