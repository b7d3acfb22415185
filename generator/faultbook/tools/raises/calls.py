"""What it raises and gives to use a value: to call, await or enter it, or to read its attribute."""

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from faultbook.tools.raises import values as v
from faultbook.tools.raises.catching import convert, split
from faultbook.tools.raises.flow import Flow
from faultbook.tools.raises.static import ANY, Static
from faultbook.tools.raises.values import (
    NOTHING,
    UNKNOWN,
    Class,
    Error,
    Frame,
    Function,
    Instance,
    Outside,
    Pending,
    Raised,
    Value,
    Values,
    Wrapped,
    only,
    union,
)

# Past these, a function's callers share one frame, and an argument is taken as unknown.
MAX_FRAMES = 200
MAX_HANDED = 16
# Owns what the special methods and the properties of all classes raise, by their names.
IMPLICIT = "<implicit>"
ANY_PROPERTY = "<property>"


class Argument(NamedTuple):
    """`key` is its keyword, or None by position, or `*` if it may fill any parameter."""

    key: str | None
    values: Values
    static: Static = ANY


class Call(NamedTuple):
    node: ast.AST
    arguments: Sequence[Argument] = ()
    is_decorator: bool = False

    @property
    def given(self) -> Values:
        return union(each.values for each in self.arguments)


class Calls(ABC):
    def __init__(self, flow: Flow, frame: Frame) -> None:
        self.flow, self.frame, self.program = flow, frame, flow.program
        self.static = flow.program.types.of
        self.raised: list[Raised] = []
        # What the functions of the latest call may put into the containers that they are handed.
        self.stored = NOTHING

    def emit(self, node: ast.AST, names: frozenset[str], via: Frame | None = None) -> None:
        if names:
            self.raised.append(Raised(self.frame, node, names, via))

    def unresolved(self, node: ast.AST) -> Values:
        self.emit(node, frozenset([v.ANYTHING]))
        return only(UNKNOWN)

    def on_any_class(self, node: ast.AST, *names: str) -> None:
        """The class is not known here, which matters if these raise on some class of the code."""
        if any(self.flow.read(IMPLICIT, name) for name in names):
            self.unresolved(node)

    def or_unknown(self, values: Values) -> Values:
        """Something is called or raised here, so if no value is found, it is an unknown one."""
        return values if values or not self.flow.is_settled() else only(UNKNOWN)

    def thrown_in(self, node: ast.AST) -> list[Raised]:
        return [Raised(self.frame, node, frozenset([v.THROWN]))]

    @contextmanager
    def apart(self) -> Iterator[list[Raised]]:
        """Keeps what a block raises out of the frame's own list."""
        outer, self.raised = self.raised, []
        yield self.raised
        self.raised = outer

    def call(self, callees: Values, call: Call) -> Values:
        return NOTHING.union(*[self._call(callee, call) for callee in callees])

    @abstractmethod
    def call_outside(self, name: str, call: Call) -> Values: ...

    def method(self, owners: Values, name: str, node: ast.AST, *given: Values) -> Values:
        """Call a special method on those that have it."""
        if not owners or name not in self.program.member_names:
            return NOTHING
        if v.UNTYPED in owners:
            self.on_any_class(node, name)
        if not (instances := [each for each in owners if type(each) is Instance]):
            return NOTHING
        methods = self.attribute(frozenset(instances), name, node)
        own = frozenset(each for each in methods if not isinstance(each, Outside))
        return self.call(own, Call(node, [Argument(None, values) for values in given]))

    def throw(self, values: Values, node: ast.AST) -> None:
        """Raise these errors, classes of errors or groups of them."""
        made = self.call(frozenset(map(Class, v.class_names(values))), Call(node))
        sets = {"": values | made, v.GROUPED: v.tagged("group", values)}
        errors = [(mark, e.name) for mark in sets for e in sets[mark] if isinstance(e, Error)]
        if UNKNOWN in union(sets.values()) or (not errors and self.flow.is_settled()):
            self.unresolved(node)
        followed = (mark + name for mark, name in errors if self.program.is_followed(name))
        self.emit(node, frozenset(followed))

    def consume(self, values: Values, node: ast.AST, *, awaited: bool) -> Values:
        """Await, or iterate over. What is not pending stands for its own result or items."""
        found = {*values}
        for value in values:
            if not isinstance(pending := v.core(value), Pending) or v.MANAGER in v.wrappers(value):
                continue
            if pending.is_awaited == awaited:
                names = self.flow.read(pending.frame, "<raises>")
                raised = [Raised(self.frame, node, names, pending.frame)]
                self.raised += self._leave_all(v.wrappers(value), raised, node)
                found.discard(value)
                found |= self.flow.read(pending.frame, "<result>")
        return frozenset(found)

    def iterate(self, values: Values, node: ast.AST, *, is_async: bool = False) -> Values:
        if not values:
            return NOTHING
        # Python indexes what has no `__iter__`.
        indexed = frozenset(each for each in values if not self.defines(each, "__iter__"))
        values |= self.method(indexed, "__getitem__", node)
        values |= self.method(values, "__aiter__" if is_async else "__iter__", node)
        items = self.method(values, "__anext__" if is_async else "__next__", node)
        items = self.consume(items, node, awaited=True) if is_async else items
        return items | self.consume(values, node, awaited=False)

    def enter(self, managers: Values, node: ast.AST) -> Values:
        """What `with` gives."""
        results = self.method(managers, "__enter__", node)
        results |= self.consume(self.method(managers, "__aenter__", node), node, awaited=True)
        for manager in managers:
            if isinstance(pending := v.core(manager), Pending) and v.MANAGER in v.wrappers(manager):
                results |= self.flow.read(pending.frame, "<result>")
            elif not isinstance(manager, Instance):
                results |= {manager}
        return results

    def exit(self, managers: Values, raised: list[Raised], node: ast.AST) -> None:
        """Raise what comes out of one of these managers, given what its block raises."""
        errors = self.caught(raised)
        for manager in managers:
            guards = only(manager)
            if isinstance(manager, Instance) and self._has_own_exit(manager.name):
                results = self.method(guards, "__aexit__", node, NOTHING, errors)
                results = self.consume(results, node, awaited=True)
                guards = self.or_unknown(
                    results | self.method(guards, "__exit__", node, NOTHING, errors)
                )
            for guard in guards:
                self.raised += self._leave(guard, raised, node)

    def suppress(self, kinds: Values) -> Values:
        """A manager that stops these classes. If they are not all known, it may stop none."""
        if UNKNOWN in kinds:
            return only(v.OPAQUE)
        return only(v.Suppress(v.class_names(kinds))) if kinds else NOTHING

    def caught(self, raised: list[Raised]) -> Values:
        return frozenset(
            UNKNOWN if name in (v.ANYTHING, v.THROWN) else Error(name.removeprefix(v.GROUPED))
            for name in v.names_in(raised)
        )

    def attribute(self, owners: Values, name: str, node: ast.AST, how: str = "") -> Values:
        """Its values on these instances and classes. A property is called."""
        program, found = self.program, set[Value]()
        if not name.startswith("__"):
            self.method(owners, "__getattribute__", node)
            if v.UNTYPED in owners:
                self.on_any_class(node, name, "__getattr__")
        for owner in owners:
            if not isinstance(owner, Instance | Error | Class):
                continue
            way = how or ("below" if isinstance(owner, Instance) else "itself")
            givers, stores = program.givers(owner.name, name, way), program.stores(owner.name, name)
            for giver in givers:
                if giver not in program.members:
                    found.add(Outside(f"{giver}.{name}"))
                    continue
                for value in self.flow.read(giver, name):
                    found |= self._bind(value, owner, node)
            definitions = (program.members.get(giver, {}).get(name) for giver in givers)
            if givers and not how and program.abstract.issuperset(definitions):
                found.add(UNKNOWN)
            found.update(*(self.flow.read(store, f".{name}") for store in stores))
            if not givers and not stores and not name.startswith("__"):
                found |= self.method(only(owner), "__getattr__", node)
        return frozenset(found)

    def defines(self, owner: Value, name: str) -> bool:
        return type(owner) is Instance and bool(self.program.givers(owner.name, name, "itself"))

    def _has_own_exit(self, name: str) -> bool:
        givers = (self.program.givers(name, each, "below") for each in ("__exit__", "__aexit__"))
        return any(giver in self.program.members for each in givers for giver in each)

    def _leave(self, manager: Value, raised: list[Raised], node: ast.AST) -> list[Raised]:
        match manager:
            case v.Boundary(name):
                return convert(self.program, name, raised, self.frame, node)
            case v.Suppress(names):
                return split(self.program, raised, names, opens_groups=False)[1]
            case Wrapped() if isinstance(pending := v.core(manager), Pending):
                resumed = self.flow.resume(pending.frame, raised)
                return self._leave_all(v.wrappers(manager), resumed, node)
        return raised

    def _leave_all(
        self, outer_first: list[Value], raised: list[Raised], node: ast.AST
    ) -> list[Raised]:
        for manager in reversed(outer_first):
            raised = self._leave(manager, raised, node)
        return raised

    def _bind(self, value: Value, owner: Instance | Error | Class, node: ast.AST) -> Values:
        match value:
            case Function(function, parent, None) if not isinstance(owner, Class):
                return only(Function(function, parent, owner))
            case Wrapped(v.STATIC_METHOD, inner):
                return only(inner)
            case Wrapped(v.CLASS_METHOD, Function(function, parent)):
                return only(Function(function, parent, Class(owner.name)))
            case Wrapped(v.PROPERTY, inner) if not isinstance(owner, Class):
                return self.call(self._bind(inner, owner, node), Call(node))
            case Wrapped(by, inner):
                return v.wrap(by, self._bind(inner, owner, node))
            case Instance(name) if self.program.givers(name, "__get__", "below"):
                return self.method(only(value), "__get__", node, only(owner))
        return only(value)

    def _call(self, callee: Value, call: Call) -> Values:
        match callee:
            case Function():
                return self._call_function(callee, call)
            case Outside(name):
                return self.call_outside(name, call)
            case Class(name):
                return self._construct(name, call)
            case Instance():
                methods = self.attribute(only(callee), "__call__", call.node)
                return self.call(frozenset(m for m in methods if type(m) is not Instance), call)
            case _ if isinstance(v.core(callee), v.Boundary | Pending):
                is_manager = isinstance(callee, v.Boundary) or v.MANAGER in v.wrappers(callee)
                return v.wrap(callee, call.given) if is_manager else NOTHING
            case Wrapped(by, inner):
                with self.apart() as raised:
                    results = self._call(inner, call)
                self.raised += self._leave(by, raised, call.node)
                later = frozenset(each for each in results if isinstance(v.core(each), Pending))
                return (results - later) | v.wrap(by, later)
            case v.UNKNOWN:
                return self.call_outside("", call) | self.unresolved(call.node)
        return NOTHING

    def _call_function(self, function: Function, call: Call) -> Values:
        node, flow, spec = function.node, self.flow, function.node.args
        scope = flow.scope(function.parent.module, node)
        arguments = [Argument(None, only(function.receiver))] if function.receiver else []
        given, filled = _bound(
            [*arguments, *call.arguments],
            [each.arg for each in (*spec.posonlyargs, *spec.args)],
            [each.arg for each in spec.kwonlyargs],
            [each.arg for each in (spec.vararg, spec.kwarg) if each],
        )
        for name in defaults(spec).keys() & scope.open_names - filled:
            given[name] = given.get(name, NOTHING) | flow.read((node, function.parent), name)
        given = {name: _handed(given[name], call) for name in given.keys() & scope.open_names}
        # Calls share a frame if they hand over the same errors, and no function of their own.
        errors = [(name, each) for name in given for each in given[name] if self._is_key(each)]
        has_code = any(type(e) in _CODE for values in given.values() for e in values)
        key = frozenset(errors), has_code and call.node
        is_free = len(flow.frames[node]) < MAX_FRAMES or (function.parent, key) in flow.frames[node]
        frame = flow.frame(node, function.parent, key if is_free else None)
        for name, values in given.items():
            flow.write(frame, name, values)
        flow.run_now(frame)
        self.stored |= flow.read(frame, "<stored>")
        if scope.is_generator or isinstance(node, ast.AsyncFunctionDef):
            return only(Pending(frame, not scope.is_generator))
        self.emit(call.node, flow.read(frame, "<raises>"), frame)
        return flow.read(frame, "<result>")

    def _is_key(self, value: Value) -> bool:
        is_helper = type(value) is Outside and self.program.symbols.member(value.name)
        return type(value) in (Error, Class, Value) or bool(is_helper)

    def _construct(self, name: str, call: Call) -> Values:
        program = self.program
        made = Error(name) if program.is_exception(name) else Instance(name)
        if name not in program.members:
            return v.tag("group", call.given) if name.endswith("ExceptionGroup") else only(made)
        if (metaclass := program.types.metaclass(name)) in program.members:
            self.method(only(Instance(metaclass)), "__call__", call.node)
        for each in program.types.mro(name):
            self.call(self.flow.read(each, "<factories>"), Call(call.node))
        for method in ("__new__", "__init__", "__post_init__", *program.hooks(name, True)):
            for giver in program.givers(name, method, "itself") & program.members.keys():
                methods = union(
                    self._bind(m, made, call.node) for m in self.flow.read(giver, method)
                )
                self.call(methods, call if method in ("__new__", "__init__") else Call(call.node))
        for field, values in _bound(call.arguments, program.fields(name), [], [])[0].items():
            for store in program.stores(name, field):
                self.flow.write(store, f".{field}", values)
        return only(made)


_CODE = (Function, Wrapped, Pending, v.Boundary, v.Suppress)


def defaults(spec: ast.arguments) -> dict[str, ast.expr]:
    positional = zip([*spec.posonlyargs, *spec.args][::-1], spec.defaults[::-1], strict=False)
    pairs = [*positional, *zip(spec.kwonlyargs, spec.kw_defaults, strict=True)]
    return {parameter.arg: default for parameter, default in pairs if default}


def _handed(values: Values, call: Call) -> Values:
    """What a parameter gets. Other callers may pass other functions, so a hook is never known."""
    errors = frozenset(each for each in values if type(each) is Error)
    if len(values) - len(errors) > MAX_HANDED:
        return errors | {UNKNOWN}
    return (
        values | {UNKNOWN} if not call.is_decorator and any(map(v.is_function, values)) else values
    )


def _bound(
    arguments: Sequence[Argument], positional: list[str], keywords: list[str], rest: list[str]
) -> tuple[dict[str, Values], set[str]]:
    """The values that each parameter may get, and those that surely get one."""
    given: dict[str, Values] = {}
    free, filled = [*positional], set[str]()
    for key, values, _ in arguments:
        if key == "*":
            names = [*free, *keywords, *rest]
        elif key is None:
            names = [free.pop(0)] if free else rest[:1]
        else:
            names = [key] if key in positional or key in keywords else rest[-1:]
        filled.update(names if key != "*" else ())
        for name in names if values else ():
            given[name] = given.get(name, NOTHING) | values
    return given, filled
