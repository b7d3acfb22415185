"""Field types, spelt as in Python. They are parsed, never evaluated."""

import ast
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from faultbook.catalog.names import builtin_exception
from faultbook.catalog.tree import Text
from faultbook.diagnostics import Report, Span

MAX_LENGTH = 1000
MAX_NESTING = 8

SCALARS = ("str", "int", "float", "bool", "bytes", "None", "object")
SEQUENCES = ("list", "set", "frozenset", "tuple")
PATH = "pathlib.Path"
LITERAL = "typing.Literal"
UNION = "|"

_SHORT = {"Path": PATH, "Literal": LITERAL, "Any": "typing.Any"}
_ARITY = {"list": 1, "set": 1, "frozenset": 1, "dict": 2, "type": 1, "Optional": 1}
_OTHER_SPELLINGS = {
    "string": "str",
    "text": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "null": "None",
    "array": "list",
}


@dataclass(eq=False)
class Declared:
    """An enum or a record of the catalog's `types`."""

    name: str
    span: Span
    doc: str = ""
    # An enum's values, each with the name of its member. A record has none.
    values: dict[str, str] = field(default_factory=dict)
    # A record's fields, each a `model.Field`.
    fields: tuple[Any, ...] = ()
    message: str | None = None


class Type(NamedTuple):
    name: str
    args: tuple["Type", ...] = ()
    choices: tuple[Any, ...] = ()
    declared: Declared | None = None

    @property
    def options(self) -> tuple["Type", ...]:
        return self.args if self.name == UNION else (self,)

    @property
    def optional(self) -> bool:
        return NONE in self.options

    def walk(self) -> Iterator["Type"]:
        yield self
        for arg in self.args:
            yield from arg.walk()

    def declarations(self) -> list[Declared]:
        """The enums and records that it holds, each after those that it holds in turn."""
        if not (self.args or self.declared):
            return []
        found: dict[Declared, None] = {}
        for declared in dict.fromkeys(each.declared for each in self.walk() if each.declared):
            for kind in dict.fromkeys(each.type for each in declared.fields):
                found |= dict.fromkeys(kind.declarations())
            found[declared] = None
        return list(found)

    def __str__(self) -> str:
        if not (self.args or self.choices or "." in self.name):
            return self.name
        if self.name == UNION:
            return " | ".join(map(str, self.args))
        name = self.name.removeprefix("typing.").removeprefix("builtins.")
        inside = [*map(str, self.args), *map(repr, self.choices)]
        return f"{name}[{', '.join(inside)}]" if inside else name


NONE = Type("None")
ELLIPSIS = Type("...")
OBJECT = Type("object")


def union(options: Collection[Type]) -> Type:
    flat = dict.fromkeys(each for option in options for each in option.options)
    ordered = sorted(flat, key=lambda each: each == NONE)
    return ordered[0] if len(ordered) == 1 else Type(UNION, tuple(ordered))


class _BadType(Exception):
    def __init__(self, token: str, message: str, hint: str = "") -> None:
        self.token, self.message, self.hint = token, message, hint


class TypeReader:
    def __init__(self, classes: Collection[str], report: Report) -> None:
        self.declared: dict[str, Declared] = {}
        # The declared types that had a fault, which has been reported.
        self.refused: set[str] = set()
        self._classes = classes
        self._report = report
        self._known: dict[str, Type] = {}

    def read(self, text: Text) -> Type:
        """Return the type. After a fault it is `object`, which leads to no further ones."""
        if text not in self._known:
            try:
                self._known[text] = self._type(_expression(text), 0)
            except _BadType as bad:
                self._report.error(text.span.narrowed(bad.token), bad.message, bad.hint)
                return OBJECT
        return self._known[text]

    def _type(self, node: ast.expr, depth: int) -> Type:
        if depth > MAX_NESTING:
            raise _BadType("", f"this type is nested past the limit of {MAX_NESTING} levels")
        if isinstance(node, ast.Constant) and node.value is None:
            return NONE
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
            return union([self._type(node.left, depth), self._type(node.right, depth)])
        if isinstance(node, ast.Subscript):
            inside = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
            return self._generic(_name(node.value), inside, depth + 1)
        name = _name(node)
        if name in (*_ARITY, "tuple", "Union", LITERAL):
            filled = {"dict": "str, int", "tuple": "int, ...", LITERAL: '"on", "off"'}
            word = name.removeprefix("typing.")
            hint = f"for example `{word}[{filled.get(name, 'str')}]`"
            raise _BadType(word, f"`{word}` must say what it holds", hint)
        if name in self.refused:
            return OBJECT
        if name in self.declared:
            return Type(name, declared=self.declared[name])
        if name in (*SCALARS, "complex") or name in self._classes or "." in name:
            return Type(name)
        if builtin_exception(name):
            return Type(f"builtins.{name}")
        raise self._unknown(name)

    def _generic(self, name: str, inside: list[ast.expr], depth: int) -> Type:
        if not inside:
            raise _BadType(name, f"`{name}` must say what it holds")
        if name == LITERAL:
            return Type(name, choices=tuple(map(_choice, inside)))
        if name == "tuple" and len(inside) == 2 and ast.unparse(inside[1]) == "...":
            return Type(name, (self._type(inside[0], depth), ELLIPSIS))
        if name not in (*_ARITY, "tuple", "Union") and "." not in name:
            raise self._unknown(name)
        if len(inside) != _ARITY.get(name, len(inside)):
            count = "one type" if _ARITY[name] == 1 else "two types"
            raise _BadType(name, f"`{name}` takes {count} between its brackets")
        args = tuple(self._type(node, depth) for node in inside)
        if name in ("Optional", "Union"):
            return union([*args, NONE] if name == "Optional" else args)
        if name == "dict" and any(each.fields for each in args[0].declarations()):
            raise _BadType(name, "a record cannot be a key, since JSON's keys are text")
        return Type(name, args)

    def _unknown(self, name: str) -> _BadType:
        if name in SCALARS or name in self._classes or name in self.declared:
            return _BadType(name, f"`{name}` takes nothing between brackets")
        if name.lower() in _OTHER_SPELLINGS:
            hint = f"did you mean `{_OTHER_SPELLINGS[name.lower()]}`?"
        else:
            known = (*SCALARS, *_ARITY, *_SHORT, "tuple", *self._classes, *self.declared)
            dotted = "an outside type goes by its dotted name, such as `decimal.Decimal`"
            hint = self._report.suggest(name, known, dotted)
        return _BadType(name, f"unknown type `{name}`", hint)


def _expression(text: str) -> ast.expr:
    if len(text) > MAX_LENGTH or text.count("|") + text.count(".") > 100:
        raise _BadType("", f"this type is past the limit of {MAX_LENGTH} characters or 100 parts")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        hint = "spell it as Python does, such as `list[int]` or `str | None`"
        raise _BadType("", f"`{text}` is not a type", hint) from None


def _name(node: ast.expr) -> str:
    inner = node
    while isinstance(inner, ast.Attribute):
        inner = inner.value
    if not isinstance(inner, ast.Name):
        hint = "types are names, `A | B` and `name[...]`"
        raise _BadType("", "this is not a type that a catalog can declare", hint)
    name = ast.unparse(node)
    if name in ("typing.Optional", "typing.Union"):
        return name.removeprefix("typing.")
    return _SHORT.get(name, name)


def _choice(node: ast.expr) -> object:
    negative = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub)
    inner = node.operand if isinstance(node, ast.UnaryOp) and negative else node
    if isinstance(inner, ast.Constant) and isinstance(inner.value, int):
        return -inner.value if negative else inner.value
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    hint = f'did you mean `"{node.id}"`?' if isinstance(node, ast.Name) else ""
    raise _BadType("", "`Literal` holds quoted text, whole numbers, True and False", hint)
