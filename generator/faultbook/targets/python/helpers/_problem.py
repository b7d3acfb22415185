"""Errors as RFC 9457 problem details, and back."""

from __future__ import annotations

from ._catalog import _catalog
from ._display import _REDACTED, _once, _Verbatim
from ._encoder import _ARRAYS, _Encoder, _is_a
from ._fault import _fill, _show
from ._lookup import http_status
from ._names import _catalog_names, _setting
from ._poison import _given_help
from ._wire import _class_for, _ErrorDecoder, _ErrorEncoder, _is_wire_form, _Wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from . import _AnyError


def to_problem(
    error: _AnyError,
    *,
    instance: str | None = None,
    internal: bool = False,
) -> dict[str, Any]:
    """Return problem details, to send as `application/problem+json`.

    Sources, locations and internal fields stay out, unless `internal` is true.
    """
    ours: Any = error
    data = ours.to_dict() if internal else _PublicEncoder().error(ours)
    # A user's subclass has no page of its own.
    page = f"{_catalog.url}errors/{_declared_class(error).__name__}"
    problem: dict[str, Any] = {"type": page if _catalog.url else "about:blank"}
    problem |= {"title": _title(error), "status": http_status(error)}
    problem["detail"] = data.pop("message")
    if instance is not None:
        problem["instance"] = instance
    advice = _setting(error, "help") if internal else _public_help(ours)
    return data | problem | ({} if advice is None else {"help": advice})


def from_problem(problem: Mapping[str, Any]) -> _AnyError:
    """Rebuild an error from problem details. Fields that stayed out are None.

    A problem that is not this catalog's becomes an instance of the root class.
    Raises ValueError for data of another shape.
    """
    is_mapping = hasattr(problem, "keys")
    given: dict[str, Any] = _Encoder().value({**problem} if is_mapping else {})
    data: dict[str, Any] = {"error": given.get("error"), "code": given.get("code")}
    data["message"] = given.get("detail", given.get("title"))
    data["fields"] = given.get("fields", {})
    if not _is_wire_form(data):
        # Another service may use these members in its own way.
        data |= {"error": _catalog.root, "code": None, "fields": {}}
    if not _is_wire_form(data):
        raise ValueError("expected problem details, with a `title` or a `detail`")
    data |= {key: given[key] for key in given.keys() & {"case", "poisoned"}}
    if cls := _class_for(data):
        absent = _hidden(cls) - ({"location"} if _is_located(cls) else set[str]())
        data["fields"] = dict.fromkeys(sorted(absent)) | data["fields"]
    error = _ErrorDecoder().error(data)
    if isinstance(given.get("status"), int):
        error.__fault_http__ = given["status"]
    if isinstance(given.get("help"), str):
        vars(error)["__fault_advice__"] = given["help"]
    rebuilt: _AnyError = error
    return rebuilt


def http_headers(error: BaseException) -> dict[str, str]:
    """Return the response headers that the error's fields fill."""
    pairs: tuple[tuple[str, str], ...] = _setting(error, "__fault_headers__", ())
    values = {header: getattr(error, name, None) for name, header in pairs}
    return {k: _header_text(k, v) for k, v in values.items() if v is not None}


def _header_text(header: str, value: Any) -> str:
    from email.utils import formatdate
    from math import ceil, isfinite
    from urllib.parse import quote

    if _is_a(value, "datetime", "datetime"):
        return formatdate(value.timestamp(), usegmt=True)
    if _is_a(value, "datetime", "timedelta"):
        return str(max(0, ceil(value.total_seconds())))
    if header.lower() == "retry-after" and isinstance(value, float) and isfinite(value):
        return str(max(0, ceil(value)))
    plain = _PublicEncoder().value(value)
    text = ", ".join(map(str, plain)) if plain.__class__ is list else str(plain)
    # A line break in a field must not start another header.
    return quote(text.strip(), safe=bytes(range(32, 127)), errors="replace")


def _declared_class(error: BaseException) -> type:
    classes = type(error).__mro__
    return next((c for c in classes if _is_declared(c)), classes[0])


def _is_declared(cls: type) -> bool:
    return _catalog.owns(cls.__module__) or _catalog.find(cls.__name__) is cls


def _title(error: BaseException) -> str:
    from http import HTTPStatus

    name = _declared_class(error).__name__
    # The RFC asks for the status's own phrase where there is no page to link to.
    phrases = {} if _catalog.url else {each.value: each.phrase for each in HTTPStatus}
    title: str | None = _setting(error, "__fault_title__")
    return title or phrases.get(http_status(error), name)


def _is_located(error: object) -> bool:
    return bool(_setting(error, "__fault_located__"))


def _hidden(error: Any) -> set[str]:
    """The fields of an error or its class that a client must not see."""
    names = _catalog_names(error)
    hidden = {names[k] for k in names if k in _setting(error, "__fault_internal__", ())}
    hidden |= {"source"} if _setting(error, "__fault_sources__") else set[str]()
    return hidden | ({"location"} if _is_located(error) else set[str]())


def _public_value(value: Any, depth: int = 0) -> object:
    """What a text may show of a value, which may hold exceptions."""
    if isinstance(value, _Wire):
        return _Verbatim(_once(value, "public", lambda: _public_text(value)) or "...")
    if depth > 8:
        return _Verbatim(_REDACTED)
    if value.__class__ is dict:
        return {key: _public_value(item, depth + 1) for key, item in value.items()}
    if array := _ARRAYS.get(value.__class__.__name__):
        return array(_public_value(item, depth + 1) for item in value)
    return _Verbatim(_REDACTED) if _holds_errors(value) else value


def _unspoken(error: _Wire) -> list[str]:
    """The attributes that a text must not show."""
    hidden = _hidden(error) | {*_setting(error, "__fault_quoting__", ())}
    return [key for key, name in _catalog_names(error).items() if name in hidden]


def _revived(value: Any) -> Any:
    """A received exception stays plain data where its field's type does not name it."""
    if value.__class__ is dict and _is_wire_form(value):
        return _ErrorDecoder().exception(value)
    if value.__class__ is dict:
        return {key: _revived(item) for key, item in value.items()}
    array = _ARRAYS.get(value.__class__.__name__)
    return array(map(_revived, value)) if array else value


def _held(error: _Wire, values: dict[str, Any]) -> dict[str, Any]:
    is_received = error.__fault_received__ is not None
    return {k: _revived(v) for k, v in values.items()} if is_received else values


def _public_values(error: _Wire) -> dict[str, Any]:
    values = _held(error, error.__fault_get__())
    shown = {key: _public_value(value) for key, value in values.items()}
    return shown | dict.fromkeys(_unspoken(error), _Verbatim(_REDACTED))


def _public_text(error: _Wire) -> str:
    """Text from elsewhere may quote anything, so it passes only if none is hidden."""
    hides = any(getattr(error, key, None) is not None for key in _unspoken(error))
    if _unknown_hidden(error) and type(error).__name__ == _catalog.root:
        return _title(error)
    if not error.__fault_message__ and _names_a_file(error):
        return _title(error)
    held = [*_held(error, error.__fault_get__()).values(), *error.__fault_native__()]
    if not (hides or _unknown_hidden(error) or _holds_errors(held)):
        return _show(error)
    text = _fill(error.__fault_message__ or "", _public_values(error))
    return _title(error) if text in ("", _REDACTED) else text


def _names_a_file(error: object) -> bool:
    """These bases add the file to the text by themselves."""
    return isinstance(error, OSError | SyntaxError) and error.filename is not None


def _holds_errors(value: object) -> bool:
    found: list[BaseException] = []

    class Finder(_Encoder):
        def exception(self, error: BaseException) -> Any:
            found.append(error)

    Finder().value(value)
    return bool(found)


def _unknown_hidden(error: _Wire) -> set[str]:
    """Received fields that the class does not declare, and that may be private."""
    fields = (error.__fault_received__ or {}).get("fields", {})
    private = {"source", "location", *_catalog.internal}
    private |= {name for name in fields if _holds_errors(_revived(fields[name]))}
    return private.intersection(fields) - {*_catalog_names(error).values()}


def _public_help(error: _Wire) -> str | None:
    given = _given_help(error)
    template = _setting(error, "__fault_help__") if given is None else None
    return given if template is None else _fill(template, _public_values(error))


class _PublicEncoder(_ErrorEncoder):
    def error(self, error: _Wire) -> dict[str, Any]:
        data = super().error(error)
        hidden = _hidden(error) | _unknown_hidden(error)
        fields = {k: v for k, v in data.get("fields", {}).items() if k not in hidden}
        quoting = fields.keys() & _setting(error, "__fault_quoting__", ())
        data["fields"] = fields | dict.fromkeys(quoting, _REDACTED)
        data["message"] = _public_text(error)
        if error.__fault_received__ is None:
            # Clients know the catalog, and not the server's own subclasses.
            data["error"] = _declared_class(error).__name__
        known = ("error", "code", "case", "message", "fields", "poisoned")
        return {key: value for key, value in data.items() if key in known}

    def held(self, error: _Wire) -> dict[str, Any]:
        return _held(error, super().held(error))

    def exception(self, error: Any) -> Any:
        return self.error(error) if isinstance(error, _Wire) else _REDACTED
