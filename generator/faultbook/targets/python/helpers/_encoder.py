"""Field values as JSON-ready data."""

from __future__ import annotations

import sys

from ._fault import _show

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Levels of JSON. Beyond them a value is cut, so that no reader overflows its stack.
_MAX_DEPTH = 100
_ARRAYS: dict[str, Any] = {c.__name__: c for c in (list, tuple, set, frozenset)}
_NEVER_TEXT = ("None", "bool", "int", "dict", *_ARRAYS)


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


def _options(kind: str) -> dict[str, list[str]]:
    """Each member of a union, with the types between its brackets."""
    options = [option.partition("[") for option in _split(kind, "|")]
    return {name: _split(rest[:-1], ",") for name, _, rest in options}


def _item_types(name: str, inside: list[str], count: int) -> list[str]:
    is_fixed = name == "tuple" and inside[-1:] != ["..."]
    return inside if is_fixed and len(inside) == count else [*inside, ""][:1] * count


def _is_a(value: object, module: str, name: str) -> bool:
    """As `isinstance`, without the import: a module that is not loaded made nothing."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


class _Encoder:
    """Encodes one value. `kind` is its declared type, where that makes a difference."""

    def __init__(self) -> None:
        self.open: list[int] = []

    def exception(self, error: BaseException) -> Any:
        return _show(error)

    def value(self, value: Any, kind: str = "") -> Any:
        if value is None or value is True or value is False:
            return value
        if isinstance(value, int):
            return int(value)
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, float):
            # JSON has no NaN and no infinity.
            is_finite = abs(value) < float("inf")
            return float(value) if is_finite else self.text(str(float(value)), kind)
        if isinstance(value, bytes | bytearray):
            from base64 import b64encode

            return self.text(b64encode(value).decode(), kind, "bytes")
        if id(value) in self.open or len(self.open) >= _MAX_DEPTH:
            return "..."
        self.open.append(id(value))
        try:
            return self.compound(value, _options(kind))
        finally:
            self.open.pop()

    def text(self, text: str, kind: str, name: str = "float") -> Any:
        """Tag the text where the field may also hold another type that is text."""
        rivals = _options(kind).keys() - {name, "float", *_NEVER_TEXT}
        return {f"${name}": text} if rivals else text

    def compound(self, value: Any, options: dict[str, list[str]]) -> Any:
        items: Any = value
        if isinstance(value, dict):
            keys, kind = options.get("dict") or ("", "")
            return {self.key(k, keys): self.value(v, kind) for k, v in items.items()}
        for name, cls in _ARRAYS.items():
            if isinstance(value, cls):
                kinds = _item_types(name, options.get(name, []), len(items))
                made = list(map(self.value, items, kinds))
                return sorted(made, key=repr) if "set" in name else made
        if isinstance(value, BaseException):
            return self.exception(value)
        return self.outside(value)

    def key(self, key: Any, kind: str) -> str:
        """JSON's keys are text, so others are spelt as in Python."""
        if not kind:
            return _show(key)
        if isinstance(key, bytes):
            return repr(key)
        plain: Any = self.value(key, kind)
        if isinstance(plain, str):
            is_mixed = isinstance(key, str) and "|" in kind
            # Where keys have several types, quotes set "1" apart from 1.
            is_word = plain.isidentifier() and plain not in ("None", "True", "False")
            return repr(plain) if is_mixed and not is_word else plain
        items: Any = plain
        return repr(tuple(items) if isinstance(plain, list) else items)

    def outside(self, value: Any) -> Any:
        if _is_a(value, "enum", "Enum"):
            return self.value(value.value)
        if _is_a(value, "datetime", "date") or _is_a(value, "datetime", "time"):
            return value.isoformat()
        if _is_a(value, "datetime", "timedelta"):
            span = abs(value)
            seconds = f"{span.days * 86400 + span.seconds}.{span.microseconds:06}"
            return f"{'-' * (value.days < 0)}PT{seconds.rstrip('0').rstrip('.')}S"
        if _is_a(value, "pydantic", "BaseModel"):
            return self.value(value.model_dump(by_alias=True))
        if hasattr(value.__class__, "__dataclass_fields__"):
            from dataclasses import fields

            # What a dataclass keeps out of its repr may be a secret.
            shown = [each.name for each in fields(value) if each.repr]
            return {name: self.value(getattr(value, name, None)) for name in shown}
        return _show(value)
