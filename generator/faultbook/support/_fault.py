"""The one base class that gives every error its behaviour."""

from __future__ import annotations

import builtins
from keyword import iskeyword

from ._catalog import Location, _catalog, _locate
from ._state import _ARGS, _CAUSE, _allocate, _chain, _deep_copy, _portable, _state_of
from ._text import _REDACTED, _fill, _once, _show, _Verbatim

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, TypeVar

    from . import _AnyError

    _F = TypeVar("_F", bound="_Fault")

# Fields with these names gain an underscore in Python. The list never grows.
_RESERVED = (
    "add_note",
    "args",
    "code",
    "help",
    "poisoned",
    "self",
    "to_dict",
    "with_traceback",
)
_OS_DETAILS = ("errno", "strerror", "filename", "filename2")


def _python_name(field: str) -> str:
    return f"{field}_" if field in _RESERVED or iskeyword(field) else field


class _Status:
    """One row of a status table."""

    __slots__ = ("help", "name", "poison")

    def __init__(self, name: str, *, poison: bool = False, help: str = "") -> None:
        self.name = name
        self.poison = poison
        self.help = help


class _Fault(builtins.BaseException):
    code: str | None = None

    # What a generated class declares. Without a message it acts as its bases do.
    _message: str | None = None
    _help: str | None = None
    _fields: tuple[str, ...] = ()
    _sensitive: tuple[str, ...] = ()
    _if_none: tuple[tuple[str, str], ...] = ()
    _sources: tuple[type | str, ...] = ()
    _transparent = False
    _located = False
    _poison = "source"
    _statuses: Mapping[int, _Status] | None = None
    _exit = 1
    _http = 500
    _retryable = False

    # What an instance remembers of assignment, pickling and the wire.
    _assigned: tuple[object, ...] | None = None
    _assigned_help: str | None = None
    _was_poisoned = False
    _received: Mapping[str, Any] | None = None

    @property
    def help(self) -> str | None:
        """What to do about this error, or None if the catalog does not say."""
        if self._assigned_help is not None:
            return self._assigned_help
        status = self._status()
        if status is not None and status.help:
            return status.help
        return None if self._help is None else _fill(self._help, self._shown())

    @help.setter
    def help(self, text: str | None) -> None:
        self._assigned_help = text

    @property
    def poisoned(self) -> bool:
        """Whether the resource behind this error can no longer be used."""
        for error in _chain(self):
            if isinstance(error, _Fault):
                status = error._status()
                if error._poison == "never":
                    return False
                if error._poison == "always" or error._was_poisoned:
                    return True
                if status is not None and status.poison:
                    return True
        return False

    @property
    def args(self) -> tuple[Any, ...]:
        """The message alone, as if it had been passed to `Exception`."""
        if self._assigned is not None:
            return self._assigned
        if self._message is not None:
            return (_once(self, "args", self.__str__, self._render()),)
        return tuple(_ARGS.__get__(self))

    @args.setter
    def args(self, value: tuple[Any, ...]) -> None:
        _ARGS.__set__(self, value)
        self._assigned = None if self._message is None else _ARGS.__get__(self)

    @property
    def __cause__(self) -> builtins.BaseException | None:
        cause: builtins.BaseException | None = _CAUSE.__get__(self)
        return cause

    @__cause__.setter
    def __cause__(self, cause: builtins.BaseException | None) -> None:
        # A process pool overwrites the cause with the worker's traceback. Keep both.
        is_remote = type(cause).__name__.endswith("RemoteTraceback")
        _CAUSE.__set__(_chain(self)[-1] if is_remote else self, cause)

    def to_dict(self) -> dict[str, Any]:
        """Return the error as JSON-ready data, which `from_dict` turns back."""
        from ._wire import _to_dict

        return _to_dict(self)

    def __str__(self) -> str:
        if self._assigned is not None:
            args = self._assigned
            return _show(args[0] if len(args) == 1 else args or "")
        return super().__str__() if self._message is None else self._render()

    def __repr__(self) -> str:
        if self._message is None:
            return super().__repr__()
        return _once(self, "repr", self._call_text, "...")

    def __copy__(self: _F) -> _F:  # noqa: PYI019, RUF100
        twin: _F = _allocate(type(self), self._native_args())
        builtins.BaseException.__setstate__(twin, _state_of(self))
        return twin

    def __deepcopy__(self: _F, memo: dict[int, Any]) -> _F:  # noqa: PYI019, RUF100
        twin: _F = _deep_copy(self, memo)
        return twin

    def __reduce__(self) -> str | tuple[Any, ...]:
        args = tuple(_portable(value, _Fault) for value in self._native_args())
        state = _state_of(self)
        # The source is usually also the cause, and the two must stay one object.
        sent = {id(value): _portable(value, _Fault) for value in state.values()}
        state = {name: sent[id(value)] for name, value in state.items()}
        if self.poisoned:
            state["_was_poisoned"] = True
        return _allocate, (type(self), args), state

    def _init_bases(self, args: tuple[object, ...]) -> None:
        super().__init__(*args)

    def _wrap(self, source: object) -> None:
        if not isinstance(source, builtins.BaseException):
            return
        _CAUSE.__set__(self, source)
        if isinstance(self, builtins.OSError) and isinstance(source, builtins.OSError):
            for name in _OS_DETAILS:
                if name not in self._fields and getattr(source, name) is not None:
                    setattr(self, name, getattr(source, name))

    def _note_fields(self) -> None:
        """A transparent message has no room for fields, so a note carries each."""
        shown = self._shown()
        self.__notes__ = [
            f"{name}: {_show(shown[name])}"
            for name, value in self._values().items()
            if name != "source" and value is not None
        ]

    def _caller(self) -> Location:
        return _locate(self)

    def _warn(self, text: str) -> None:
        import warnings

        warnings.warn(text, builtins.DeprecationWarning, stacklevel=3)

    def _status(self) -> _Status | None:
        number = getattr(self, "status", None)
        if self._statuses is None or not isinstance(number, int):
            return None
        return self._statuses.get(number)

    def _values(self) -> dict[str, Any]:
        """The fields by catalog name; those that are sensitive are redacted."""
        values = {}
        for name in self._fields:
            value = getattr(self, _python_name(name), None)
            is_secret = name in self._sensitive and value is not None
            values[name] = _REDACTED if is_secret else value
        return values

    def _shown(self) -> dict[str, object]:
        shown = self._values()
        for name, text in self._if_none:
            if shown[name] is None:
                shown[name] = _Verbatim(text)
        for name in self._sensitive:
            shown[name] = _Verbatim(_REDACTED)
        if self._statuses is not None:
            status = self._status()
            shown["status_name"] = status.name if status else "an unknown status"
        return shown

    def _render(self) -> str:
        template = self._message or ""
        return _once(self, "str", lambda: _fill(template, self._shown()), "...")

    def _call_text(self) -> str:
        values = self._values().items()
        shown = (f"{_python_name(name)}={_show(v, repr)}" for name, v in values)
        return f"{type(self).__name__}({', '.join(shown)})"

    def _native_args(self) -> tuple[object, ...]:
        return tuple(_ARGS.__get__(self)) if self._message is None else ()


def by_code(code: str) -> type[_AnyError]:
    """Return the class that has this code. Raises KeyError if none has."""
    cls: type[_AnyError] = _catalog.find(_catalog.codes[code])
    return cls


def exit_code(error: builtins.BaseException) -> int:
    """Return the exit status for a program that ends with `error`; by default 1."""
    return error._exit if isinstance(error, _Fault) else 1


def http_status(error: builtins.BaseException) -> int:
    """Return the HTTP status for a request that ends with `error`; by default 500."""
    return error._http if isinstance(error, _Fault) else 500


def is_retryable(error: builtins.BaseException) -> bool:
    """Say whether the same call may succeed later. A poisoned error never does."""
    return isinstance(error, _Fault) and error._retryable and not error.poisoned


def status_name(error: builtins.BaseException) -> str | None:
    """Return the name that a status table gives to the status in `error`, if any."""
    status = error._status() if isinstance(error, _Fault) else None
    return None if status is None else status.name
