"""A module's values and annotations, as a catalog spells them."""

import ast
import inspect
from collections import defaultdict
from collections.abc import Collection
from importlib.util import resolve_name
from types import ModuleType
from typing import Any, cast

import yaml

from faultbook.catalog.compose import Budget
from faultbook.catalog.parse import parse
from faultbook.catalog.tree import Table, new_text
from faultbook.catalog.types import Type, TypeReader
from faultbook.catalog.values import parts_of, read_value, type_of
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


def is_value_of(value: object, kind: str) -> bool:
    """Whether a catalog reads that very value as the default of a field of this type."""
    report = Report()
    node = parse("", dump({"value": spelt(value)}), Budget(), report)
    written = cast("Table", node).get("value")
    read = read_value(written, _read_type(kind, (), Report()), report, example=False)
    return not report.diagnostics and read == value and isinstance(value, type(read) | int)


def _read_type(text: str, classes: Collection[str], report: Report) -> Type:
    return TypeReader(classes, report).read(new_text(text, Span(SourceFile("", []), 0, 0, 0, 0)))


class Source(ast.NodeTransformer):
    """What a module's text defines and imports, if it has text."""

    def __init__(self, module: ModuleType) -> None:
        try:
            tree = ast.parse(inspect.getsource(module))
        except (OSError, TypeError):
            tree = ast.Module([], [])
        self._name = module.__name__
        self.classes = {n.name: n for n in ast.walk(tree) if isinstance(n, ast.ClassDef)}
        assignments = [node for node in tree.body if isinstance(node, ast.Assign | ast.AnnAssign)]
        names = [
            each for node in assignments for each in ast.walk(node) if isinstance(each, ast.Name)
        ]
        self.assigned = {each.id for each in names if isinstance(each.ctx, ast.Store)}
        # Where each name comes from. With a fallback, that is more than one place.
        self._origins: dict[str, dict[str, None]] = defaultdict(dict)
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                for each in node.names:
                    top = each.name.partition(".")[0]
                    self._origins[each.asname or top][each.name if each.asname else top] = None
            elif isinstance(node, ast.ImportFrom) and (module.__package__ or not node.level):
                origin = resolve_name("." * node.level + (node.module or ""), module.__package__)
                for each in node.names:
                    self._origins[each.asname or each.name][f"{origin}.{each.name}"] = None
        self._errors: Collection[str] = ()

    def imports(self, name: str) -> list[str]:
        """The full names that a name, which may be dotted, can stand for."""
        first, dot, rest = name.partition(".")
        return [origin + dot + rest for origin in self._origins.get(first, ())]

    def type(self, annotation: str, errors: Collection[str]) -> str:
        """`Any`, unless a catalog can read it once its names are written in full."""
        report, self._errors = Report(), errors
        try:
            text = ast.unparse(self.visit(ast.parse(annotation, mode="eval")))
        except SyntaxError:
            return "Any"
        kind = _read_type(text, errors, report)
        return "Any" if report.diagnostics else str(kind)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._errors:
            return node
        own = f"{self._name}.{node.id}" if node.id in self.classes else node.id
        return ast.Name(next(iter(self.imports(node.id)), _FILLED.get(node.id, own)))

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        is_reference = isinstance(node.value, str)
        return self.visit(ast.parse(str(node.value), mode="eval").body) if is_reference else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        is_builtin = isinstance(node.value, ast.Name) and node.value.id in _FILLED
        name = ast.unparse(node.value if is_builtin else self.visit(node.value))
        if (builtin := name.removeprefix("typing.").lower()) in (*_FILLED, "frozenset", "type"):
            name = builtin
        inside = node.slice if name.endswith("Literal") else self.visit(node.slice)
        return ast.Subscript(ast.Name(name), inside)
