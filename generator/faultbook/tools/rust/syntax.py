"""The error types of a Rust file, as plain data. Nothing is compiled or run."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

from faultbook.catalog.encoding import MAX_BYTES, decode, read_bytes
from faultbook.diagnostics import FaultbookFailure, Report

_COMMENTS = ("line_comment", "block_comment")
_ESCAPE = re.compile(r"\\(?:u\{([\da-fA-F_]+)\}|x([\da-fA-F]{2})|\n\s*|(.))")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "0": "\0"}

# One argument of an attribute, as its tokens. What stands in brackets is one token.
Tokens = list[Node]


@dataclass
class Item:
    """An enum, a struct, a variant or a field."""

    name: str
    doc: str = ""
    # The arguments of each attribute, by its name. Those within `cfg_attr` count too.
    attributes: dict[str, list[Tokens]] = field(default_factory=dict)
    type: Node | None = None
    members: list["Item"] = field(default_factory=list)
    is_enum: bool = False

    def option(self, attribute: str, name: str) -> list[Tokens] | None:
        """The arguments of `name` in `#[attribute(name(...))]`, or None if it is not there."""
        for tokens in self.attributes.get(attribute, ()):
            if text(tokens[:1]) == name:
                return arguments(tokens[-1])
        return None

    @property
    def is_error(self) -> bool:
        derived = {text(tokens[-1:]) for tokens in self.attributes.get("derive", ())}
        has_format = any("error" in each.attributes for each in (self, *self.members))
        return has_format or bool(derived & {"Error", "Snafu"})


def read_items(path: Path) -> list[Item]:
    """Each enum and struct, also within modules, but for those of tests."""
    report = Report()
    source = decode(str(path), read_bytes(path, MAX_BYTES), report) or ""
    report.raise_if_failed()
    root = Parser(Language(tree_sitter_rust.language())).parse(source.encode()).root_node
    items, waiting = [], [(root, list[Tokens]())]
    for block, conditions in waiting:  # The list grows as it is walked.
        for node, item in _items(block):
            item.attributes["cfg"] = [*conditions, *item.attributes.get("cfg", ())]
            if "test" in map(text, item.attributes["cfg"]):
                continue
            if node.has_error and node.type in ("ERROR", "enum_item", "struct_item"):
                raise FaultbookFailure(f"{path}:{node.start_point.row + 1}: this is not valid Rust")
            if node.type == "mod_item" and (body := node.child_by_field_name("body")):
                waiting.append((body, item.attributes["cfg"]))
            elif node.type in ("enum_item", "struct_item"):
                items.append(_with_members(node, item))
    return items


def text(tokens: Tokens) -> str:
    """With a space wherever the source has a gap."""
    ends = [token.end_byte for token in tokens]
    gaps = ["", *(" " * (t.start_byte > end) for t, end in zip(tokens[1:], ends, strict=False))]
    return "".join(gap + (t.text or b"").decode() for gap, t in zip(gaps, tokens, strict=False))


def string(tokens: Tokens) -> str | None:
    """The value of a lone string literal."""
    if [token.type for token in tokens] not in (["string_literal"], ["raw_string_literal"]):
        return None
    inside = text(tokens).partition('"')[2].rpartition('"')[0]
    return inside if tokens[0].type == "raw_string_literal" else _ESCAPE.sub(_unescaped, inside)


def arguments(tree: Node) -> list[Tokens]:
    """What stands between a pair of brackets, split at its commas."""
    groups: list[Tokens] = [[]]
    for token in tree.children[1:-1] if tree.type == "token_tree" else ():
        if token.type == ",":
            groups.append([])
        elif token.type not in _COMMENTS:
            groups[-1].append(token)
    return [group for group in groups if group]


def _unescaped(found: re.Match[str]) -> str:
    if digits := found[1] or found[2]:
        code = int(digits.replace("_", "") or "0", 16)
        return chr(code) if code < 0xD800 or 0xDFFF < code <= 0x10FFFF else "\ufffd"
    return _ESCAPED.get(found[3], found[3] or "")


def _with_members(node: Node, item: Item) -> Item:
    item.is_enum, body = node.type == "enum_item", node.child_by_field_name("body")
    for inner, member in _items(body) if body else ():
        if item.is_enum:
            _with_members(inner, member)
        elif inner.type == "field_declaration":
            member.type = inner.child_by_field_name("type")
        else:
            member.name, member.type = str(len(item.members)), inner
        item.members.append(member)
    return item


def _items(block: Node) -> Iterator[tuple[Node, Item]]:
    """Each thing in a block, with the attributes and the doc comments that stand before it."""
    item = Item("")
    for node in block.named_children:
        if node.type == "attribute_item":
            _note(item, node.named_children[0].children)
        elif node.type in _COMMENTS:
            if node.child_by_field_name("outer") and (doc := node.child_by_field_name("doc")):
                is_block = node.type == "block_comment"
                item.doc += (
                    re.sub(r"(?m)^ *\*", "", text([doc])) + "\n" if is_block else text([doc])
                )
        elif node.type != "visibility_modifier":
            name = node.child_by_field_name("name")
            item.name = text([name]).removeprefix("r#") if name else ""
            item.doc = textwrap.dedent(item.doc).strip()
            yield node, item
            item = Item("")


def _note(item: Item, tokens: Tokens) -> None:
    name, inside = text(tokens[:1]), arguments(tokens[-1]) if tokens else []
    if name == "cfg_attr":
        for each in inside[1:]:
            _note(item, each)
    elif name == "doc":
        item.doc += (string(tokens[-1:]) or "") + "\n"
    else:
        # `#[deprecated = "..."]` has one argument too.
        item.attributes.setdefault(name, []).extend(inside or [tokens[2:]] * bool(tokens[2:]))
