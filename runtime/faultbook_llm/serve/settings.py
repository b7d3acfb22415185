"""What whoever runs the server may choose."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from faultbook_errors import InvalidSetting, UnknownModel


@dataclass(frozen=True)
class Settings:
    # The model's id in the API.
    name: str
    api_key: str | None = field(default=None, repr=False)
    max_body: int = 16 << 20
    max_queue: int = 256

    def __post_init__(self) -> None:
        for name in ("max_body", "max_queue"):
            if type(value := getattr(self, name)) is not int or value < 1:
                raise InvalidSetting(name, repr(value), "a whole number above zero")
        key = self.api_key
        # An empty key is most likely an unset shell variable, and must not open the server.
        if key is not None and not (key and all("!" <= letter <= "~" for letter in key)):
            shown = "something else" if key else "empty"
            raise InvalidSetting("the API key", shown, "ASCII text without spaces")

    def check_name(self, name: str | None) -> None:
        if name not in (None, self.name):
            raise UnknownModel(str(name)[:200], self.name)


def public_name(model: str | os.PathLike[str]) -> str:
    """A hub name as it is, but only the last part of a folder's path."""
    path = Path(os.path.expanduser(model))  # noqa: PTH111  (Path's raises for an unknown user)
    return Path(os.path.abspath(path)).name if path.is_dir() else os.fspath(model)  # noqa: PTH100
