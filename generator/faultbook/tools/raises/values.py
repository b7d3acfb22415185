"""What an expression may come to, as far as that decides which errors are raised.

A container is not told from its items: a table of functions is each of those functions.
"""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from faultbook.tools.modules import Module

# Among the names of raised errors: whatever unresolved code raises, and whatever is thrown in
# at a `yield`. An error inside an exception group has `GROUPED` before its name.
ANYTHING, THROWN, GROUPED = "?", "!", "*"

Definition = ast.FunctionDef | ast.AsyncFunctionDef


class Entry(ast.AST):
    """Stands for code that calls a function from outside, through its decorators."""

    def __init__(self, function: Definition) -> None:
        self.function, self.name = function, function.name


@dataclass(eq=False)
class Frame:
    """A body of code, with its variables. A function has one for each way that it is called."""

    module: Module
    node: ast.AST
    parent: "Frame | None"
    name: str
    raised: list["Raised"] = field(default_factory=list)


class Raised(NamedTuple):
    """Errors that arise at a place in a frame: from the frame `via`, or else at that place."""

    frame: Frame
    node: ast.AST
    names: frozenset[str]
    via: Frame | None = None


class _Interned(type):
    """Equal values are one object, which makes sets of them several times quicker."""

    if not TYPE_CHECKING:
        __call__ = cache(type.__call__)


class Value(metaclass=_Interned):
    """By itself, a value that the code does not show."""


class Untyped(Value):
    """Goes with an unknown value that has no type either, and so may be of any class."""


@dataclass(eq=False)
class Outside(Value):
    """A function or an object of a library, or a helper of the catalog."""

    name: str


@dataclass(eq=False)
class Class(Value):
    name: str


@dataclass(eq=False)
class Instance(Value):
    """Of one of the code's classes, or of any class below it."""

    name: str


@dataclass(eq=False)
class Error(Value):
    """An exception of exactly this class."""

    name: str


@dataclass(eq=False)
class Function(Value):
    node: Definition | ast.Lambda
    parent: Frame
    receiver: Value | None


@dataclass(eq=False)
class Pending(Value):
    """A generator or something to await, whose errors come out where it is consumed."""

    frame: Frame
    is_awaited: bool


@dataclass(eq=False)
class Boundary(Value):
    """By the name of a boundary, or of the error that `context` makes."""

    name: str


@dataclass(eq=False)
class Suppress(Value):
    names: frozenset[str]


@dataclass(eq=False)
class Wrapped(Value):
    """A function, or what it leaves pending, under a decorator such as `property` or a boundary."""

    by: Value
    inner: Value


@dataclass(eq=False)
class Tagged(Value):
    """An argument of `Depends`, of `responses` or of an exception group."""

    tag: str
    inner: Value


Values = frozenset[Value]
NOTHING: Values = frozenset()
UNKNOWN, UNTYPED = Value(), Untyped()
OPAQUE = Outside("")
PROPERTY, CLASS_METHOD, STATIC_METHOD = map(Outside, ("property", "classmethod", "staticmethod"))
MANAGER = Outside("contextmanager")


def only(*values: Value) -> Values:
    return frozenset(values)


def union(sets: Iterable[Values]) -> Values:
    return NOTHING.union(*sets)


def wrap(by: Value, values: Values) -> Values:
    # Wrapping a value twice alike changes nothing, and in a loop it would never end.
    return frozenset(value if by in wrappers(value) else Wrapped(by, value) for value in values)


def wrappers(value: Value) -> list[Value]:
    return [value.by, *wrappers(value.inner)] if isinstance(value, Wrapped) else []


def core(value: Value) -> Value:
    return core(value.inner) if isinstance(value, Wrapped) else value


def is_function(value: Value) -> bool:
    return isinstance(core(value), Function)


def tag(name: str, values: Values) -> Values:
    return frozenset(each if isinstance(each, Tagged) else Tagged(name, each) for each in values)


def tagged(name: str, values: Values) -> Values:
    return frozenset(each.inner for each in values if isinstance(each, Tagged) and each.tag == name)


def class_names(values: Values) -> frozenset[str]:
    return frozenset(each.name for each in values if isinstance(each, Class))


def names_in(raised: list[Raised]) -> frozenset[str]:
    return frozenset[str]().union(*(each.names for each in raised))


def keeping(raised: list[Raised], names: frozenset[str]) -> list[Raised]:
    return [each._replace(names=kept) for each in raised if (kept := each.names & names)]
