"""Values and types as Python spells them. A catalog's text enters code only through here."""

import math
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PurePath
from typing import Any

from faultbook.catalog.types import LITERAL, UNION, Type


class Name(str):
    """A name in the generated module, which stands for its value and so is not quoted."""

    __slots__ = ()


def literal(value: Any, names: Mapping[str, str] | None = None) -> str:
    """`names` gives other spellings for the classes that are called, such as `pathlib.Path`."""
    if isinstance(value, str):
        return value if type(value) is Name else quote(value)
    if value is None or isinstance(value, int):
        return repr(value)
    if isinstance(value, dict):
        pairs = [f"{literal(key, names)}: {literal(item, names)}" for key, item in value.items()]
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        inside = ", ".join([literal(item, names) for item in value])
        return f"[{inside}]" if isinstance(value, list) else f"({inside}{',' * (len(value) == 1)})"
    if isinstance(value, bytes):
        return "b" + quote(value.decode("latin-1"), ascii_only=True)
    if isinstance(value, float) and math.isfinite(value):
        return repr(value).replace("e+", "e")
    if isinstance(value, set | frozenset):
        inside = ", ".join(literal(item, names) for item in sorted(value, key=repr))
        if value and isinstance(value, set):
            return f"{{{inside}}}"
        maker, inside = type(value).__name__, f"{{{inside}}}" if value else ""
    elif isinstance(value, float | PurePath):
        maker, inside = "float" if isinstance(value, float) else "pathlib.Path", quote(str(value))
    else:
        raise TypeError(f"{value!r} has no literal")
    return f"{(names or {}).get(maker, maker)}({inside})"


def annotation(kind: Type) -> str:
    if kind.name == UNION:
        return " | ".join(map(annotation, kind.args))
    name = kind.name.removeprefix("typing.") if kind.name in (LITERAL, "typing.Any") else kind.name
    inside = [*map(annotation, kind.args), *map(literal, kind.choices)]
    return f"{name}[{', '.join(inside)}]" if inside else name


@lru_cache(maxsize=1024)
def quote(text: str, ascii_only: bool = False) -> str:
    if text.isprintable() and not ascii_only and '"' not in text and "\\" not in text:
        return f'"{text}"'
    mark = "'" if text.count('"') > text.count("'") else '"'
    return mark + escape(text, ascii_only).replace(mark, "\\" + mark) + mark


def escape(text: str, ascii_only: bool = False) -> str:
    text = text.replace("\\", "\\\\")
    if text.isprintable() and (text.isascii() or not ascii_only):
        return text
    keep = str.isascii if ascii_only else bool
    return "".join(c if c.isprintable() and keep(c) else ascii(c)[1:-1] for c in text)
