"""A module's values and annotations, as a catalog spells them."""

import ast
import inspect
from collections.abc import Collection
from importlib.util import resolve_name
from types import ModuleType
from typing import Any

import yaml

from faultbook.catalog.tree import new_text
from faultbook.catalog.types import TypeReader
from faultbook.catalog.values import parts_of, type_of
from faultbook.diagnostics import Report, SourceFile, Span

_SPELLABLE = (type(None), bool, int, float, str, bytes, list, tuple, set, frozenset, dict)
_FILLED = {
    "list": "list[Any]",
    "set": "set[Any]",
    "dict": "dict[Any, Any]",
    "tuple": "tuple[Any, ...]",
}


class _Quoted(str):
    """Text that would be read as a number, or as null, where any type may stand."""

    __slots__ = ()


class _Dumper(yaml.SafeDumper):
    """Writes as a person would: lists on one line, and paragraphs as blocks."""

    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, list):
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)
        if isinstance(data, _Quoted) or (isinstance(data, str) and "\n" in data):
            style = '"' if isinstance(data, _Quoted) else "|"
            return self.represent_scalar("tag:yaml.org,2002:str", str(data), style=style)
        return super().represent_data(data)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def dump(data: dict[str, Any]) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=88)


def can_spell(value: object) -> bool:
    parts = parts_of(value)
    keys = [key for part in parts if isinstance(part, dict) for key in part]
    is_text = all(part.isascii() for part in parts if isinstance(part, bytes))
    has_plain_keys = all(type(key) in (str, int) for key in keys)
    return is_text and has_plain_keys and all(type(part) in _SPELLABLE for part in parts)


def spelt(value: Any) -> Any:
    if isinstance(value, str | bytes):
        return _Quoted(value if isinstance(value, str) else value.decode())
    if isinstance(value, dict):
        return {spelt(key): spelt(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return [spelt(item) for item in sorted(value, key=repr)]
    return [spelt(item) for item in value] if isinstance(value, list | tuple) else value


def constant(value: object) -> Any:
    """With its type, where YAML alone would give another."""
    is_plain = not any(
        isinstance(p, bytes | tuple | set | frozenset | dict) for p in parts_of(value)
    )
    return spelt(value) if is_plain else {"type": str(type_of(value)), "value": spelt(value)}


class Source(ast.NodeTransformer):
    """What a module's text defines and imports, if it has text."""

    def __init__(self, module: ModuleType) -> None:
        try:
            tree = ast.parse(inspect.getsource(module))
        except (OSError, TypeError):
            tree = ast.Module([], [])
        self.classes = {node.name for node in ast.walk(tree) if isinstance(node, ast.ClassDef)}
        assignments = [node for node in tree.body if isinstance(node, ast.Assign | ast.AnnAssign)]
        names = [
            each for node in assignments for each in ast.walk(node) if isinstance(each, ast.Name)
        ]
        self.assigned = {each.id for each in names if isinstance(each.ctx, ast.Store)}
        self._imported = dict(_FILLED)
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                self._imported |= {each.asname: each.name for each in node.names if each.asname}
            elif isinstance(node, ast.ImportFrom) and (module.__package__ or not node.level):
                origin = resolve_name("." * node.level + (node.module or ""), module.__package__)
                self._imported |= {a.asname or a.name: f"{origin}.{a.name}" for a in node.names}

    def type(self, annotation: ast.expr | None, classes: Collection[str]) -> str:
        """`Any`, unless a catalog can read it once its names are written in full."""
        if annotation is None:
            return "Any"
        try:
            text = ast.unparse(self.visit(ast.parse(ast.unparse(annotation).strip("'"))))
        except SyntaxError:
            return "Any"
        report, nowhere = Report(), Span(SourceFile("", []), 0, 0, 0, 0)
        kind = TypeReader(classes, report).read(new_text(text, nowhere))
        return "Any" if report.diagnostics else str(kind)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Name(self._imported.get(node.id, node.id))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        is_builtin = isinstance(node.value, ast.Name) and node.value.id in _FILLED
        return ast.Subscript(
            node.value if is_builtin else self.visit(node.value), self.visit(node.slice)
        )
