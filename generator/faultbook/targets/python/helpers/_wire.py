"""Errors as JSON-ready data."""

from __future__ import annotations

from . import _WITH_TYPES
from ._constructors import _OS_DETAILS
from ._copying import _Copying
from ._display import _Display, _once, _redacted_fields, _templates
from ._encoder import _Encoder
from ._fault import _show
from ._names import _catalog_names, _setting
from ._poison import _members, _Poison
from ._registry import _registry
from ._state import _RemoteError
from ._types import _is_record

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Wire(_Copying, _Poison, _Display):
    __fault_received__: object = None  # What `from_dict` made this error from.

    def to_dict(self) -> dict[str, Any]:
        """Return the error as JSON-ready data, which `from_dict` turns back."""
        return _ErrorEncoder().error(_original(self))


def _original(error: Any) -> Any:
    """Ray hands over an instance of a subclass, which forwards to the real error."""
    cls = error.__class__
    inner = error.__dict__.get("cause") if hasattr(cls, "__getattr__") else None
    is_proxy = isinstance(inner, _Wire) and type(inner) in cls.__mro__[1:]
    return _original(inner) if is_proxy else error


def _declared(error: BaseException) -> type:
    """The nearest class that the catalog knows. A program's subclass is none."""
    for cls in type(error).__mro__:
        if "__fault_case__" in vars(cls) or _registry.find(cls.__name__) is cls:
            return cls
    return type(error)


def _code_of(cls: Any) -> str | None:
    """A class may have a number under that name, and an instance anything."""
    return cls.code if isinstance(cls.code, str) else None


def _private(error: _Wire) -> set[str]:
    """The names of the fields whose values a client must not see."""
    marked = {*_setting(error, "__fault_internal__", ())}
    marked.update(vars(error).get("__fault_quoting__", ()))
    if received := _setting(error, "__fault_received__"):
        # An older sender marks nothing, so then whatever may be private is.
        marks = received.get("private")
        if marks.__class__ is not list:
            marks = _setting(error, "__fault_quoted__", ())
        marked.update(map(str, marks))
    names = _catalog_names(error) if marked else {}
    if _WITH_TYPES:
        # `field.member` marks a record's member. If ours do not hide it, all is hidden.
        for key, name in names.items():
            members = {m[len(name) + 1 :] for m in marked if m.startswith(f"{name}.")}
            if members and members & _exposed(getattr(error, key, None)):
                marked.add(name)
        return {names.get(each, each) for each in map(str, marked)}
    else:
        return {names.get(each, each).partition(".")[0] for each in map(str, marked)}


def _exposed(value: Any) -> set[str]:
    """The names of the members, at any depth of a value, that no record hides."""
    found, waiting, seen = set[str](), [value], set[int]()
    for each in waiting:  # The list grows as it is walked.
        if id(each) in seen:
            continue
        seen.add(id(each))
        if _is_record(each):
            hidden = _setting(each, "__fault_internal__", ())
            names = _catalog_names(each).items()
            waiting.append({n: getattr(each, k) for k, n in names if k not in hidden})
        elif each.__class__ in (dict, list, tuple, set, frozenset):
            found.update(map(str, each) if each.__class__ is dict else ())
            waiting += each.values() if each.__class__ is dict else each
        elif (plain := _Encoder().value(each)).__class__ in (dict, list):
            waiting.append(plain)
    return found


class _ErrorEncoder(_Encoder):
    def error(self, error: _Wire) -> dict[str, Any]:
        cls, received = _declared(error), _setting(error, "__fault_received__")
        data: dict[str, Any] = _Encoder().value(received) if received else {}
        is_root = cls.__name__ == _registry.root
        if is_root and received:
            return data
        # Readers know the catalog, so a subclass keeps its name only below the root.
        data.setdefault("error", (type(error) if is_root else cls).__name__)
        data["code"] = _code_of(type(error))
        if case := _setting(error, "__fault_case__"):
            data["case"] = case
        data["message"] = _show(error)
        fields, private = data.setdefault("fields", {}), _private(error)
        # A reader that lacks a case cannot tell what its fields were made of.
        private.update(_templates(error).keys() - {"reason"} if case else ())
        self.open.append(0)  # The fields are one more level of JSON.
        for _, name, value in self.fields(error):
            if _WITH_TYPES:
                outer, self.members = self.members, frozenset()
            quotes, fields[name] = self.quotes, self.value(value)
            if _WITH_TYPES:
                private.update(f"{name}.{member}" for member in self.members)
                self.members = outer
            private.update([name] if self.quotes > quotes else ())
        data.pop("private", None)
        if private or _setting(error, "__fault_quoted__"):
            data["private"] = sorted(private)
        if error.poisoned:
            data["poisoned"] = True
        return data

    def fields(self, error: _Wire) -> list[tuple[str, str, Any]]:
        """The attribute, the name and the value of each field."""
        values, names = _redacted_fields(error), _catalog_names(error)
        for key, prepare in _setting(error, "__fault_writers__", ()):
            if key in values:
                values[key] = prepare(values[key])
        return [(key, names[key], value) for key, value in values.items()]

    def compound(self, value: Any) -> Any:
        if _WITH_TYPES:
            if _is_record(value):
                return self.record(value)
        if isinstance(value, BaseException):
            return self.exception(_original(value))
        return super().compound(value)

    def exception(self, error: Any) -> Any:
        if isinstance(error, _Wire):
            return self.error(error)
        if hasattr(error.__class__, "__fault_received__"):
            # Another catalog's error must not come back as one of ours.
            data = self.value(_once(error, "wire", error.to_dict))
            module = error.to_dict.__module__
            package = module.removesuffix("._state").removesuffix("._wire")
            return {"package": package} | data if data.__class__ is dict else data
        data = {"error": type(error).__name__, "message": _show(error)}
        if isinstance(error, _RemoteError):
            data["error"] = error.args[0]
        if isinstance(error, OSError) and error.errno is not None:
            data |= {name: self.value(getattr(error, name)) for name in _OS_DETAILS}
        if members := _members(error):
            data["exceptions"] = self.value(members)
        return data

    if _WITH_TYPES:
        # The internal members of the records in the field at hand.
        members: frozenset[str] = frozenset()

        def record(self, record: Any) -> dict[str, Any]:
            data = {name: self.value(value) for _, name, value in self.fields(record)}
            hidden = _setting(record, "__fault_internal__", ())
            self.members |= {_catalog_names(record)[key] for key in hidden}
            data |= self.value(_setting(record, "__fault_others__", {}))
            return data
