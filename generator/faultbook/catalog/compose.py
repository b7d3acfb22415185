"""Building the tree from YAML's events, within the limits on nesting and on aliases."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from faultbook.catalog.events import read_events, starts_as_json
from faultbook.catalog.schema import schema, schema_of_key
from faultbook.catalog.tree import Block, Items, Node, Table, Text, new_table
from faultbook.diagnostics import MAX_SHOWN, Report, SourceFile, Span

MAX_DEPTH = 32
MAX_NODES = 2_000_000
MAX_TEXT = 64 * 1024 * 1024

_ANYTHING: dict[str, Any] = {}
_new_tuple = tuple.__new__


class Unreadable(Exception):
    """No tree can be built, for a reason that has been reported."""


@dataclass
class Budget:
    """What a catalog has spent, over all its files, with its aliases expanded."""

    nodes: int = 0
    text: int = 0


class Composer:
    """Takes one event at a time, which lets it refuse before anything large exists."""

    def __init__(self, text: str, file: SourceFile, budget: Budget, report: Report) -> None:
        self._events: Iterator[Any] = read_events(text)
        self._is_json = starts_as_json(text)
        self._file = file
        self._budget = budget
        self._report = report
        self._anchors: dict[str, tuple[Node, int, int, int]] = {}
        self._deepest = 0
        self._unknown_keys = 0

    def document(self) -> Node | None:
        documents: list[Node] = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 0, schema())
                if not (isinstance(node, Text) and node.is_null):
                    documents.append(node)
        for extra in documents[1:2]:
            hint = "remove the `---` above, or move this part to a file named in `include`"
            self._report.error(extra.span, "a second YAML document starts here", hint)
        return documents[0] if documents else None

    def _node(self, event: Any, depth: int, expected: Any) -> Node:
        start, end = event.start_mark, event.end_mark
        # This runs for every key and value, so it goes around Span's own, slower `__new__`.
        span = _new_tuple(Span, (self._file, start.line, start.column, end.line, end.column))
        kind, budget = type(event), self._budget
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor, span, depth)
        if event.anchor is not None:
            return self._anchored(event, depth, expected)
        if event.tag is not None:
            self._check_tag(event.tag, span)
        if kind is not yaml.ScalarEvent:
            self._spend(span, 1, 0, depth)
            if kind is yaml.MappingStartEvent:
                return self._table(span, depth + 1, expected)
            return self._items(span, depth + 1)
        value, plain = event.value, not event.style and event.tag is None
        budget.nodes += 1
        budget.text += len(value)
        if depth > self._deepest or budget.nodes > MAX_NODES:
            self._spend(span, 0, 0, depth)
        if self._is_json and plain and value == "null":
            value = ""  # JSON quotes all its text, so there a bare null is never a word.
        text = Block(value) if event.style in ("|", ">") else Text(value)
        text.span, text.plain = span, plain
        return text

    def _anchored(self, event: Any, depth: int, expected: Any) -> Node:
        """Note what each use of the anchor will cost."""
        budget, anchor = self._budget, event.anchor
        event.anchor = None
        nodes, text, deepest = budget.nodes, budget.text, self._deepest
        self._deepest = 0
        node = self._node(event, depth, expected)
        self._anchors[anchor] = (
            node,
            budget.nodes - nodes,
            budget.text - text,
            max(0, self._deepest - depth),
        )
        self._deepest = max(deepest, self._deepest)
        return node

    def _check_tag(self, tag: str, span: Span) -> None:
        if tag not in ("!", "tag:yaml.org,2002:str"):
            tag = tag.replace("tag:yaml.org,2002:", "!!")
            self._report.error(span, f"catalogs do not use YAML tags such as `{tag}`", "remove it")

    def _alias(self, name: str, span: Span, depth: int) -> Node:
        if name not in self._anchors:
            hint = self._report.suggest(name, self._anchors, "an anchor must end before its use")
            self._report.error(span, f"no anchor is called `{name}`", hint)
            raise Unreadable
        node, nodes, text, height = self._anchors[name]
        self._spend(span, nodes, text, depth + height)
        return node

    def _spend(self, span: Span, nodes: int, text: int, depth: int) -> None:
        budget = self._budget
        budget.nodes += nodes
        budget.text += text
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            self._report.error(span, f"this is nested past the limit of {MAX_DEPTH} levels")
            raise Unreadable
        if budget.nodes > MAX_NODES or budget.text > MAX_TEXT:
            limit = f"{MAX_NODES:,} values and {MAX_TEXT >> 20} MiB of text"
            self._report.error(span, f"with aliases expanded, this passes the limit of {limit}")
            raise Unreadable

    def _items(self, span: Span, depth: int) -> Items:
        items = Items()
        items.span = span
        while type(event := next(self._events)) is not yaml.SequenceEndEvent:
            items.append(self._node(event, depth, _ANYTHING))
        items.span = _closed(span, event)
        return items

    def _table(self, span: Span, depth: int, expected: Any) -> Table:
        table = new_table(span)
        written: dict[str, Text] = {}
        known = expected.get("properties", {})
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            key = self._node(event, depth, _ANYTHING)
            inner = (known.get(key) or schema_of_key(expected, key)) if type(key) is Text else {}
            value = self._node(next(self._events), depth, inner or _ANYTHING)
            if not isinstance(key, Text):
                hint = "if this is text that starts with a brace or a bracket, put it in quotes"
                self._report.error(key.span, "a key must be plain text", hint)
            elif key == "<<" and key.plain:
                self._merge(table, value)
            elif inner is None and not self._keep_unknown():
                continue
            elif key in written:
                first = (written[key].span, "it is first given here")
                self._report.error(key.span, f"the key `{key}` is given twice", related=first)
            else:
                written[key] = key
                table[key] = value
        table.span = _closed(span, event)
        return table

    def _keep_unknown(self) -> bool:
        """More than can be reported would only take memory."""
        self._unknown_keys += 1
        return self._unknown_keys <= MAX_SHOWN + 1

    def _merge(self, table: Table, value: Node) -> None:
        for other in value if isinstance(value, Items) else [value]:
            if not isinstance(other, Table):
                self._report.error(other.span, "`<<` merges a mapping or a list of mappings")
                continue
            for key, item in other.items():
                table.setdefault(key, item)


def _closed(span: Span, end: Any) -> Span:
    mark = end.end_mark
    return _new_tuple(Span, (span.file, span.line, span.column, mark.line, mark.column))
