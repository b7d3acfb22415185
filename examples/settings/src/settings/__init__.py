"""Typed settings from a TOML file."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from . import errors

__all__ = ["Settings", "errors", "load"]

T = TypeVar("T")


class Settings:
    def __init__(self, values: dict[str, Any]) -> None:
        self._values = values

    def get(self, key: str, kind: type[T]) -> T:
        """Return the setting with this dotted name."""
        value: object = self._values
        for part in key.split("."):
            if not isinstance(value, dict) or part not in value:
                raise errors.Missing(key)
            value = value[part]
        if not isinstance(value, kind):
            raise errors.WrongType(key, kind.__name__, value)
        return value


@errors.converting()
def load(path: Path) -> Settings:
    with errors.context(errors.Malformed, path=path):
        return Settings(tomllib.loads(path.read_text(encoding="utf-8-sig")))
