"""Field values as JSON-ready data."""

from __future__ import annotations

import sys

from . import _WITH_DURATIONS, _WITH_MODELS, _WITH_TIMES
from ._fault import _show

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def _is_a(value: object, module: str, name: str) -> bool:
    """As `isinstance`, without the import: a module that is not loaded made nothing."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _may_quote(value: object) -> bool:
    """Whether an object may show what is private, or is too large to search."""
    from gc import get_referents, is_tracked

    found, seen = [value], {id(value)}
    for each in found:  # The list grows as it is walked.
        hides = hasattr(type(each), "__fault_internal__")
        if hides or isinstance(each, BaseException) or len(found) > 10_000:
            return True
        for part in filter(is_tracked, get_referents(each)):
            is_data = not callable(part) and not isinstance(part, type(sys))
            if id(part) not in seen and (isinstance(part, BaseException) or is_data):
                seen.add(id(part))
                found.append(part)
    return False


class _Encoder:
    def __init__(self) -> None:
        self.open: list[int] = []
        # How many texts it has written that may quote an exception.
        self.quotes: int = 0

    def value(self, value: Any) -> Any:
        if isinstance(value, str):
            return str.__str__(value)
        if value is None or value is True or value is False:
            return value
        if isinstance(value, int):
            # Python refuses to write more than 4,300 decimal digits.
            return int(value) if value.bit_length() < 14000 else {"$int": hex(value)}
        if isinstance(value, float):
            # JSON has no NaN and no infinity.
            return float(value) if abs(value) < float("inf") else str(float(value))
        if isinstance(value, bytes | bytearray):
            from base64 import b64encode

            return b64encode(value).decode()
        # Past 100 levels a value is cut, so that no reader overflows its stack.
        if id(value) in self.open or len(self.open) >= 100:
            return self.quoted("...")
        self.open.append(id(value))
        try:
            return self.compound(value)
        finally:
            self.open.pop()

    def compound(self, value: Any) -> Any:
        items: Any = value
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in items.items()}
        if isinstance(value, list | tuple):
            return [*map(self.value, items)]
        if isinstance(value, set | frozenset):
            return sorted(map(self.value, items), key=repr)
        if _WITH_MODELS:
            if (plain := _write_model(value)) is not value:
                return self.value(plain)
        if _WITH_TIMES:
            if (text := _write_time(value)) is not value:
                return text
        return self.text(value)

    def text(self, value: object) -> str:
        if type(value) is str:
            return value
        return self.quoted(_show(value)) if _may_quote(value) else _show(value)

    def quoted(self, text: str) -> str:
        self.quotes += 1
        return text


def _write_time(value: Any) -> Any:
    if _WITH_DURATIONS:
        if _is_a(value, "datetime", "timedelta"):
            span = abs(value)
            seconds = f"{span.days * 86400 + span.seconds}.{span.microseconds:06}"
            return f"{'-' * (value.days < 0)}PT{seconds.rstrip('0').rstrip('.')}S"
    is_time = _is_a(value, "datetime", "date") or _is_a(value, "datetime", "time")
    return value.isoformat() if is_time else value


def _write_model(value: Any) -> Any:
    """What a dataclass or a model keeps out of its repr may be a secret."""
    if _is_a(value, "enum", "Enum"):
        return value.value
    if _is_a(value, "pydantic", "BaseModel") and hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True, exclude=_unshown(value))
    if shown := _shown_fields(value):
        return {name: getattr(value, name, None) for name in shown if shown[name]}
    return value


def _shown_fields(value: Any) -> dict[str, bool]:
    """Whether each field of a dataclass or a pydantic model is in its repr."""
    cls = value.__class__
    if hasattr(cls, "__dataclass_fields__"):
        from dataclasses import fields

        return {each.name: each.repr for each in fields(value)}
    if not hasattr(cls, "model_computed_fields"):
        return {}
    declared = cls.model_fields | cls.model_computed_fields
    return {name: each.repr for name, each in declared.items()}


def _unshown(value: Any, depth: int = 0) -> Any:
    """The fields that no repr shows, at any depth, in pydantic's `exclude` form."""
    shown = _shown_fields(value)
    items: Any = value
    if depth > 50:
        return True
    if shown and _is_a(value, "pydantic", "RootModel"):
        return _unshown(value.root, depth + 1)
    if isinstance(value, list | tuple) or _is_a(value, "collections", "deque"):
        items = dict(enumerate(items))
    elif not _is_a(value, "collections.abc", "Mapping"):
        items = {name: getattr(value, name, None) for name in shown}
        if _is_a(value, "pydantic", "BaseModel"):
            items |= getattr(value, "model_extra", None) or {}
    inner = {key: _unshown(item, depth + 1) for key, item in items.items()}
    inner |= {name: True for name in shown if not shown[name]}
    return {key: each for key, each in inner.items() if each}


# The functions below prepare a value whose declared type changes how it is written.


def _tag(*kinds: type) -> Callable[[Any], Any]:
    """In a union with text, bytes or an infinity say what they are."""

    def prepare(value: Any) -> Any:
        kind = bytes if isinstance(value, bytearray) else value.__class__
        text = _Encoder().value(value) if kind in kinds else None
        return {f"${kind.__name__}": text} if isinstance(text, str) else value

    return prepare


def _each(kind: type, *prepares: Any) -> Callable[[Any], Any]:
    """For a container's items: one function for all, or one for each place."""

    def prepare(value: Any) -> Any:
        items: Any = value
        if not isinstance(value, kind) or len(prepares) not in (1, len(items)):
            return value
        if kind is dict:
            return {key: prepares[0](item) for key, item in items.items()}
        pairs = zip(prepares * len(items), items, strict=False)
        made = [item if each is None else each(item) for each, item in pairs]
        return made if kind in (list, tuple) else sorted(made, key=repr)

    return prepare


def _keys(*, mixed: bool) -> Callable[[Any], Any]:
    """JSON's keys are text, so others are spelt as in Python."""

    def spell(key: Any) -> Any:
        if isinstance(key, bytes) or _may_quote(key):
            return repr(key) if isinstance(key, bytes) else key
        plain: Any = _Encoder().value(key)
        if plain.__class__ is not str:
            return repr(tuple(plain) if plain.__class__ is list else plain)
        # Where keys have several types, quotes set "1" apart from 1.
        is_word = plain.isidentifier() and plain not in ("None", "True", "False")
        return repr(plain) if mixed and isinstance(key, str) and not is_word else plain

    def prepare(value: Any) -> Any:
        items: Any = value
        if not isinstance(value, dict):
            return value
        return {spell(key): item for key, item in items.items()}

    return prepare


def _both(first: Any, second: Any) -> Callable[[Any], Any]:
    return lambda value: second(first(value))
