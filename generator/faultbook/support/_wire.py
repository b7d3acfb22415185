"""Errors as JSON-ready data, and back."""

from __future__ import annotations

import builtins

from ._catalog import Location, _catalog
from ._fault import _OS_DETAILS, _Fault, _python_name, http_status
from ._state import _allocate, _RemoteError
from ._text import _once, _show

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
        raise builtins.ValueError(text)
    cls = _class_for(data)
    error: Any = None if cls is None else _rebuild(cls, data.get("fields", {}))
    if error is None:
        error = _allocate(_catalog.find(_catalog.root), (data["message"],))
        error.code = data.get("code")
        error._assigned = (data["message"],)
        for name in error._fields:
            setattr(error, _python_name(name), data.get("fields", {}).get(name))
    elif error._message is None or _show(error) != data["message"]:
        # The sender knew better: it had the real values, or a newer wording.
        error.args = error._assigned = (data["message"],)
    error._was_poisoned = data.get("poisoned") is True
    error._received = _encode(dict(data))
    rebuilt: _AnyError = error
    return rebuilt


def to_problem(error: _Fault, *, instance: str | None = None) -> dict[str, Any]:
    """Return RFC 9457 problem details, to send as `application/problem+json`."""
    from http import HTTPStatus

    data = error.to_dict()
    status = http_status(error)
    if _catalog.url:
        # A user's subclass has no page of its own.
        cls = next(c for c in type(error).__mro__ if _catalog.owns(c.__module__))
        kind, title = f"{_catalog.url}errors/{cls.__name__}", cls.__name__
    else:
        # The RFC asks for the status's own phrase where there is no page to link to.
        phrases = {known.value: known.phrase for known in HTTPStatus}
        kind, title = "about:blank", phrases.get(status, data["error"])
    problem = {"type": kind, "title": title, "status": status}
    problem["detail"] = data.pop("message")
    if instance is not None:
        problem["instance"] = instance
    if error.help is not None:
        problem["help"] = error.help
    return {**data, **problem}


def _to_dict(error: _Fault) -> dict[str, Any]:
    data: dict[str, Any] = _encode(error._received or {})
    if data and type(error).__name__ == _catalog.root:
        return data
    data.setdefault("error", type(error).__name__)
    data["code"] = error.code
    data["message"] = _show(error)
    data["fields"] = {**data.get("fields", {}), **_encode(error._values())}
    if error.poisoned:
        data["poisoned"] = True
    return data


def _encode(value: object) -> Any:
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float):
        # JSON has no NaN and no infinity.
        return float(value) if abs(value) < float("inf") else str(float(value))
    if isinstance(value, bytes | bytearray):
        from base64 import b64encode

        return b64encode(value).decode()
    return _once(value, "encode", lambda: _encode_object(value), "...")


def _encode_object(value: object) -> Any:
    if isinstance(value, dict):
        return {_show(key): _encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encode(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_encode, value), key=repr)
    if isinstance(value, _Fault):
        return _to_dict(value)
    if not isinstance(value, builtins.BaseException):
        return _show(value)
    kind = value.kind if isinstance(value, _RemoteError) else type(value).__name__
    data = {"error": kind, "message": _show(value)}
    if isinstance(value, builtins.OSError) and value.errno is not None:
        data.update({name: _encode(getattr(value, name)) for name in _OS_DETAILS})
    return data


def _is_wire_form(data: object) -> bool:
    from collections.abc import Mapping

    return (
        isinstance(data, Mapping)
        and isinstance(data.get("error"), str)
        and isinstance(data.get("message"), str)
        and isinstance(data.get("code"), str | None)
        and isinstance(data.get("fields", {}), dict)
    )


def _class_for(data: Mapping[str, Any]) -> type[_Fault] | None:
    code = data.get("code")
    try:
        cls = _catalog.find(_catalog.codes.get(code or "", data["error"]))
    except builtins.ImportError:
        return None  # Its feature is not installed here.
    if not isinstance(cls, type) or not issubclass(cls, _Fault) or cls is _Fault:
        return None
    return cls if None in (code, cls.code) or code == cls.code else None


def _rebuild(cls: type[_Fault], fields: Mapping[str, Any]) -> _Fault | None:
    """Return None if `fields` cannot make an instance of the class."""
    types = getattr(cls.__init__, "__annotations__", {})
    values = {}
    for name in fields.keys() & cls._fields:
        key, value = _python_name(name), fields[name]
        if name == "source" and cls._sources:
            value = _decode_exception(value)
        elif name not in cls._sensitive:
            value = _decode(value, str(types.get(key, "object")))
        values[key] = value
    if cls._located:
        values.setdefault("location", Location("<unknown>", 0))
    error: _Fault = _allocate(cls)
    try:
        if len(values) == len(cls._fields):
            for key, value in values.items():
                setattr(error, key, value)
        elif _catalog.owns(getattr(cls.__init__, "__module__", "")):
            cls.__init__(error, **values)  # It knows the defaults.
        else:
            return None
    except builtins.TypeError:
        return None
    if cls._sources:
        error._wrap(values.get("source"))
    if cls._transparent:
        error._note_fields()
    return error


def _decode_exception(data: Any) -> builtins.BaseException | None:
    if data is None:
        return None
    if not _is_wire_form(data):
        return _RemoteError("Exception", _show(data))
    if "fields" in data:
        return from_dict(data)
    kind, text = data["error"], data["message"]
    cls = vars(builtins).get(kind)
    if "errno" in data and not isinstance(cls, type):
        cls = builtins.OSError
    if isinstance(cls, type) and issubclass(cls, builtins.Exception):
        if "Group" in kind:
            return _RemoteError(kind, text)
        error: builtins.Exception = _allocate(cls, (text,))
        for name in _OS_DETAILS:
            if data.get(name) is not None:
                setattr(error, name, data[name])
        if _show(error) == text:
            return error
    return _RemoteError(kind, text)


def _decode(value: Any, annotation: str) -> Any:
    """Restore what JSON flattened: tuples, sets, paths, bytes and locations."""
    try:
        return _decode_as(value, annotation)
    except (builtins.TypeError, builtins.ValueError):
        return value  # The sender's field held another type than it declared.


def _decode_as(value: Any, annotation: str) -> Any:
    options = [option.partition("[") for option in _split(annotation, "|")]
    kinds = {kind: _split(rest[:-1], ",") for kind, _, rest in options}
    if isinstance(value, str):
        return value if "str" in kinds else _decode_text(value, kinds)
    if isinstance(value, dict) and "dict" in kinds:
        key, item = kinds["dict"]
        keyed = int if key == "int" else str
        return {keyed(k): _decode(v, item) for k, v in value.items()}
    if _is_wire_form(value) and not kinds.keys() & {"object", "Any"}:
        return _decode_exception(value)
    for container in (list, tuple, set, frozenset):
        types = kinds.get(container.__name__)
        if types and isinstance(value, list):
            if container is not tuple or types[-1] == "...":
                types = types[:1] * len(value)
            return container(_decode(*pair) for pair in zip(value, types, strict=True))
    return value


def _decode_text(text: str, kinds: Mapping[str, object]) -> object:
    if "float" in kinds and text in ("nan", "inf", "-inf"):
        return float(text)
    if "pathlib.Path" in kinds:
        from pathlib import Path

        return Path(text)
    if "bytes" in kinds:
        from base64 import b64decode

        return b64decode(text, validate=True)
    if "Location" in kinds:
        file, _, line = text.rpartition(":")
        return Location(file, int(line))
    return text


def _split(text: str, separator: str) -> list[str]:
    """Split a type's text at each separator that is outside brackets."""
    parts = [""]
    depth = 0
    for char in text:
        depth += (char == "[") - (char == "]")
        if char == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += char
    return [part.strip() for part in parts if part]
