"""Following a hand-written constructor, to see what it stores and what text it makes.

The code is read, not run. Each expression becomes one of the small classes below.
"""

import ast
import dataclasses
import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from string import Formatter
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


@dataclass(frozen=True)
class Computed:
    """An expression that does more than store and format."""

    source: str


Term: TypeAlias = Value | Parameter | Template | ClassTemplate | Rest | Computed | None

_PERCENT = re.compile(r"%(?:%|[srd])|[^%]+|%")


class Unfollowable(Exception):
    """The code does more than a catalog can say."""


@dataclass
class Construction:
    # The class whose `__init__` it is.
    owner: type
    parameters: list[inspect.Parameter]
    annotations: dict[str, str]
    stored: dict[str, Term] = field(default_factory=dict)
    # The comment on each attribute.
    docs: dict[str, str] = field(default_factory=dict)
    # What the constructors of its ancestors get, by parameter.
    passed: dict[str, Term] = field(default_factory=dict)
    # The text that takes a parameter's place when that is None.
    if_none: dict[str, str] = field(default_factory=dict)
    # The parameters that a dataclass or attrs keeps out of the repr.
    unshown: set[str] = field(default_factory=set)
    # What reaches the builtin base; None if its constructor is never called.
    args: list[Term] | None = None
    # What `__str__` returns, if a class of the module defines it.
    text: Term = None


def follow(cls: type, is_own: Callable[[type], bool]) -> Construction:
    init = _method(cls.__mro__, "__init__", is_own)
    if init is None:
        raise Unfollowable
    parameters = list(inspect.signature(vars(init)["__init__"]).parameters.values())[1:]
    if declared := declared_fields(init):
        parameters = [_with_default(each, declared.get(each.name)) for each in parameters]
        hints = {
            p.name: _spelt_hint(p.annotation) for p in parameters if p.annotation is not p.empty
        }
    else:
        nodes = ast.walk(_definition(vars(init)["__init__"]).args)
        typed = [(node.arg, node.annotation) for node in nodes if isinstance(node, ast.arg)]
        hints = {name: ast.unparse(hint) for name, hint in typed if hint}
    made = Construction(init, parameters, hints)
    scope: dict[str, Term] = {
        p.name: Rest(p.name) if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) else Parameter(p.name)
        for p in parameters
    }
    follower = _Follower(cls, is_own, made)
    follower.run(init, scope)
    owner = next(each for each in cls.__mro__ if "__str__" in vars(each))
    # One that cannot be followed goes to a mixin, and the rest is still of use.
    if is_own(owner) and (returned := returned_by(vars(owner)["__str__"])):
        text = follower.term(ast.parse(returned, mode="eval").body, {}, owner)
        made.text = text if as_template(text) or isinstance(text, ClassTemplate) else None
    is_usual = is_own(owner) or owner in (BaseException, KeyError)
    if not is_usual and (owner.__module__ != "builtins" or len(made.args or parameters) > 1):
        raise Unfollowable  # That base has its own use for the arguments, as OSError has.
    return made


def returned_by(function: Any) -> str | None:
    """The expression of a function that does nothing but return it."""
    match _statements(function):
        case [ast.Return(value=ast.expr() as value)]:
            return ast.unparse(value)
    return None


def declared_fields(cls: type) -> dict[str, Any]:
    """By parameter, the fields from which `dataclass` or attrs wrote the class's `__init__`."""
    own = vars(cls)
    code = getattr(own.get("__init__"), "__code__", None)
    if code is None or not code.co_filename.startswith("<"):
        return {}
    if dataclasses.is_dataclass(cls):
        return {each.name: each for each in dataclasses.fields(cls) if each.init}
    return {each.name.lstrip("_"): each for each in own.get("__attrs_attrs__", ()) if each.init}


def _with_default(parameter: inspect.Parameter, declared: Any) -> inspect.Parameter:
    if declared is None or getattr(declared, "converter", None):
        raise Unfollowable
    factory = getattr(declared, "default_factory", getattr(declared.default, "factory", None))
    return parameter.replace(default=factory()) if factory in (list, dict, set) else parameter


def _spelt_hint(hint: object) -> str:
    if isinstance(hint, type):
        return f"{hint.__module__}.{hint.__qualname__}".removeprefix("builtins.")
    return str(hint)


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
        if declared := declared_fields(owner):
            self._made.stored |= {each.name: scope[name] for name, each in declared.items()}
            self._made.unshown |= {name for name, each in declared.items() if not each.repr}
            return
        init = vars(owner)["__init__"]
        self._run(_statements(init), scope, owner)
        self._made.docs |= _comments(init)

    def _run(self, statements: list[ast.stmt], scope: dict[str, Term], owner: type) -> None:
        for statement in statements:
            match statement:
                case ast.Assign([ast.Attribute(ast.Name("self"), "args")], ast.Tuple(items)):
                    self._made.args = [self.term(item, scope, owner) for item in items]
                case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                    self._assign(target, self.term(value, scope, owner), scope)
                case ast.Expr(ast.Call(ast.Attribute(base, "__init__")) as call):
                    self._call_base(owner, base, call, scope)
                case ast.If(ast.Compare(ast.Name(name), [ast.Is()], [ast.Constant(None)])):
                    self._if_none(name, statement, scope, owner)
                case ast.Pass() | ast.Expr(ast.Constant()):
                    pass
                case _:
                    raise Unfollowable

    def _if_none(self, name: str, branch: ast.If, scope: dict[str, Term], owner: type) -> None:
        match scope.get(name), branch.body, branch.orelse:
            case (Value() | Template()) as known, body, otherwise:
                self._run(body if known == Value(None) else otherwise, scope, owner)
            case Parameter(field), [ast.Assign([ast.Name(same)], ast.Constant(str(text)))], [] if (
                same == name
            ):
                self._made.if_none[field], scope[name] = text, Template(f"{{{field}}}")
            case _:
                raise Unfollowable

    def term(self, node: ast.expr, scope: Mapping[str, Term], owner: type) -> Term:
        return self._known_term(node, scope, owner) or Computed(ast.unparse(node))

    def _known_term(self, node: ast.expr, scope: Mapping[str, Term], owner: type) -> Term:
        match _as_f_string(node):
            case ast.Constant(value):
                return Value(value)
            case ast.Name(name) if name in scope:
                return scope[name]
            case ast.Name(name):
                known = getattr(vars(owner).get("__init__"), "__globals__", {})
                return Value(known[name]) if name in known else None
            case ast.Attribute(ast.Name("self"), name):
                return self._made.stored.get(name)
            case ast.JoinedStr(parts):
                pieces = [self._piece(part, scope, owner) for part in parts]
                return None if None in pieces else Template("".join(map(str, pieces)))
            case ast.Call(
                ast.Attribute(ast.Attribute(ast.Name("self"), name), "format"), [], named
            ):
                given = [(each.arg, self.term(each.value, scope, owner)) for each in named]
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
            bound = _bind(vars(parent)["__init__"], args, keywords, rest)
            self._made.passed = bound | self._made.passed
            self.run(parent, bound)


def _as_f_string(node: ast.expr) -> ast.expr:
    """The other ways to make text, in the one form that is followed."""
    parts: list[ast.expr] = []
    match node:
        case ast.Call(ast.Name("str" | "repr" as function), [value], []):
            parts = [ast.FormattedValue(value, ord("r") if function == "repr" else -1)]
        case ast.BinOp(left, ast.Add(), right) if _is_text(left) or _is_text(right):
            parts = [ast.FormattedValue(each, -1) for each in (left, right)]
        case ast.BinOp(ast.Constant(str(form)), ast.Mod(), right):
            values = iter(right.elts if isinstance(right, ast.Tuple) else [right])
            for piece in _PERCENT.findall(form):
                if piece == "%%" or piece[0] != "%":
                    parts.append(ast.Constant(piece.replace("%%", "%")))
                elif piece != "%" and (given := next(values, None)):
                    parts.append(ast.FormattedValue(given, ord("r") if piece == "%r" else -1))
                else:
                    return node
        case ast.Call(ast.Attribute(ast.Constant(str(form)), "format"), args, keywords):
            named = {str(n): each for n, each in enumerate(args)}
            named |= {str(each.arg): each.value for each in keywords}
            numbers = map(str, range(len(form)))
            for text, name, spec, conversion in Formatter().parse(form):
                parts.append(ast.Constant(text))
                if name is not None:
                    if (given := named.get(name or next(numbers))) is None:
                        return node
                    mark = ord(conversion) if conversion else -1
                    parts.append(ast.FormattedValue(given, mark, ast.Constant(spec or "")))
    return ast.JoinedStr(parts) if parts else node


def _is_text(node: ast.expr) -> bool:
    is_string = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return is_string or isinstance(_as_f_string(node), ast.JoinedStr)


def _comments(function: Callable[..., Any]) -> dict[str, str]:
    """What Sphinx takes for an attribute's doc: `#:` above or beside it, or a string below."""
    pattern = r'((?:^ *#:.*\n)*) *self\.(\w+)\b[^\n#]*(#:.*)?(?:\n *"""([^"]*)""")?'
    found = re.findall(pattern, inspect.getsource(function), re.MULTILINE)
    docs = {
        name: above or beside or below
        for above, name, beside, below in found
        if above or beside or below
    }
    return {name: re.sub(r"(?m)^ *(#: ?)?", "", text).strip() for name, text in docs.items()}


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
        # There is no source to read, as for a C extension.
        raise Unfollowable from None
    if not isinstance(node, ast.FunctionDef) or not node.args.args:
        raise Unfollowable
    if any(ast.unparse(each) != "property" for each in node.decorator_list):
        raise Unfollowable
    return node


def _statements(function: Callable[..., Any]) -> list[ast.stmt]:
    node = _definition(function)
    return node.body[1:] if ast.get_docstring(node) else node.body
