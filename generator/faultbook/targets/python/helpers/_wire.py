"""Errors as JSON-ready data, and back."""

from __future__ import annotations

import sys

from ._catalog import Location, _catalog
from ._constructors import _OS_DETAILS, _note_fields, _wrap
from ._decoder import _Decoder
from ._display import _REDACTED, _Display, _redacted_fields
from ._encoder import _Encoder
from ._fault import _show
from ._names import _catalog_names, _keywords, _parameters, _setting
from ._poison import _Poison
from ._state import _allocate, _Pickling, _RemoteError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from . import _AnyError


class _Wire(_Pickling, _Poison, _Display):
    __fault_types__: tuple[tuple[str, str], ...] = ()
    __fault_received__: dict[str, Any] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the error as JSON-ready data, which `from_dict` turns back."""
        return _ErrorEncoder().error(self)


class _ErrorEncoder(_Encoder):
    def error(self, error: _Wire) -> dict[str, Any]:
        data: dict[str, Any] = _Encoder().value(error.__fault_received__ or {})
        if data and type(error).__name__ == _catalog.root:
            return data
        data.setdefault("error", type(error).__name__)
        # An outside base may keep a `code` of its own on the instance.
        data["code"] = type(error).code
        if case := _setting(error, "__fault_case__"):
            data["case"] = case
        data["message"] = _show(error)
        data["fields"] = {**data.get("fields", {}), **self.fields(error)}
        if error.poisoned:
            data["poisoned"] = True
        return data

    def held(self, error: _Wire) -> dict[str, Any]:
        return _redacted_fields(error)

    def fields(self, error: _Wire) -> dict[str, Any]:
        names, kinds = _catalog_names(error), dict(error.__fault_types__)
        values = self.held(error).items()
        self.open.append(0)  # They are one more level of JSON.
        fields = {names[k]: self.value(v, kinds.get(k, "")) for k, v in values}
        self.open.pop()
        return fields

    def exception(self, error: Any) -> Any:
        if hasattr(error.__class__, "__fault_received__"):
            return self.error(error)
        kind = error.kind if isinstance(error, _RemoteError) else type(error).__name__
        data = {"error": kind, "message": _show(error)}
        if isinstance(error, OSError) and error.errno is not None:
            data |= {name: self.value(getattr(error, name)) for name in _OS_DETAILS}
        return data


def from_dict(data: Mapping[str, Any]) -> _AnyError:
    """Rebuild an error from what `to_dict` returned.

    One that this catalog does not know becomes an instance of the root class, with
    the same code, text and `to_dict()`. Raises ValueError for data of another shape.
    """
    if not _is_wire_form(data):
        text = "expected what to_dict() returns: error, code, message and fields"
        raise ValueError(text)
    error: _AnyError = _ErrorDecoder().error(_Encoder().value(dict(data)))
    return error


def _is_wire_form(data: Any) -> bool:
    return (
        callable(getattr(data, "get", None))
        and isinstance(data.get("error"), str)
        and isinstance(data.get("message"), str)
        and isinstance(data.get("code"), str | None)
        and isinstance(data.get("fields", {}), dict)
    )


def _class_for(data: Mapping[str, Any]) -> type[_Wire] | None:
    code = data.get("code")
    try:
        cls = _catalog.find(_catalog.codes.get(code or "", data["error"]))
    except ImportError:
        return None  # Its feature is not installed here.
    if not isinstance(cls, type) or not issubclass(cls, _Wire) or cls is _Wire:
        return None
    if None not in (code, cls.code) and code != cls.code:
        return None
    # A case that this catalog lacks leaves the error itself.
    case: Any = vars(cls).get(str(data.get("case")))
    is_case = _setting(case, "__fault_case__") and case.__base__ is cls
    found: type[_Wire] = case if is_case else cls
    return found


def _leaves(data: Any) -> list[Any]:
    items = data.values() if data.__class__ is dict else data
    is_nested = data.__class__ in (dict, list)
    return [leaf for item in items for leaf in _leaves(item)] if is_nested else [data]


def _without_secrets(data: Any, secrets: list[Any]) -> Any:
    """Copy received data, redacting what this catalog calls sensitive."""
    if data.__class__ is list:
        return [_without_secrets(item, secrets) for item in data]
    if data.__class__ is not dict:
        return data
    start = len(secrets)
    copy = {key: _without_secrets(item, secrets) for key, item in data.items()}
    if not _is_wire_form(data):
        return copy
    cls, fields = _class_for(data), copy.get("fields", {})
    hidden = _setting(cls, "__fault_sensitive__", ())
    names = _catalog_names(cls) if cls else {}
    shown = [name for key, name in names.items() if key not in hidden]
    for name in fields.keys() & {*_catalog.sensitive} - {*shown}:
        if fields[name] not in (None, _REDACTED):
            secrets += _leaves(fields[name])
            fields[name] = _REDACTED
    # Its message may show its own secrets, and those of the errors within it.
    for key in copy.keys() - {"error", "code", "case"}:
        if isinstance(copy[key], str):
            copy[key] = _masked(copy[key], secrets[start:])
    return copy


def _masked(text: str, secrets: list[Any]) -> str:
    import re

    spellings = {*map(str, secrets), *(repr(each).strip("'") for each in secrets)}
    longest_first = sorted(filter(None, spellings), key=len, reverse=True)
    pattern = "|".join(map(re.escape, longest_first))
    return re.sub(pattern, _REDACTED, text) if pattern else text


class _ErrorDecoder(_Decoder):
    def error(self, data: dict[str, Any]) -> Any:
        cls, fields = _class_for(data), data.get("fields", {})
        secrets: list[Any] = []
        safe = _without_secrets(data, secrets) if _catalog.sensitive else data
        text = safe["message"]
        error: Any = None if cls is None else self.known(cls, fields)
        if error is None and _setting(cls, "__fault_case__"):
            error = self.known(_setting(cls, "__base__"), fields)
        if error is None:
            error = _allocate(_catalog.find(_catalog.root), (text,))
            error.code = data.get("code")
            error.__fault_assigned__ = (text,)
            for key, name in _catalog_names(error).items():
                setattr(error, key, fields.get(name))
        elif not error.__fault_message__ or (not secrets and _show(error) != text):
            # The sender knew better: it had the real values, or a newer wording.
            error.args = error.__fault_assigned__ = (text,)
        error.__fault_poisoned__ = data.get("poisoned") is True
        error.__fault_received__ = safe
        return error

    def known(self, cls: type[_Wire], fields: Mapping[str, Any]) -> _Wire | None:
        """Return None if `fields` cannot make an instance of the class."""
        names, kinds = _catalog_names(cls), dict(cls.__fault_types__)
        has_source = _setting(cls, "__fault_sources__")
        values: dict[str, Any] = {}
        for key, name in names.items():
            if name == "source" and has_source and name in fields:
                values[key] = self.exception(fields[name])
            elif name in fields:
                is_redacted = key in _setting(cls, "__fault_sensitive__", ())
                kind = "" if is_redacted else kinds.get(key, "")
                values[key] = self.value(fields[name], kind)
        if "location" in names and _setting(cls, "__fault_located__", False):
            values.setdefault("location", Location("<unknown>", 0))
        error: _Wire = _allocate(cls)
        if len(values) < len(names) and not self.fill_defaults(error, values):
            return None
        try:
            for key, value in values.items():
                setattr(error, key, value)
        except TypeError:
            return None  # A builtin base takes only its own type under that name.
        if has_source:
            _wrap(error, values.get("source"))
        if _setting(cls, "__fault_transparent__", False):
            _note_fields(error)
        return error

    def fill_defaults(self, error: Any, values: dict[str, Any]) -> bool:
        """Only a generated constructor is sure to take the fields."""
        if not _catalog.owns(getattr(error.__init__, "__module__", "")):
            return False
        names, wanted = _catalog_names(error), _parameters(error.__class__)
        keywords = _keywords(error.__class__)
        given = {keywords[names[key]]: value for key, value in values.items()}
        try:
            error.__init__(**{key: given[key] for key in given.keys() & wanted})
        except TypeError:
            return False
        return True

    def exception(self, data: Any) -> object:
        if data is None:
            return None
        if not _is_wire_form(data):
            return _RemoteError("Exception", _show(data))
        if "fields" in data:
            return self.error(data)
        kind, text = data["error"], data["message"]
        cls = vars(sys.modules["builtins"]).get(kind)
        if "errno" in data and not isinstance(cls, type):
            cls = OSError
        if isinstance(cls, type) and issubclass(cls, Exception) and "Group" not in kind:
            error: Exception = _allocate(cls, (text,))
            for name in _OS_DETAILS:
                if data.get(name) is not None:
                    setattr(error, name, data[name])
            if _show(error) == text:
                return error
        return _RemoteError(kind, text)
