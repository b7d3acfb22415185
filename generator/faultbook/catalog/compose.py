"""Building the tree from YAML's events, within the limits on nesting and on aliases."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from faultbook.catalog.encoding import is_json
from faultbook.catalog.tree import Items, Node, Table, Text, new_table, new_text
from faultbook.diagnostics import Report, SourceFile, Span

MAX_DEPTH = 32
MAX_NODES = 2_000_000
MAX_TEXT = 64 * 1024 * 1024

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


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
        self._events: Iterator[Any] = iter(LOADER(text).get_event, None)
        self._is_json = is_json(text)
        self._file = file
        self._budget = budget
        self._report = report
        self._anchors: dict[str, tuple[Node, int, int, int]] = {}
        self._deepest = 0

    def document(self) -> Node | None:
        documents: list[Node] = []
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 0)
                if not (isinstance(node, Text) and node.is_null):
                    documents.append(node)
        for extra in documents[1:2]:
            hint = "remove the `---` above, or move this part to a file named in `include`"
            self._report.error(extra.span, "a second YAML document starts here", hint)
        return documents[0] if documents else None

    def _node(self, event: Any, depth: int) -> Node:
        start, end = event.start_mark, event.end_mark
        span = Span(self._file, start.line, start.column, end.line, end.column)
        kind = type(event)
        if kind is yaml.ScalarEvent and event.anchor is None:
            return self._scalar(event, span, depth)
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor, span, depth)
        budget = self._budget
        nodes, text, deepest = budget.nodes, budget.text, self._deepest
        self._deepest = depth
        node: Node
        if kind is yaml.ScalarEvent:
            node = self._scalar(event, span, depth)
        else:
            self._check_tag(event.tag, span)
            self._spend(span, 1, 0, depth)
            fill = self._table if kind is yaml.MappingStartEvent else self._items
            node = fill(span, depth + 1)
        if event.anchor:
            height = self._deepest - depth
            self._anchors[event.anchor] = (node, budget.nodes - nodes, budget.text - text, height)
        self._deepest = max(deepest, self._deepest)
        return node

    def _scalar(self, event: Any, span: Span, depth: int) -> Text:
        value, plain = event.value, not event.style
        if event.tag is not None:
            self._check_tag(event.tag, span)
            plain = False
        self._spend(span, 1, len(value), depth)
        # JSON quotes all its text, so there a bare null is never a word.
        return new_text("" if self._is_json and plain and value == "null" else value, span, plain)

    def _check_tag(self, tag: str | None, span: Span) -> None:
        if tag is not None and tag not in ("!", "tag:yaml.org,2002:str"):
            tag = tag.replace("tag:yaml.org,2002:", "!!")
            self._report.error(span, f"catalogs do not use YAML tags such as `{tag}`", "remove it")

    def _alias(self, name: str, span: Span, depth: int) -> Node:
        if name not in self._anchors:
            hint = self._report.suggest(name, self._anchors, "an anchor must end before its use")
            self._report.error(span, f"no anchor is called `{name}`", hint)
            raise Unreadable
        node, nodes, text, height = self._anchors[name]
        self._spend(span, nodes, text, depth + height)
        self._deepest = max(self._deepest, depth + height)
        return node

    def _spend(self, span: Span, nodes: int, text: int, depth: int) -> None:
        budget = self._budget
        budget.nodes += nodes
        budget.text += text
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
            items.append(self._node(event, depth))
        items.span = _closed(span, event)
        return items

    def _table(self, span: Span, depth: int) -> Table:
        table = new_table(span)
        written: dict[str, Text] = {}
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            key, value = self._node(event, depth), self._node(next(self._events), depth)
            if not isinstance(key, Text):
                hint = "if this is text that starts with a brace or a bracket, put it in quotes"
                self._report.error(key.span, "a key must be plain text", hint)
            elif key.plain and key == "<<":
                self._merge(table, value)
            elif key in written:
                first = (written[key].span, "it is first given here")
                self._report.error(key.span, f"the key `{key}` is given twice", related=first)
            else:
                written[key] = key
                table[key] = value
        table.span = _closed(span, event)
        return table

    def _merge(self, table: Table, value: Node) -> None:
        for other in value if isinstance(value, Items) else [value]:
            if not isinstance(other, Table):
                self._report.error(other.span, "`<<` merges a mapping or a list of mappings")
                continue
            for key, item in other.items():
                table.setdefault(key, item)


def _closed(span: Span, end: Any) -> Span:
    return Span(span.file, span.line, span.column, end.end_mark.line, end.end_mark.column)
