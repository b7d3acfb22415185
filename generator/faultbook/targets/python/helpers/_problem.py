"""Errors as RFC 9457 problem details, and back.

A public body is built from the catalog's templates and the public fields. It never
reads `str(error)`, nor any text that came over the wire.
"""

from __future__ import annotations

from . import _WITH_DETAIL, _WITH_TYPES
from ._decoder import _class_for, _error, _exception, _is_wire_form, _without_secrets
from ._display import _REDACTED, _templates, _Verbatim
from ._encoder import _Encoder, _is_a
from ._fault import _fill
from ._lookup import http_status
from ._names import _catalog_names, _setting, _status_of
from ._registry import _registry
from ._types import _values_of
from ._wire import _code_of, _declared, _ErrorEncoder, _original, _private, _Wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from . import _AnyError


def to_problem(
    error: _AnyError, *, instance: str | None = None, internal: bool = False
) -> dict[str, Any]:
    """Return problem details, to send as `application/problem+json`.

    Sources, locations and internal fields stay out, unless `internal` is true.
    """
    ours = _original(error)
    cls = _declared(ours)
    status = http_status(ours) if internal else _public_status(ours)
    url, page = _registry.url, _registry.pages.get(cls.__name__, cls.__name__)
    problem = ours.to_dict() if internal else _Public().error(ours, with_help=True)
    problem["type"] = f"{url}errors/{page}" if url else "about:blank"
    problem["title"], problem["status"] = _title(cls, status), status
    problem["detail"] = problem.pop("message")
    if instance is not None:
        problem["instance"] = instance
    advice = _setting(ours, "help") if internal else problem.pop("help", None)
    return problem if advice is None else problem | {"help": advice}


def from_problem(problem: Mapping[str, Any]) -> _AnyError:
    """Rebuild an error from problem details. Fields that stayed out are None.

    A problem that is not this catalog's becomes an instance of the root class.
    Raises ValueError for anything but a mapping.
    """
    if not hasattr(problem, "keys"):
        raise ValueError("expected problem details, which are a JSON object")
    # Every member is optional, and one of the wrong type counts as absent.
    kinds = {"status": int, "fields": dict, "private": list, "poisoned": bool}
    given = _Encoder().value({**problem})
    given = {k: v for k, v in given.items() if v.__class__ is kinds.get(k, str)}
    address, pages = given.get("type", "about:blank"), f"{_registry.url}errors/"
    named = address[len(pages) :].rstrip("-") if address.startswith(pages) else ""
    data = {"error": given.get("error", named), "code": given.get("code")}
    data |= {"message": given.get("detail", given.get("title", "")), "private": []}
    data |= {key: given[key] for key in given.keys() & {"case", "private", "poisoned"}}
    cls = _class_for(data)
    if cls and _registry.url and address != "about:blank" and not named:
        # Under another address, only a code and a name that both agree are ours.
        is_ours = data["code"] and _registry.find(str(data["error"])) in cls.__mro__
        data |= {} if is_ours else {"package": address}
    data["error"] = data["error"] or (cls.__name__ if cls else _registry.root)
    withheld = [name for name in _withheld(cls) if name != "location"] if cls else []
    data["fields"] = dict.fromkeys(withheld) | given.get("fields", {})
    safe = _without_secrets(data, [])
    error = _error(safe, strict=True)
    if "detail" not in given and error.__fault_message__:
        error.__fault_assigned__ = None  # Its own message says more than a title.
    status = given.get("status", 0)
    error.__fault_http__ = status if 100 <= status <= 599 else http_status(error)
    if "help" in given and safe["message"] == data["message"]:
        vars(error)["__fault_advice__"] = given["help"]
    rebuilt: _AnyError = error
    return rebuilt


def _withheld(error: Any) -> list[str]:
    """The fields of an error or its class that problem details leave out."""
    hidden = [*_setting(error, "__fault_internal__", ())]
    if hidden:
        hidden = [name for key, name in _catalog_names(error).items() if key in hidden]
    if _setting(error, "__fault_sources__"):
        hidden.append("source")
    return [*hidden, "location"] if _setting(error, "__fault_located__") else hidden


def _is_unknown(error: _Wire) -> bool:
    return bool(error.__fault_received__) and type(error).__name__ == _registry.root


def _public_status(error: _Wire) -> int:
    """Another service's status is not ours to repeat: we are its gateway."""
    if not error.__fault_received__:
        return http_status(error)
    is_foreign = _is_unknown(error) and "__fault_http__" in vars(error)
    return 502 if is_foreign else http_status(type(error))


def _title(cls: type, status: int) -> str:
    title: str | None = _setting(cls, "__fault_title__")
    if title or _registry.url:
        return title or cls.__name__
    from http.client import responses

    # The RFC asks for the status's own phrase where there is no page to link to.
    return responses.get(status, cls.__name__)


class _Public(_ErrorEncoder):
    """Encodes what a client may see. `quotes` counts the exceptions that it meets."""

    is_received = False

    if _WITH_TYPES:

        def __init__(self) -> None:
            super().__init__()
            # By the identity of a record's or a tuple's JSON: that JSON, and what a text shows.
            self.twins: dict[int, tuple[object, object]] = {}

        def record(self, record: Any) -> dict[str, Any]:
            data: dict[str, Any] = {}
            shown, absent = _values_of(record), _withheld(record)
            for key, name, value in self.fields(record):
                if name in absent:
                    shown[key] = _Verbatim(self.quoted(""))
                    continue
                quotes, data[name] = self.quotes, self.value(value)
                if self.quotes > quotes:
                    shown[key] = self.spoken(data[name])
            twin: Any = object.__new__(record.__class__)
            names = _catalog_names(record)
            kept = [key for key in names if names[key] in data]
            twin.__dict__.update(shown, __fault_fields__=kept)
            self.twins[id(data)] = data, twin
            return data

    def error(self, error: _Wire, *, with_help: bool = False) -> dict[str, Any]:
        cls, received = _declared(error), _setting(error, "__fault_received__")
        data: dict[str, Any] = {"error": cls.__name__, "code": _code_of(type(error))}
        if case := _setting(error, "__fault_case__"):
            data["case"] = case
        data["fields"], text, private = {}, "", _private(error)
        if received and received.get("case", case) != case:
            private.add("reason")  # It is the text of a case that this catalog lacks.
        if not _is_unknown(error):
            data["fields"], shown = self.public_fields(error, private)
            if _WITH_DETAIL:
                template = _setting(error, "__fault_detail__", error.__fault_message__)
            else:
                template = error.__fault_message__
            text = _fill(template, shown) if template else _passed(error, private)
            if with_help and (advice := _advice(error, private, shown)) is not None:
                data["help"] = advice
        is_mute = text in ("", _REDACTED)
        data["message"] = _title(cls, _public_status(error)) if is_mute else text
        return data | {"poisoned": True} if error.poisoned else data

    def public_fields(self, error: _Wire, private: set[str]) -> tuple[Any, Any]:
        """The fields as JSON, and as a template shows them."""
        fields: dict[str, Any] = {}
        shown: dict[str, Any] = {}
        absent, derived = _withheld(error), _templates(error)
        outer, self.is_received = self.is_received, bool(error.__fault_received__)
        self.open.append(0)  # The fields are one more level of JSON.
        for key, name, value in self.fields(error):
            if name in absent or name in private or key in derived:
                fields[name], shown[key] = _REDACTED, _Verbatim(_REDACTED)
                continue
            quotes, fields[name] = self.quotes, self.value(value)
            shown[key] = getattr(error, key, None)
            if self.quotes > quotes:
                shown[key] = self.spoken(fields[name])
        self.is_received, shown = outer, error.__fault_show__(shown)
        for key, template in derived.items():
            name = _catalog_names(error)[key]
            hidden = _setting(error, "__fault_sensitive__", ())
            if name not in absent and key not in hidden:
                fields[name] = shown[key] = _fill(template, shown)
        return {name: fields[name] for name in fields if name not in absent}, shown

    def compound(self, value: Any) -> Any:
        # An exception comes back as plain data where its field's type does not name it.
        if value.__class__ is dict and _is_wire_form(value):
            if "fields" in value and "code" in value:
                return self.exception(_exception(_Encoder().value(value)))
            if self.is_received:
                return self.quoted("")
        if _WITH_TYPES:
            if value.__class__ is tuple:
                data = super().compound(value)
                self.twins[id(data)] = data, (*map(self.spoken, data),)
                return data
        return super().compound(value)

    def exception(self, error: Any) -> Any:
        self.quotes += 1
        return self.error(error) if isinstance(error, _Wire) else _REDACTED

    def quoted(self, text: str) -> str:
        return super().quoted(_REDACTED)

    def spoken(self, data: Any) -> Any:
        """What a text shows of public data: for each error in it, its own text."""
        if _WITH_TYPES:
            if id(data) in self.twins:
                return self.twins[id(data)][1]
        if data.__class__ is list:
            return [*map(self.spoken, data)]
        if data.__class__ is dict and not ("fields" in data and _is_wire_form(data)):
            return {key: self.spoken(item) for key, item in data.items()}
        if data.__class__ is dict or data == _REDACTED:
            return _Verbatim(data if data == _REDACTED else data["message"])
        return data


def _passed(error: _Wire, private: set[str]) -> str:
    """The one string that the program itself gave to a freeform error."""
    args = error.__fault_native__()
    if error.__fault_received__ or _setting(error, "__fault_rewrites__"):
        return ""
    is_text = len(args) == 1 and isinstance(args[0], str) and "args" not in private
    return str(args[0]) if is_text else ""


def _advice(error: _Wire, private: set[str], shown: dict[str, Any]) -> str | None:
    given, status = vars(error).get("__fault_advice__"), _status_of(error)
    if isinstance(given, str) and not (error.__fault_received__ or "help" in private):
        return given
    if status and status.help:
        return str(status.help)
    template = _setting(error, "__fault_help__")
    return None if template is None else _fill(template, shown)


def http_headers(error: BaseException) -> dict[str, str]:
    """Return the response headers that the error's public fields fill."""
    ours, headers = _original(error), dict[str, str]()
    public = _Public()
    public.is_received = bool(_setting(ours, "__fault_received__"))
    for key, header in _setting(ours, "__fault_headers__", ()):
        is_hidden = _is_unknown(ours) or _catalog_names(ours).get(key) in _private(ours)
        if not is_hidden and getattr(ours, key, None) is not None:
            headers[header] = _header_text(header, getattr(ours, key), public)
    return headers


def _header_text(header: str, value: Any, public: _Public) -> str:
    from email.utils import formatdate
    from math import ceil, isfinite
    from urllib.parse import quote

    if _is_a(value, "datetime", "datetime") and 1 < value.year < 9999:
        return formatdate(value.timestamp(), usegmt=True)
    if _is_a(value, "datetime", "timedelta"):
        return str(max(0, ceil(value.total_seconds())))
    if header.lower() == "retry-after" and isinstance(value, float) and isfinite(value):
        return str(max(0, ceil(value)))
    plain = public.value(value)
    text = ", ".join(map(str, plain)) if plain.__class__ is list else str(plain)
    # A line break in a field must not start another header.
    return quote(text.strip(), safe=bytes(range(32, 127)), errors="replace")
