"""Values as Python spells them. A catalog's text enters code only through here."""

import math
from datetime import date, time, timedelta
from decimal import Decimal
from functools import lru_cache
from pathlib import PurePath
from typing import Any
from uuid import UUID

from faultbook.catalog.values import EnumValue, RecordValue


class Code(str):
    """Python source, which stands for its value and so is not quoted."""

    __slots__ = ()


def literal(value: Any) -> str:
    if type(value) is str:
        return quote(value)
    if type(value) is EnumValue:
        return f"{value.declared.name}.{value.declared.values[value]}"
    if isinstance(value, str):
        return value if type(value) is Code else quote(value)
    if value is None or isinstance(value, int):
        return repr(value)
    if type(value) is RecordValue:
        given = [f"{f.python_name}={literal(value[f.name])}" for f in value.declared.fields]
        return f"{value.declared.name}({', '.join(given)})"
    if isinstance(value, dict):
        pairs = [f"{literal(key)}: {literal(item)}" for key, item in value.items()]
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, (list, tuple)):
        inside = ", ".join(map(literal, value))
        return f"[{inside}]" if isinstance(value, list) else f"({inside}{',' * (len(value) == 1)})"
    if isinstance(value, bytes):
        return "b" + quote(value.decode("latin-1"), ascii_only=True)
    if isinstance(value, float) and math.isfinite(value):
        return repr(value).replace("e+", "e")
    if isinstance(value, date | time | timedelta):
        return repr(value)
    if isinstance(value, set | frozenset):
        inside = ", ".join(literal(item) for item in sorted(value, key=repr))
        if value and isinstance(value, set):
            return f"{{{inside}}}"
        maker, inside = type(value).__name__, f"{{{inside}}}" if value else ""
    elif isinstance(value, float | PurePath):
        maker, inside = "float" if isinstance(value, float) else "pathlib.Path", quote(str(value))
    elif isinstance(value, Decimal | UUID):
        maker, inside = f"{type(value).__module__}.{type(value).__name__}", quote(str(value))
    else:
        raise TypeError(f"{value!r} has no literal")
    return f"{maker}({inside})"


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
