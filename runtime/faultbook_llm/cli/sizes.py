"""Byte counts, as people type and read them."""

import re

from faultbook_errors import InvalidSetting

_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]+)?) ?([KMGT]?)(I?)B?")


def parse_size(text: str | None, option: str = "--kv-memory") -> int | None:
    if text is None:
        return None
    if not (size := _SIZE.fullmatch(text.strip().upper())):
        raise InvalidSetting.Size(option, repr(text))
    return int(float(size[1]) * (1024 if size[3] else 1000) ** " KMGT".index(size[2] or " "))


def format_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 1000:
            return f"{size:.3g} {unit}" if size < 999.5 else f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.3g} TB"
