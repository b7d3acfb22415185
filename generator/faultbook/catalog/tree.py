"""YAML as a tree in which every value knows its place.

Scalars stay as typed. What `No` or `01000` means is decided by the key that it stands under.
"""

import re
from typing import TYPE_CHECKING, Any, TypeAlias

from faultbook.diagnostics import Span

_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F_]{1,64}|0o[0-7_]{1,64}|[0-9][0-9_]{0,64})(?<!_)")
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class Text(str):
    """A scalar. Only an unquoted one can be a number, a truth value or null."""

    __slots__ = ("plain", "span")
    span: Span
    plain: bool

    @property
    def meant(self) -> str:
        """The text, less the last line break of a block, which nobody means."""
        return self.rstrip("\n") if isinstance(self, Block) else str(self)

    @property
    def is_null(self) -> bool:
        return self.plain and self in ("", "~", "null", "Null", "NULL")

    @property
    def truth(self) -> bool | None:
        return _TRUTH.get(self.lower()) if self.plain else None

    @property
    def integer(self) -> int | None:
        """The number spelt, quoted or not: JSON can only quote its keys."""
        if len(self) < 20 and self.isascii() and self.isdigit():
            return int(self)
        if not _INTEGER.fullmatch(self):
            return None
        digits = self.replace("_", "")
        return int(digits, 0 if "x" in digits.lower() or "o" in digits else 10)


class Block(Text):
    """A scalar that is written under `|` or `>`."""

    __slots__ = ()


class Items(list[Any]):
    __slots__ = ("span",)
    span: Span


class Table(dict[Text, Any]):
    """A mapping. `refused` holds the keys whose values were reported and dropped."""

    __slots__ = ("refused", "span")
    span: Span
    refused: frozenset[str]

    if TYPE_CHECKING:

        def get(self, key: str, default: Any = None, /) -> Any: ...

    def key(self, name: str) -> Text:
        return next(key for key in self if key == name)

    def flag(self, key: str) -> bool | None:
        value: Text | None = self.get(key)
        return None if value is None else value.truth

    def prose(self, key: str) -> str:
        return str(self.get(key, "")).strip()

    def table(self, key: str) -> "Table":
        value = self.get(key)
        return value if isinstance(value, Table) else new_table(self.span)

    def texts(self, key: str) -> list[Text]:
        """The value of a key that takes one name or a list of them."""
        value = self.get(key)
        return [] if value is None else [value] if isinstance(value, Text) else list(value)

    def mentions(self, key: str) -> bool:
        return key in self or key in self.refused


Node: TypeAlias = Text | Items | Table


def new_text(value: str, span: Span, plain: bool = False) -> Text:
    text = Text(value)
    text.span, text.plain = span, plain
    return text


def new_table(span: Span) -> Table:
    table = Table()
    table.span, table.refused = span, frozenset()
    return table


def long_form(node: Node, key: str) -> Table:
    """Expand a shorthand such as `name: str` to `name: {type: str}`."""
    if isinstance(node, Table):
        return node
    table = new_table(node.span)
    table[new_text(key, node.span)] = node
    return table
