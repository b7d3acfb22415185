"""What mypy knows: the type of each expression, and each class's bases. Nothing else imports it."""

import ast
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from mypy import build, nodes, types
from mypy.errors import CompileError
from mypy.modulefinder import BuildSource
from mypy.options import Options
from mypy.server.subexpr import get_subexpressions
from mypy.subtypes import is_subtype
from mypy.typevars import fill_typevars_with_any

from faultbook.diagnostics import FaultbookFailure
from faultbook.tools.modules import Module

_KINDS: dict[type, type] = {
    nodes.NameExpr: ast.Name,
    nodes.MemberExpr: ast.Attribute,
    nodes.SuperExpr: ast.Attribute,
    nodes.CallExpr: ast.Call,
    nodes.IndexExpr: ast.Subscript,
    nodes.OpExpr: ast.BinOp,
    nodes.ConditionalExpr: ast.IfExp,
    nodes.AssignmentExpr: ast.NamedExpr,
    nodes.UnaryExpr: ast.UnaryOp,
    nodes.AwaitExpr: ast.Await,
}
# A library's classes hold only what their type arguments say, but for these.
_OPEN = ("builtins.object", "builtins.function", "contextlib.", "concurrent.futures._base.Future")
_RUNS_CODE = ("__call__", "__get__", "__next__", "__await__")
# Common libraries whose classes are used without an import, through others that build on them.
_BASES = {"click", "pydantic", "pydantic_core", "starlette", "werkzeug"}


@dataclass(frozen=True)
class Static:
    """An expression's type. Classes go by `module.Name`."""

    instances: frozenset[str] = frozenset()
    classes: frozenset[str] = frozenset()
    is_any: bool = False
    is_callable: bool = False
    # It may be, or hold, something that the type does not pin down, such as a function or an error.
    is_open: bool = False
    # Its classes with those in its type arguments. `Any` counts as `object`.
    held: frozenset[str] = frozenset(["builtins.object"])


ANY = Static(is_any=True, is_open=True)
_LITERALS: dict[type, Static] = {
    **dict.fromkeys((ast.Constant, ast.JoinedStr), Static(frozenset(["builtins.str"]))),
    **dict.fromkeys(
        (ast.List, ast.ListComp, ast.Tuple, ast.Dict, ast.DictComp, ast.Set, ast.SetComp),
        Static(frozenset(["builtins.list"]), is_open=True),
    ),
    ast.Lambda: Static(is_callable=True, is_open=True),
}


class Types:
    def __init__(self, modules: list[Module], generated: Mapping[str, str]) -> None:
        """`generated` has the text of each file of the catalog's package, by its path."""
        self._own = {module.name for module in modules}
        result = _build(modules, generated)
        self._files = result.files
        self._infos: dict[str, nodes.TypeInfo] = {}
        self._static = cache(self._static_of)
        self._found: dict[ast.AST, Static] = {}
        for module in modules:
            tree = result.files[module.name]
            self._add_classes(tree.names, module.name)
            # mypy has a tree of its own, whose nodes are matched to Python's by their places.
            known = {
                (_KINDS[type(each)], each.line, each.column, each.end_line, each.end_column): each
                for each in get_subexpressions(tree)
                if type(each) in _KINDS and each in result.types
            }
            for node in module.parents:
                if type(node) in _LITERALS:
                    self._found[node] = _LITERALS[type(node)]
                elif isinstance(node, ast.expr):
                    kind = ast.BinOp if type(node) is ast.BoolOp else type(node)
                    end = node.end_lineno, node.end_col_offset
                    twin = known.get((kind, node.lineno, node.col_offset, *end))
                    # With Python's parser, mypy starts a value in an f-string at its placeholder.
                    if not twin and isinstance(outer := module.parents[node], ast.FormattedValue):
                        twin = known.get((kind, outer.lineno, outer.col_offset, *end))
                    if twin:
                        self._found[node] = self._static(result.types[twin])

    def of(self, node: ast.AST) -> Static:
        return self._found.get(node, ANY)

    def find_class(self, dotted: str) -> str | None:
        """The name under which a class was defined, given one that it can be imported by."""
        module, _, name = dotted.rpartition(".")
        symbol = self._files[module].names.get(name) if module in self._files else None
        node = symbol and symbol.node
        return self._name(node) if isinstance(node, nodes.TypeInfo) else None

    def mro(self, name: str) -> list[str]:
        return [*map(self._name, self._infos[name].mro)] if name in self._infos else [name]

    def declares(self, name: str, attribute: str) -> bool:
        return name in self._infos and attribute in self._infos[name].names

    def metaclass(self, name: str) -> str | None:
        kind = self._infos[name].metaclass_type if name in self._infos else None
        return self._name(kind.type) if kind else None

    def is_class(self, name: str) -> bool:
        return name in self._infos

    def has_method(self, name: str, attribute: str) -> bool:
        """This includes those that `dataclass` or `NamedTuple` writes."""
        node = self._infos[name].names[attribute].node if self.declares(name, attribute) else None
        return isinstance(node, nodes.FuncDef | nodes.Decorator)

    def has_unknown_base(self, name: str) -> bool:
        return name not in self._infos or self._infos[name].fallback_to_any

    def is_protocol(self, name: str) -> bool:
        return name in self._infos and self._infos[name].is_protocol

    def implements(self, name: str, protocol: str) -> bool:
        if name not in self._infos:
            return False
        return is_subtype(*(fill_typevars_with_any(self._infos[each]) for each in (name, protocol)))

    def _name(self, info: nodes.TypeInfo) -> str:
        name = f"{info.module_name}.{info.name.partition('@')[0]}"
        self._infos.setdefault(name, info)
        return name

    def _add_classes(self, names: nodes.SymbolTable, module: str) -> None:
        for symbol in names.values():
            if isinstance(info := symbol.node, nodes.TypeInfo) and info.module_name == module:
                self._name(info)
                self._add_classes(info.names, module)

    def _static_of(self, kind: types.Type) -> Static:
        instances, classes, is_any, is_callable = set(), set(), False, False
        for option in _options(kind):
            if isinstance(option, types.Instance):
                instances.add(self._name(option.type))
            elif isinstance(option, types.TypeType):
                is_callable = True
                made = _options(option.item)
                classes |= {self._name(t.type) for t in made if isinstance(t, types.Instance)}
            elif isinstance(option, types.FunctionLike):
                is_callable = True
                if option.is_type_obj():
                    classes.add(self._name(option.type_object()))
            is_any |= isinstance(option, types.AnyType)
        is_open, held = self._is_open(kind, depth=4), frozenset(self._held(kind, depth=4))
        return Static(frozenset(instances), frozenset(classes), is_any, is_callable, is_open, held)

    def _held(self, kind: types.Type, depth: int) -> Iterator[str]:
        for option in _options(kind):
            if isinstance(option, types.Instance) and depth:
                yield self._name(option.type)
                for argument in option.args:
                    yield from self._held(argument, depth - 1)
            elif not isinstance(option, types.NoneType):
                yield "builtins.object"

    def _is_open(self, kind: types.Type, depth: int) -> bool:
        for option in _options(kind):
            if isinstance(option, types.NoneType | types.UninhabitedType):
                continue
            # The depth ends a type that holds itself, as JSON's does.
            if not isinstance(option, types.Instance) or not depth:
                return True
            info = option.type
            if info.has_base("builtins.BaseException") or info.fallback_to_any or info.is_protocol:
                return True
            if info.module_name not in self._own and (
                info.is_abstract
                or info.fullname.startswith(_OPEN)
                or any(map(info.get, _RUNS_CODE))
            ):
                return True
            if any(self._is_open(argument, depth - 1) for argument in option.args):
                return True
        return False


def _options(kind: types.Type) -> Iterator[types.ProperType]:
    """A union's members, each as an instance of a class where it is one."""
    match types.get_proper_type(kind):
        case types.UnionType() as union:
            for item in union.items:
                yield from _options(item)
        case types.TypeVarType() as variable:
            yield from _options(variable.upper_bound)
        case types.TupleType() as row:
            joined = row.partial_fallback.copy_modified(args=[types.UnionType(row.items)])
            yield joined if joined.type.fullname == "builtins.tuple" else row.partial_fallback
        case types.LiteralType() | types.TypedDictType() as special:
            yield special.fallback
        case other:
            yield other


def _build(modules: list[Module], generated: Mapping[str, str]) -> build.BuildResult:
    options = Options()
    options.incremental = False
    options.cache_dir = os.devnull
    options.check_untyped_defs = options.export_types = options.preserve_asts = True
    options.allow_redefinition = options.local_partial_types = True
    # Of a library only the signatures are wanted, and nothing of those that it alone imports.
    wanted = {name.partition(".")[0] for m in modules for name in (m.name, *m.imports)}
    options.per_module_options = {
        "*.*": {"preserve_asts": False, "ignore_errors": True, "follow_imports": "skip"},
        **{f"{top}.*.*": {"follow_imports": "normal"} for top in sorted(wanted | _BASES)},
        # mypy's own parser is the quicker, but its columns differ from Python's beyond ASCII.
        **{
            m.name: {"preserve_asts": True, "native_parser": all(map(str.isascii, m.file.lines))}
            for m in modules
        },
    }
    sources = [
        # At the top of a file, this comment would make mypy skip all of it.
        BuildSource(m.file.name, m.name, "\n".join(m.file.lines).replace("type: ignore", " " * 12))
        for m in modules
    ]
    for path, text in generated.items():
        name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        sources.append(BuildSource(f"<generated>/{path}", name, text + "\n"))
    try:
        return build.build(sources, options)
    except CompileError as error:
        raise FaultbookFailure(f"mypy cannot read this code: {error.messages[0]}") from None
