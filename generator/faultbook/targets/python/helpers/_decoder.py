"""Field values from JSON, as the types that the catalog declares."""

from __future__ import annotations

from ._catalog import Location
from ._encoder import _ARRAYS, _item_types, _options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# What a value of another type than the declared one makes its reader raise.
_MISFITS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)
_NO_LITERAL = (MemoryError, RecursionError, SyntaxError, TypeError, ValueError)


def _outside_type(name: str) -> Any:
    """The name is the catalog's, never the sender's. None if it is not installed."""
    from pkgutil import resolve_name

    try:
        return resolve_name(name)
    except ImportError:
        return None


def _hint_text(hint: Any) -> str:
    if not hasattr(hint, "__args__"):
        return f"{hint.__module__}.{hint.__qualname__}".removeprefix("builtins.")
    return str(hint)


def _duration(text: str) -> object:
    from datetime import timedelta
    from decimal import Decimal

    seconds = Decimal(text.replace("PT", "", 1).removesuffix("S"))
    if abs(seconds) > timedelta.max.total_seconds():
        raise OverflowError(text)  # Before a huge exponent becomes a huge integer.
    return timedelta(microseconds=int(seconds.scaleb(6)))


class _Decoder:
    def exception(self, data: Any) -> object:
        return data

    def value(self, data: Any, kind: str) -> Any:
        """Data that fits no member of the type stays as it is."""
        options, tagged = _options(kind), data
        for name in options.keys() & {"bytes", "float"}:
            if isinstance(data, dict) and list(tagged) == [f"${name}"]:
                return self.value(tagged[f"${name}"], name)
        shape = tagged.__class__.__name__
        if tagged is None or (shape in options and not options[shape]):
            return tagged
        # These two would be tagged, if the text were theirs and not another member's.
        for name in sorted(options, key=lambda name: name in ("bytes", "float")):
            try:
                return self.option(tagged, name, options[name])
            except _MISFITS:
                pass  # The next member may fit.
        return tagged

    def option(self, data: Any, name: str, inside: list[str]) -> Any:
        shape = data.__class__
        if name == "dict" and inside:
            keys, kind = inside
            return {self.key(k, keys): self.value(v, kind) for k, v in data.items()}
        if name in _ARRAYS and shape in (list, tuple):
            kinds = _item_types(name, inside, len(data))
            return _ARRAYS[name](map(self.value, data, kinds))
        if name == "float" and data in ("nan", "inf", "-inf"):
            return float(data)
        if name == "bytes":
            from base64 import b64decode

            return b64decode(data, validate=True)
        if name == "Location":
            file, _, line = data.rpartition(":")
            return Location(file, int(line))
        if name == "Exception" and shape is dict:
            return self.exception(data)
        if "." in name:
            return self.outside(data, name)
        raise TypeError(name)

    def key(self, text: str, kind: str) -> object:
        from ast import literal_eval

        literals = _options(kind).keys() - {"str"}
        try:
            key = literal_eval(text) if literals else text
            hash(key)
        except _NO_LITERAL:
            key = text
        name = "None" if key is None else key.__class__.__name__
        is_array = name == "tuple" and "frozenset" in literals
        fits = name in literals or is_array or (name == "str" and "|" in kind)
        if name == "int" and "float" in literals:
            return key
        made = self.value(key if fits else text, kind)
        return self.value(key, kind) if made == text and "." in kind else made

    def outside(self, data: Any, name: str) -> object:
        from enum import EnumMeta

        cls = _outside_type(name)
        if name in ("decimal.Decimal", "pathlib.Path", "uuid.UUID"):
            return cls(str.__str__(data))
        if name in ("datetime.date", "datetime.datetime", "datetime.time"):
            # Python 3.10 does not read the Z that other languages write.
            return cls.fromisoformat(data.replace("Z", "+00:00"))
        if name == "datetime.timedelta":
            return _duration(data)
        if cls.__class__ is EnumMeta:
            return cls(tuple(data) if data.__class__ is list else data)
        if hasattr(cls, "model_validate"):
            return cls.model_validate(data)
        if hasattr(cls, "__dataclass_fields__"):
            return self.dataclass(data, cls)
        if isinstance(cls, type) and issubclass(cls, BaseException):
            return self.option(data, "Exception", [])
        raise TypeError(name)

    def dataclass(self, data: Any, cls: Any) -> object:
        from dataclasses import fields
        from typing import get_type_hints

        try:
            kinds = {k: _hint_text(hint) for k, hint in get_type_hints(cls).items()}
        except NameError:
            kinds = {}  # Its module imports some type for checkers only.
        given = data.keys() & {each.name for each in fields(cls) if each.init}
        return cls(**{k: self.value(data[k], kinds.get(k, "")) for k in given})
