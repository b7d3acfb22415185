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
        if _WITH_MODELS:
            # The collector does not see into NumPy's arrays.
            arrays: list[Any] = [each, *get_referents(each)]
            for array in (a for a in arrays if _is_a(a, "numpy", "ndarray")):
                found += array.flat[:10_000].tolist() if array.dtype == object else ()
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
        depth = len(self.open)
        try:
            if isinstance(value, str):
                return str.__str__(value)
            if value is None or value is True or value is False:
                return value
            if isinstance(value, int) and value.bit_length() >= 14000:
                return {"$int": hex(value)}  # Python writes only 4,300 decimal digits.
            if isinstance(value, int):
                return int(value)
            if isinstance(value, float):  # JSON has no NaN and no infinity.
                return float(value) if abs(value) < float("inf") else str(float(value))
            if isinstance(value, bytes | bytearray):
                from base64 import b64encode

                return b64encode(value).decode()
            # Past 100 levels a value is cut, so that no reader overflows its stack.
            if id(value) in self.open or depth >= 100:
                return self.quoted("...")
            self.open.append(id(value))
            return self.compound(value)
        except Exception:  # noqa: BLE001, RUF100
            return self.quoted(f"<unprintable {type(value).__name__}>")
        finally:
            del self.open[depth:]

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
                data = self.value(plain)
                return self.quoted(data) if _is_masked(value) else data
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
        names: dict[str, bool] = {}
        data = value.model_dump(by_alias=True, exclude=_unshown(value, names))
        # A serializer of the model's own can move a field out of the reach of `exclude`.
        return _without(data, {name for name in names if not names[name]})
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


def _parts(value: Any) -> Any:
    """What a container or a model shows, by its place, key or name."""
    items: Any = value
    is_builtin = isinstance(value, list | tuple | set | frozenset)
    if is_builtin or _is_a(value, "collections", "deque"):
        return dict(enumerate[object](items))
    if _is_a(value, "collections.abc", "Mapping"):
        return items
    shown = _shown_fields(value)
    items = {name: getattr(value, name, None) for name in shown if shown[name]}
    if _is_a(value, "pydantic", "BaseModel"):
        items |= getattr(value, "model_extra", None) or {}
    return items


def _is_masked(value: Any) -> bool:
    """Whether a hand-written `__repr__` keeps back a field's value, at any depth."""
    found, seen = [value], {id(value)}
    for each in found:  # The list grows as it is walked.
        parts = {id(part): part for part in _parts(each).values()}
        if _shown_fields(each):
            text = repr(each)
            if not all(repr(part) in text for part in parts.values()):
                return True
        found += [parts[key] for key in parts.keys() - seen]
        seen.update(parts)
    return False


def _unshown(value: Any, names: dict[str, bool], within: tuple[int, ...] = ()) -> Any:
    """The fields that no repr shows, at any depth, in pydantic's `exclude` form.

    `names` gains each name and alias that it meets, and whether anything shows it.
    """
    shown, items = _shown_fields(value), _parts(value)
    if len(within) > 50 or id(value) in within:
        return True
    within = (*within, id(value))
    if shown and _is_a(value, "pydantic", "RootModel"):
        return _unshown(value.root, names, within)
    cls = value.__class__
    declared = getattr(cls, "model_fields", None) or getattr(cls, "__pydantic_fields__", {})
    for name in (*shown, *items):
        alias = getattr(declared.get(name), "serialization_alias", None)
        for each in (name, alias or name):
            names[each] = names.get(each, False) or shown.get(name, True)
    inner = {key: _unshown(item, names, within) for key, item in items.items()}
    inner |= {name: True for name in shown if not shown[name]}
    return {key: each for key, each in inner.items() if each}


def _without(data: Any, names: set[str]) -> Any:
    """Plain data, less the members of those names at any depth."""
    items: Any = data
    if names and data.__class__ is dict:
        return {key: _without(items[key], names) for key in items if key not in names}
    if names and data.__class__ in (list, tuple):
        return [_without(item, names) for item in items]
    return data


# The functions below prepare a value whose declared type changes how it is written.


def _guarded(prepare: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A value that cannot be prepared is left as it is, for the encoder to replace."""

    def attempt(value: Any) -> Any:
        try:
            return prepare(value)
        except Exception:  # noqa: BLE001, RUF100
            return value

    return attempt


def _tag(*kinds: type) -> Callable[[Any], Any]:
    """In a union with text, bytes or an infinity say what they are."""

    def prepare(value: Any) -> Any:
        kind = bytes if isinstance(value, bytearray) else value.__class__
        text = _Encoder().value(value) if kind in kinds else None
        return {f"${kind.__name__}": text} if isinstance(text, str) else value

    return _guarded(prepare)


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

    return _guarded(prepare)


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

    return _guarded(prepare)


def _both(first: Any, second: Any) -> Callable[[Any], Any]:
    return lambda value: second(first(value))
