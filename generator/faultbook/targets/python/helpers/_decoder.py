"""Errors from what `to_dict` returned."""

from __future__ import annotations

import sys

from . import (
    _WITH_CASES,
    _WITH_DEFAULTS,
    _WITH_LOCATIONS,
    _WITH_NOTES,
    _WITH_OS_ERRORS,
    _WITH_TYPES,
)
from ._constructors import _OS_DETAILS, _note_fields, _wrap_os
from ._display import _REDACTED, _templates
from ._encoder import _Encoder
from ._fault import _show
from ._names import _catalog_names, _keywords, _parameters, _setting
from ._readers import _MISFITS, _any, _union
from ._registry import _owns, _registry
from ._state import _allocate, _RemoteError, _wrap
from ._wire import _code_of, _Wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from . import _AnyError


def from_dict(data: Mapping[str, Any]) -> _AnyError:
    """Rebuild an error from what `to_dict` returned.

    One that this catalog does not know becomes an instance of the root class, with
    the same code, text and `to_dict()`. Raises ValueError for data of another shape.
    """
    if not _is_wire_form(data):
        text = "expected what to_dict() returns: error, code, message and fields"
        raise ValueError(text)
    error: _AnyError = _error(_without_secrets(_Encoder().value(dict(data)), []))
    return error


def _is_wire_form(data: Any) -> bool:
    return (
        callable(getattr(data, "get", None))
        and isinstance(data.get("error"), str)
        and isinstance(data.get("message"), str)
        and isinstance(data.get("code"), str | None)
        and isinstance(data.get("fields", {}), dict)
    )


def _class_for(data: Mapping[str, Any]) -> Any:
    code = data.get("code")
    try:
        cls = _registry.find(_registry.codes.get(code or "", data["error"]))
    except ImportError:
        return None  # Its feature is not installed here.
    if not isinstance(cls, type) or not issubclass(cls, _Wire) or cls is _Wire:
        return None
    if code and _code_of(cls) not in (None, code):
        return None
    if data.get("package", _registry.module) != _registry.module:
        return None
    if _WITH_CASES:
        # A case that this catalog lacks leaves the error itself.
        case: Any = vars(cls).get(str(data.get("case")))
        if _setting(case, "__fault_case__") and case.__base__ is cls:
            return case
    return cls


def _without_secrets(data: Any, found: list[str]) -> Any:
    """Redact what this catalog calls sensitive, and each text that may show it."""
    items: Any = data
    if not _registry.sensitive or not isinstance(data, dict | list):
        return items
    if isinstance(data, list):
        return [_without_secrets(item, found) for item in items]
    before = len(found)
    copy = {key: _without_secrets(item, found) for key, item in items.items()}
    if not _is_wire_form(copy):
        return copy
    cls, fields = _class_for(copy), copy.get("fields", {})
    names = _catalog_names(cls) if cls else {}
    hidden = _setting(cls, "__fault_sensitive__", ())
    secrets = {*_registry.sensitive} - {names[k] for k in names if k not in hidden}
    secrets = {name for name in secrets if fields.get(name) not in (None, _REDACTED)}
    found += secrets
    if _WITH_TYPES:
        found += _redact_records(cls, fields) if cls else ()
    if len(found) > before:
        texts = copy.keys() - {"error", "code", "case", "package"}
        copy |= {key: _REDACTED for key in texts if isinstance(copy[key], str)}
        secrets |= {"reason", *_setting(cls, "__fault_quoted__", ())}
        secrets.update(_templates(cls) if cls else ())
        fields |= dict.fromkeys(secrets & fields.keys(), _REDACTED)
    return copy


def _redact_records(cls: Any, fields: dict[str, Any]) -> list[str]:
    """A record's reader redacts its data. Returns the fields in which it had to."""
    readers = _setting(cls, "__fault_readers__", ())
    before = _Encoder().value(fields)
    for name, read in zip(_catalog_names(cls).values(), readers, strict=False):
        if name in _setting(cls, "__fault_typed__", ()) and name in fields:
            _union(read, _any)(fields[name])
    return [name for name in fields if fields[name] != before[name]]


def _error(data: dict[str, Any], *, strict: bool = False) -> Any:
    """With `strict`, a value of the wrong type makes the error an unknown one."""
    cls, fields, text = _class_for(data), data.get("fields", {}), data["message"]
    error = None if cls is None else _known(cls, fields, strict)
    if _WITH_CASES:
        if error is None and cls and _setting(cls, "__fault_case__"):
            error = _known(cls.__base__, fields, strict)
    if error is None:
        error = _allocate(_registry.find(_registry.root), (text,))
        error.code, error.__fault_assigned__ = data.get("code"), (text,)
        for key, name in _catalog_names(error).items():
            setattr(error, key, fields.get(name))
    elif not error.__fault_message__ or text not in (_show(error), _REDACTED):
        # The sender knew better: it had the real values, or a newer wording.
        error.args = error.__fault_assigned__ = (text,)
    error.__fault_poisoned__ = data.get("poisoned") is True
    error.__fault_received__ = data
    return error


def _known(cls: Any, fields: Mapping[str, Any], strict: bool) -> Any:
    """Return None if `fields` cannot make an instance of the class."""
    names, derived = _catalog_names(cls), _templates(cls)
    values: dict[str, Any] = {}
    if _WITH_LOCATIONS:
        if _setting(cls, "__fault_located__"):
            fields = {"location": "<unknown>:0", **fields}
    readers = zip(names.items(), _setting(cls, "__fault_readers__", ()), strict=False)
    for (key, name), read in readers:
        if name not in fields or (key in derived and fields[name] == _REDACTED):
            continue
        try:
            values[key] = read(fields[name])
        except _MISFITS:
            if _WITH_TYPES:
                if strict or name in _setting(cls, "__fault_typed__", ()):
                    return None
            else:
                if strict:
                    return None
            values[key] = fields[name]
    error = _allocate(cls)
    try:
        if names.keys() - values.keys() - derived.keys():
            if _WITH_DEFAULTS:
                _fill_defaults(error, values)
            else:
                return None
        for key in sorted(values, key=derived.__contains__):
            setattr(error, key, values[key])
    except TypeError:
        return None  # A field is missing, or a builtin base refuses its value.
    if _setting(cls, "__fault_sources__"):
        if _WITH_OS_ERRORS:
            _wrap_os(error, values.get("source"))
        else:
            _wrap(error, values.get("source"))
    if _WITH_NOTES:
        if _setting(cls, "__fault_transparent__"):
            _note_fields(error)
    return error


def _fill_defaults(error: Any, values: dict[str, Any]) -> None:
    if not _owns(getattr(error.__init__, "__module__", "")):
        raise TypeError  # Only a generated constructor is sure to take the fields.
    names, keywords = _catalog_names(error), _keywords(error.__class__)
    given = {keywords[names[key]]: value for key, value in values.items()}
    error.__init__(**{k: given[k] for k in given.keys() & _parameters(error.__class__)})


def _exception(data: Any) -> Any:
    """The reader for a source, or for any other exception in a field."""
    if data == _REDACTED:
        return data
    if not _is_wire_form(data):
        raise TypeError
    if "fields" in data:
        return _error(data)
    name, text = data["error"], data["message"]
    known = vars(sys.modules["builtins"])
    if (members := data.get("exceptions")) and "BaseExceptionGroup" in known:
        title = text.rpartition(" (")[0]
        return known["BaseExceptionGroup"](title, [*map(_exception, members)])
    cls = known.get(name, OSError if "errno" in data else None)
    if isinstance(cls, type) and issubclass(cls, Exception) and "Group" not in name:
        error = _allocate(cls, (text,))
        for detail in _OS_DETAILS:
            if data.get(detail) is not None:
                setattr(error, detail, data[detail])
        if _show(error) == text:
            return error
    return _RemoteError(name, text)
