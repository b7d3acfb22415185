"""Following a hand-written constructor, to see what it stores and what text it makes.

The code is read, not run. Each expression becomes one of the small classes below.
"""

import ast
import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias


@dataclass(frozen=True)
class Value:
    value: object


@dataclass(frozen=True)
class Parameter:
    name: str


@dataclass(frozen=True)
class Template:
    """Text, with the constructor's parameters as placeholders."""

    text: str


@dataclass(frozen=True)
class ClassTemplate:
    """`self.NAME.format(...)`, where each subclass may have its own NAME."""

    name: str


@dataclass(frozen=True)
class Rest:
    """What `*args` or `**kwargs` holds: the caller's own, or those that a child passed."""

    parameter: str | None
    named: tuple[tuple[str, "Term"], ...] = ()


# None is an expression that does more than store and format.
Term: TypeAlias = Value | Parameter | Template | ClassTemplate | Rest | None


class Unfollowable(Exception):
    """The code does more than a catalog can say."""


@dataclass
class Construction:
    signature: inspect.Signature
    annotations: dict[str, ast.expr | None]
    stored: dict[str, Term] = field(default_factory=dict)
    # What reaches the builtin base; None if its constructor is never called.
    args: list[Term] | None = None
    # What `__str__` returns, if a class of the module defines it.
    text: Term = None


def follow(cls: type, is_own: Callable[[type], bool]) -> Construction:
    init = _method(cls.__mro__, "__init__", is_own)
    if init is None:
        raise Unfollowable
    arguments = _definition(vars(init)["__init__"]).args
    declared = [*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs, arguments.kwarg]
    signature = inspect.signature(vars(init)["__init__"])
    parameters = list(signature.parameters.values())[1:]
    made = Construction(
        signature.replace(parameters=parameters), {a.arg: a.annotation for a in declared if a}
    )
    scope: dict[str, Term] = {
        p.name: Rest(p.name) if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) else Parameter(p.name)
        for p in parameters
    }
    follower = _Follower(cls, is_own, made)
    follower.run(init, scope)
    owner = next(each for each in cls.__mro__ if "__str__" in vars(each))
    if is_own(owner):
        # One that cannot be followed goes to a mixin, and the rest is still of use.
        match _statements(vars(owner)["__str__"]):
            case [ast.Return(value=ast.expr() as value)]:
                made.text = follower.term(value, {}, owner)
    return made


def as_template(term: Term) -> str | None:
    match term:
        case Template(text):
            return text
        case Parameter(name):
            return f"{{{name}}}"
        case Value(str() as text):
            return text.replace("{", "{{").replace("}", "}}")
    return None


class _Follower:
    def __init__(self, cls: type, is_own: Callable[[type], bool], made: Construction) -> None:
        self._cls = cls
        self._is_own = is_own
        self._made = made

    def run(self, owner: type, scope: dict[str, Term]) -> None:
        for statement in _statements(vars(owner)["__init__"]):
            match statement:
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, self.term(value, scope, owner), scope)
                case ast.Expr(ast.Call(ast.Attribute(base, "__init__")) as call):
                    self._call_base(owner, base, call, scope)
                case ast.Pass():
                    pass
                case _:
                    raise Unfollowable

    def term(self, node: ast.expr, scope: Mapping[str, Term], owner: type) -> Term:
        match node:
            case ast.Constant(value):
                return Value(value)
            case ast.Name(name) if name in scope:
                return scope[name]
            case ast.Name(name):
                known = vars(inspect.getmodule(vars(owner).get("__init__", owner)))
                return Value(known[name]) if name in known else None
            case ast.Attribute(ast.Name("self"), name):
                return self._made.stored.get(name)
            case ast.JoinedStr(parts):
                pieces = [self._piece(part, scope, owner) for part in parts]
                return None if None in pieces else Template("".join(map(str, pieces)))
            case ast.Call(ast.Attribute(ast.Attribute(ast.Name("self"), name), "format"), []):
                given = [(each.arg, self.term(each.value, scope, owner)) for each in node.keywords]
                is_direct = all(t == Parameter(k) if k else _is_direct(t) for k, t in given)
                return ClassTemplate(name) if is_direct else None
        return None

    def _piece(self, part: ast.expr, scope: Mapping[str, Term], owner: type) -> str | None:
        if not isinstance(part, ast.FormattedValue):
            return as_template(self.term(part, scope, owner))
        term = self.term(part.value, scope, owner)
        spec = as_template(self.term(part.format_spec, {}, owner)) if part.format_spec else ""
        ending = (f"!{chr(part.conversion)}" if part.conversion > 0 else "") + (
            (spec and f":{spec}") or ""
        )
        if spec is None or (ending and not isinstance(term, Parameter)):
            return None
        if isinstance(term, Value):
            return as_template(Value(str(term.value)))
        return f"{{{term.name}{ending}}}" if isinstance(term, Parameter) else as_template(term)

    def _assign(self, target: ast.expr, term: Term, scope: dict[str, Term]) -> None:
        match target:
            case ast.Name(name):
                scope[name] = term
            case ast.Attribute(ast.Name("self"), name):
                self._made.stored[name] = term
            case _:
                raise Unfollowable

    def _call_base(
        self, owner: type, base: ast.expr, call: ast.Call, scope: dict[str, Term]
    ) -> None:
        nodes, later = call.args, self._cls.__mro__[self._cls.__mro__.index(owner) + 1 :]
        if not isinstance(base, ast.Call):
            named = ast.unparse(base).rpartition(".")[2]
            nodes, later = nodes[1:], next((c.__mro__ for c in later if c.__name__ == named), ())
        args = [
            self.term(getattr(n, "value", n) if isinstance(n, ast.Starred) else n, scope, owner)
            for n in nodes
        ]
        keywords: dict[str, Term] = {}
        rest = None
        for each in call.keywords:
            term = self.term(each.value, scope, owner)
            if each.arg:
                keywords[each.arg] = term
            elif isinstance(term, Rest):
                rest, keywords = term.parameter, keywords | dict(term.named)
            else:
                raise Unfollowable
        parent = _method(later, "__init__", self._is_own)
        if parent is None:
            self._made.args = args
        else:
            self.run(parent, _bind(vars(parent)["__init__"], args, keywords, rest))


def _is_direct(term: Term) -> bool:
    return isinstance(term, Rest) and all(each == Parameter(name) for name, each in term.named)


def _bind(
    function: Any, args: list[Term], keywords: dict[str, Term], rest: str | None
) -> dict[str, Term]:
    signature = inspect.signature(function)
    try:
        given = signature.bind(None, *args, **keywords).arguments
    except TypeError:
        raise Unfollowable from None
    scope: dict[str, Term] = {}
    for name, parameter in list(signature.parameters.items())[1:]:
        if parameter.kind is parameter.VAR_KEYWORD:
            scope[name] = Rest(rest, tuple(given.get(name, {}).items()))
        elif parameter.kind is parameter.VAR_POSITIONAL:
            scope[name] = given[name][0] if len(given.get(name, ())) == 1 else None
        elif isinstance(given.get(name), Rest) or (rest and name not in given):
            raise Unfollowable  # The caller's other arguments may fill it.
        else:
            scope[name] = given[name] if name in given else Value(parameter.default)
    return scope


def _method(classes: tuple[type, ...], name: str, is_own: Callable[[type], bool]) -> type | None:
    """The class that defines it; None for a builtin one."""
    owner = next((each for each in classes if name in vars(each)), None)
    if owner is None or not (is_own(owner) or owner.__module__ == "builtins"):
        raise Unfollowable
    return owner if is_own(owner) else None


def _definition(function: Callable[..., Any]) -> ast.FunctionDef:
    try:
        node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    except (OSError, TypeError, SyntaxError):
        # There is no source to read, as for a dataclass or a C extension.
        raise Unfollowable from None
    if not isinstance(node, ast.FunctionDef) or node.decorator_list or not node.args.args:
        raise Unfollowable
    return node


def _statements(function: Callable[..., Any]) -> list[ast.stmt]:
    node = _definition(function)
    return node.body[1:] if ast.get_docstring(node) else node.body
