"""Errors that C or CUDA code has reported in a record."""

from __future__ import annotations

from ._constructors import _path
from ._registry import _registry

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from . import _AnyError

_FORMATS = {"int": "q", "bool": "q", "float": "d"}


def from_record(record: Any) -> _AnyError | None:
    """Return the error in a record, or None. Any buffer will do, such as an array.

    Raises ValueError for a record that was not made with this catalog's header.
    """
    from struct import calcsize, unpack_from

    data = memoryview(record).tobytes()
    number = unpack_from("=4xi", data)[0] if len(data) >= 8 else -1
    if number == 0:
        return None
    name, *slots = _registry.records.get(number, ("",))
    layout = "=8x" + "".join(_FORMATS.get(kind, "64s") for _, kind in slots)
    if not name or len(data) < calcsize(layout):
        raise ValueError(f"this is no record of {_registry.module}, or not a whole one")
    pairs = zip(slots, unpack_from(layout, data), strict=True)
    fields = {key: _native_value(value, kind) for (key, kind), value in pairs}
    error: _AnyError = _registry.find(name)(**fields)
    return error


def _native_value(value: Any, kind: str) -> object:
    if kind in _FORMATS:
        return bool(value) if kind == "bool" else value
    text = value.partition(b"\0")[0].decode(errors="replace")
    return text if kind == "str" else _path(text)
