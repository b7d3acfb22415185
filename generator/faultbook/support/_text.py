"""Formatting that never raises."""

from __future__ import annotations

import builtins
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from typing import Any, TypeVar

    _T = TypeVar("_T")

_REDACTED = "<redacted>"
_running: set[tuple[int, int, str]] = set()


class _Verbatim:
    """Text that shows as it is, whatever conversion or format spec is applied."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return self.text

    def __format__(self, spec: str) -> str:
        return self.text


def _once(subject: object, job: str, work: Callable[[], _T], again: _T) -> _T:
    """Return `work()`, or `again` if a cycle has led back to the same job."""
    key = (get_ident(), id(subject), job)
    if key in _running:
        return again
    _running.add(key)
    try:
        return work()
    finally:
        _running.discard(key)


def _show(value: object, show: Callable[[Any], str] = str) -> str:
    try:
        return show(value)
    except builtins.Exception:  # noqa: BLE001, RUF100
        return f"<unprintable {type(value).__name__}>"


def _fill(template: str, values: Mapping[str, object]) -> str:
    """Format `template`; a value that refuses its placeholder is shown plainly."""
    try:
        return template.format_map(values)
    except builtins.Exception:  # noqa: BLE001, RUF100
        return _fill_by_piece(template, values)


def _fill_by_piece(template: str, values: Mapping[str, object]) -> str:
    from string import Formatter

    formatter = Formatter()
    pieces = []
    for text, name, spec, conversion in formatter.parse(template):
        pieces.append(text)
        if name is not None:
            value = values.get(name, _Verbatim("<unset>"))
            try:
                converted = formatter.convert_field(value, conversion)
                pieces.append(format(converted, spec or ""))
            except builtins.Exception:  # noqa: BLE001, RUF100
                pieces.append(_show(value))
    return "".join(pieces)
