"""Typed access to a config, with errors that name the file and the key."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

import numpy as np

from faultbook_errors import (
    FloatConversion,
    IntegerConversion,
    InvalidValue,
    ModelError,
    NumberOutOfRange,
)

from .files import malformed, read_object

_P = ParamSpec("_P")
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Config:
    """A JSON object. A null counts as absent, and the keys that were read are remembered."""

    def __init__(self, values: Mapping[str, Any], path: Path, prefix: str = "") -> None:
        self.values = values
        self.path = path
        self._prefix = prefix
        self._read: set[str] = set()

    @classmethod
    def read(cls, path: Path) -> Config:
        return cls(read_object(path), path)

    def __contains__(self, key: str) -> bool:
        return self.get(key) is not None

    def get(self, key: str) -> Any:
        self._read.add(key)
        return self.values.get(key)

    def unread(self) -> dict[str, Any]:
        return {k: v for k, v in self.values.items() if k not in self._read and v is not None}

    def spelling(self, *keys: str) -> str:
        """The first of a key's names that is there, or else the last. All count as read."""
        return [*(key for key in keys if key in self), keys[-1]][0]

    def name(self, key: str) -> str:
        return self._prefix + key

    def invalid(
        self,
        key: str,
        case: Callable[Concatenate[str, str, _P], InvalidValue],
        *args: _P.args,
        **kwargs: _P.kwargs,
    ) -> ModelError:
        """The case gets the key's name and its value, and then the other arguments."""
        value = self.values.get(key)
        found = "missing" if value is None else reprlib.repr(value)
        return malformed(self.path, case(self.name(key), found, *args, **kwargs), self.name(key))

    def _value(self, key: str, default: Any) -> Any:
        return default if self.get(key) is None else self.get(key)

    def _typed(
        self,
        key: str,
        default: Any,
        kinds: tuple[type, ...],
        case: Callable[[str, str], InvalidValue],
    ) -> Any:
        value = self._value(key, default)
        if type(value) not in kinds:
            raise self.invalid(key, case)
        return value

    def integer(self, key: str, default: int | None = None, *, least: int = 1) -> int:
        value = self._value(key, default)
        if type(value) not in (int, float) or value % 1 != 0 or value < least:
            raise self.invalid(key, InvalidValue.Whole, least)
        if value >= 1 << 31:
            overflow = NumberOutOfRange.ConfigInteger(self.name(key), str(value))
            raise IntegerConversion(overflow, path=str(self.path), key=self.name(key))
        return int(value)

    def number(self, key: str, default: float | None = None, *, positive: bool = True) -> float:
        value = self._typed(key, default, (int, float), InvalidValue.Number)
        if not abs(value) <= _FLOAT32_MAX:
            problem = NumberOutOfRange.ConfigFloat(self.name(key), reprlib.repr(value))
            raise FloatConversion(problem, path=str(self.path), key=self.name(key))
        if positive and not np.float32(value) > 0:
            raise self.invalid(key, InvalidValue.Positive)
        return float(value)

    def flag(self, key: str, default: bool = False) -> bool:
        return bool(self._typed(key, default, (bool,), InvalidValue.Flag))

    def text(self, key: str, default: str | None = None) -> str:
        return str(self._typed(key, default, (str,), InvalidValue.Text))

    def items(self, key: str, kind: type) -> list[Any]:
        """A list. A lone value counts as a list of one."""
        value = self.get(key)
        items = [] if value is None else value if isinstance(value, list) else [value]
        if kind is int and float in map(type, items):
            items = [int(item) if type(item) is float and item % 1 == 0 else item for item in items]
        if set(map(type, items)) - {kind}:
            raise self.invalid(key, InvalidValue.List, kind.__name__)
        return items

    def under(self, prefix: str) -> Config:
        """The keys that start with a prefix, for a flat object whose keys are dotted paths."""
        own = {k.removeprefix(prefix): v for k, v in self.values.items() if k.startswith(prefix)}
        return Config(own, self.path, self.name(prefix))

    def section(self, key: str) -> Config:
        return Config(
            self._typed(key, {}, (dict,), InvalidValue.Object), self.path, f"{self.name(key)}."
        )
