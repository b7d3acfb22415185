"""Lists and plurals in a template."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Words:
    """A value that also takes the formats `and`, `or` and `# file|# files`."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __str__(self) -> str:
        return str(self.value)

    def __repr__(self) -> str:
        return repr(self.value)

    def __format__(self, spec: str) -> str:
        try:
            return format(self.value, spec)
        except (TypeError, ValueError):
            if self.value is None or isinstance(self.value, str | bytes):
                raise
        if spec in ("and", "or"):
            return _listed(self.value, spec)
        one, other = spec.split("|")
        count = len(self.value) if hasattr(self.value, "__len__") else +self.value
        return (one if count == 1 else other).replace("#", str(count))


def _listed(items: Any, joint: str) -> str:
    from itertools import islice

    count = len(items)
    ordered = sorted(map(str, items)) if hasattr(items, "union") else map(str, items)
    texts = [*islice(ordered, 10)] + [f"{count - 10} more"] * (count > 10)
    last = texts.pop() if texts else "none"
    return f"{', '.join(texts)} {joint} {last}" if texts else last
