"""Field values from JSON. The generator composes these readers from a field's type.

A reader raises one of `_MISFITS` for data that is not of its type.
"""

from __future__ import annotations

import sys

from ._display import _REDACTED
from ._location import Location
from ._names import _catalog_names, _keywords, _parameters, _setting
from ._registry import _registry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_MISFITS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


def _any(data: Any) -> Any:
    return data


def _exactly(data: Any, *kinds: type) -> Any:
    if data.__class__ not in kinds:
        raise TypeError
    return data


def _none(data: Any) -> Any:
    return _exactly(data, type(None))


def _bool(data: Any) -> Any:
    return _exactly(data, bool)


def _str(data: Any) -> Any:
    return _exactly(data, str)


def _int(data: Any) -> Any:
    return int(data["$int"], 16) if data.__class__ is dict else _exactly(data, int)


def _float(data: Any) -> Any:
    return float(data) if data in ("nan", "inf", "-inf") else _exactly(data, float, int)


def _bytes(data: Any) -> Any:
    from base64 import b64decode

    return b64decode(data, validate=True)


def _location(data: Any) -> Any:
    file, _, line = data.rpartition(":")
    return Location(file, int(line))


def _duration(data: Any) -> Any:
    from datetime import timedelta
    from decimal import Decimal

    seconds = Decimal(data.replace("PT", "", 1).removesuffix("S"))
    if abs(seconds) > timedelta.max.total_seconds():
        raise OverflowError(data)  # Before a huge exponent becomes a huge integer.
    return timedelta(microseconds=int(seconds.scaleb(6)))


def _time(name: str) -> Callable[[Any], Any]:
    def read(data: Any) -> Any:
        import datetime

        # Python 3.10 does not read the Z that other languages write.
        return getattr(datetime, name).fromisoformat(data.replace("Z", "+00:00"))

    return read


def _made(module: str, name: str) -> Callable[[Any], Any]:
    """For a class of the standard library that is made from its text."""
    return lambda data: getattr(__import__(module), name)(_exactly(data, str))


def _type_called(name: str) -> Any:
    """An enum or a record. That of another catalog goes by its dotted name."""
    module, _, own = name.rpartition(".")
    return getattr(sys.modules[module or _registry.module], own)


def _declared_type(name: str) -> Callable[[Any], Any]:
    def read(data: Any) -> Any:
        cls = _type_called(name)
        if hasattr(cls, "__fault_record__"):
            return _read_record(cls, _exactly(data, dict))
        return cls(_exactly(data, str))

    return read


def _nearest_record(*names: str) -> Callable[[Any], Any]:
    """A record also fits data with more members, so the one that differs least goes first."""

    def read(data: Any) -> Any:
        def distance(name: str) -> int:
            return len(_exactly(data, dict).keys() ^ _catalog_names(_type_called(name)).values())

        return _union(*map(_declared_type, sorted(names, key=distance)))(data)

    return read


def _read_record(cls: Any, data: dict[str, Any]) -> Any:
    names, keywords = _catalog_names(cls), _keywords(cls)
    hidden = [names[key] for key in _setting(cls, "__fault_internal__", ())]
    secrets = [names[key] for key in cls.__fault_sensitive__]
    redacted = {name: _REDACTED for name in secrets if data.get(name) is not None}
    # Problem details leave an internal member out.
    absent = [name for name in hidden if _parameters(cls)[keywords[name]]]
    given = dict.fromkeys(absent) | data | redacted
    readers = zip(names.values(), cls.__fault_readers__, strict=True)
    record = cls(**{keywords[n]: read(given[n]) for n, read in readers if n in given})
    data |= redacted
    if others := {name: data[name] for name in data if name not in keywords}:
        vars(record)["__fault_others__"] = others  # A newer catalog has them.
    return record


def _one_of(*choices: object) -> Callable[[Any], Any]:
    known = {(type(choice), choice): choice for choice in choices}
    return lambda data: known[data.__class__, data]


def _tagged(tag: str, read: Any) -> Callable[[Any], Any]:
    return lambda data: read(data[tag] if [*data] == [tag] else None)


def _union(*readers: Any) -> Callable[[Any], Any]:
    def read(data: Any) -> Any:
        for each in readers[:-1]:
            try:
                return each(data)
            except _MISFITS:
                continue  # The next member may fit.
        return readers[-1](data)

    return read


def _array(kind: Any, read: Any) -> Callable[[Any], Any]:
    return lambda data: kind(map(read, _exactly(data, list)))


def _places(*readers: Any) -> Callable[[Any], Any]:
    def read(data: Any) -> Any:
        pairs = zip(readers, _exactly(data, list), strict=True)
        return tuple(each(item) for each, item in pairs)

    return read


def _mapping(key: Any, read: Any) -> Callable[[Any], Any]:
    return lambda data: {key(name): read(item) for name, item in data.items()}


def _literal_key(read: Any) -> Callable[[Any], Any]:
    """For a key that is spelt as in Python, or else is the text of its value."""

    def as_literal(text: str) -> Any:
        from ast import literal_eval

        try:
            key = literal_eval(text)
        except (MemoryError, RecursionError, SyntaxError) as error:
            raise ValueError from error
        return read(as_json(key))

    def as_json(key: Any) -> Any:
        if key.__class__ is bytes:
            from base64 import b64encode

            return {"$bytes": b64encode(key).decode()}
        return [*map(as_json, key)] if key.__class__ in (list, tuple) else key

    return _union(as_literal, read)


def _outside(name: str, read_exception: Any) -> Callable[[Any], Any]:
    """For a class that the generator cannot see. The name is the catalog's own."""

    def read(data: Any) -> Any:
        from pkgutil import resolve_name

        try:
            cls = resolve_name(name)
        except ImportError:
            return data  # It is not installed here.
        return _reader_for(cls, read_exception)(data)

    return read


def _reader_for(hint: Any, read_exception: Any) -> Any:
    """The reader for a class, or for the type hint of a dataclass's field."""
    from enum import EnumMeta
    from functools import partial
    from types import UnionType
    from typing import Union, get_args, get_origin

    origin = get_origin(hint)
    args = [each for each in get_args(hint) if each is not ...]
    inside = [_reader_for(each, read_exception) for each in args]
    module, name = getattr(hint, "__module__", ""), getattr(hint, "__name__", "")
    if origin in (Union, UnionType):
        return _union(_none, *([_str] if str in args else []), *inside)
    if origin is tuple and ... not in get_args(hint):
        return _places(*inside)
    if origin in (list, tuple, set, frozenset) and inside:
        return _array(origin, inside[0])
    if origin is dict and inside:
        return _mapping(_any if args[0] is str else _literal_key(inside[0]), inside[1])
    if module == "datetime":
        return _duration if name == "timedelta" else _time(name)
    if module.partition(".")[0] in ("decimal", "pathlib", "uuid"):
        return _made(module.partition(".")[0], name)
    if hint.__class__ is EnumMeta:
        return _union(hint, partial(_tuple_member, hint))
    if hasattr(hint, "model_validate"):
        return hint.model_validate
    if hasattr(hint, "__dataclass_fields__"):
        return partial(_dataclass, hint, read_exception)
    if isinstance(hint, type) and issubclass(hint, BaseException):
        return read_exception
    plain = {"bytes": _bytes, "float": _float, "int": _int, "NoneType": _none}
    return plain.get(name, _any) if module == "builtins" else _any


def _tuple_member(enum: Any, data: Any) -> Any:
    return enum(tuple(_exactly(data, list)))


def _dataclass(cls: Any, read_exception: Any, data: Any) -> Any:
    from dataclasses import fields
    from typing import get_type_hints

    try:
        hints = get_type_hints(cls)
    except NameError:
        hints = {}  # Its module imports some type for checkers only.
    given = data.keys() & {each.name for each in fields(cls) if each.init}
    readers = {name: _reader_for(hints.get(name), read_exception) for name in given}
    return cls(**{name: _union(readers[name], _any)(data[name]) for name in given})
