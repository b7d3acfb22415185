"""Calls of code that is not read: libraries, and the catalog's own helpers.

A library is taken to raise none of the errors that are followed. It calls the functions and
consumes the generators that it is handed, and what it returns may hold any of its other arguments.
"""

import ast
import builtins
from functools import cache
from importlib.util import find_spec

from faultbook.tools.raises import values as v
from faultbook.tools.raises.calls import ANY_PROPERTY, Argument, Call, Calls
from faultbook.tools.raises.values import (
    NOTHING,
    OPAQUE,
    UNKNOWN,
    Class,
    Error,
    Instance,
    Outside,
    Pending,
    Values,
    only,
    union,
)

_WRAPPERS = {
    **dict.fromkeys(("property", "cached_property", "abstractproperty"), v.PROPERTY),
    **dict.fromkeys(("contextmanager", "asynccontextmanager"), v.MANAGER),
    "classmethod": v.CLASS_METHOD,
    "staticmethod": v.STATIC_METHOD,
}
# Methods that keep their arguments in their object.
STORING = {
    *("add", "append", "appendleft", "extend", "insert", "put", "put_nowait", "register"),
    *("set_exception", "set_result", "setdefault", "update"),
}
# These pass their arguments on, or look at them, and neither call nor consume them.
_PASSIVE = (STORING - {"extend", "update"}) | {
    *("aclosing", "callable", "cast", "closing", "copy", "discard", "get", "getattr", "hasattr"),
    *("id", "include_router", "iscoroutinefunction", "isinstance", "issubclass", "len"),
    *("nullcontext", "pop", "remove", "setattr", "signature", "super", "type"),
}
_ORDERING = {"builtins.sorted", "builtins.min", "builtins.max", "builtins.list.sort"}
# These run code that only a string names.
_DYNAMIC = {
    *("builtins.eval", "builtins.exec"),
    *("operator.attrgetter", "operator.methodcaller"),
}
_ITERATING = ("builtins.", "collections.", "itertools.")
# These return what they were given, and no error of their own making.
_PLUMBING = (*_ITERATING, "copy.", "queue.", "typing.", "asyncio.", "_asyncio.", "concurrent.")
# What these do with a function is known, or its errors never come back to a later call.
_FORGETFUL = (
    *_PLUMBING,
    *("contextlib.", "functools.", "re.", "threading.", "weakref.", "abc.", "_thread."),
    *("fastapi.", "starlette.", "pydantic"),
)
_SPECIAL = {
    f"builtins.{name}": f"__{name}__"
    for name in (
        "abs",
        "anext",
        "bool",
        "bytes",
        "float",
        "format",
        "hash",
        "int",
        "len",
        "repr",
        "str",
    )
} | {"builtins.print": "__str__"}


@cache
def is_library(name: str) -> bool:
    """Whether a name is that of something installed. Looking for a top package runs no code."""
    top, _, rest = name.partition(".")
    if top == "builtins":
        return hasattr(builtins, rest.partition(".")[0])
    return top not in ("", "__main__") and find_spec(top) is not None


def _may_be_own(values: Values) -> bool:
    return any(type(each) in (Instance, v.Untyped) for each in values)


class Library(Calls):
    def call_outside(self, name: str, call: Call) -> Values:
        program, given, last = self.program, call.given, name.rpartition(".")[2]
        if (
            name.startswith(f"{program.package}.")
            and (found := self._helper(name, call)) is not None
        ):
            return found
        if last in _WRAPPERS:
            return v.wrap(_WRAPPERS[last], given)
        if last in ("Depends", "Security"):
            return v.tag("depends", given if call.arguments else only(OPAQUE))
        if name == "contextlib.suppress":
            return self.suppress(given)
        if last.startswith("singledispatch"):
            return given | {UNKNOWN}
        self._check_callbacks(name, call)
        self._run_implicitly(name, call)
        if call.is_decorator:
            return given
        if name.startswith("functools.") and last != "reduce":
            return self._functools(name, call)
        if name == "dataclasses.replace" and call.arguments:
            kinds = (each.name for each in call.arguments[0].values if isinstance(each, Instance))
            return self.call(frozenset(map(Class, kinds)), Call(call.node, call.arguments[1:]))
        # A stack's callbacks were given to it elsewhere.
        if program.libraries_raise or ("ExitStack." in name and last.endswith(("close", "exit__"))):
            self.unresolved(call.node)
        # A key is no part of what is found by it.
        results = Call(call.node, call.arguments[1:]).given if last in ("get", "pop") else given
        if name in _SPECIAL:
            results = self.method(given, _SPECIAL[name], call.node) | (
                given if last == "anext" else NOTHING
            )
        elif last not in _PASSIVE and given - {OPAQUE}:
            results = self._hand_over(name, call)
        static = self.static(call.node)
        may_be_error = any(map(program.is_exception, static.instances))
        if static.is_any or last == "getattr" or (may_be_error and not name.startswith(_PLUMBING)):
            return results | {UNKNOWN}
        is_passed_on = may_be_error or (static.is_callable and name.startswith(_PLUMBING))
        made = OPAQUE if name.startswith(_FORGETFUL) else Outside(f"{name.partition('.')[0]}.")
        return results if is_passed_on else results | {made}

    def register(self, name: str, values: Values, node: ast.AST) -> None:
        """Note if a library is given a function that raises, as it may keep that for later."""
        functions = frozenset(filter(v.is_function, values))
        if functions and not name.startswith(_FORGETFUL):
            with self.apart() as raised:
                results = self.call(functions, Call(node, [Argument("*", only(UNKNOWN))]))
                self.consume(results, node, awaited=True)
            self.flow.write(name.partition(".")[0], "<callbacks>", v.names_in(raised))

    def _check_callbacks(self, name: str, call: Call) -> None:
        """Any object of such a library may call it, as `app()` runs a command."""
        self.register(name, call.given, call.node)
        is_method = name.endswith(".") or self.program.types.is_class(name.rpartition(".")[0])
        if is_method and not call.is_decorator and not name.startswith(_FORGETFUL):
            is_registering = self.static(call.node).is_callable
            if self.flow.read(name.partition(".")[0], "<callbacks>") and not is_registering:
                self.unresolved(call.node)

    def _run_implicitly(self, name: str, call: Call) -> None:
        """The code's properties and special methods that a builtin runs."""
        node, owners = call.node, call.arguments[0].values if call.arguments else NOTHING
        if name in _DYNAMIC:
            self.unresolved(node)
        elif name in _ORDERING:
            self._order(call)
        elif name in ("builtins.setattr", "builtins.delattr"):
            if _may_be_own(owners):
                self.on_any_class(node, ANY_PROPERTY, "__setattr__", "__delattr__", "__set__")
        elif name in ("builtins.getattr", "builtins.hasattr"):
            match node:
                case ast.Call(_, [_, ast.Constant(str(attribute)), *_]):
                    self.attribute(owners, attribute, node)
                case _ if _may_be_own(owners):
                    self.on_any_class(node, ANY_PROPERTY, "__getattr__", "__getattribute__")

    def _order(self, call: Call) -> None:
        """Items are compared by their own methods, or by those of whatever `key` makes of them."""
        match call.node:
            case ast.Call(ast.Attribute(items, "sort")):
                held = self.static(items).held
            case _:
                held = self.static(call.node).held
        if "builtins.object" in held or any(each.key == "key" for each in call.arguments):
            self.on_any_class(call.node, "__lt__", "__gt__")
        for method in ("__lt__", "__gt__"):
            self.method(self.flow.instances(held), method, call.node)

    def _functools(self, name: str, call: Call) -> Values:
        if name == "functools.wraps" or not call.arguments or call.arguments[0].key:
            return only(Outside("functools.cache"))
        # Any function that `partial` fixes as an argument is called too, sooner or later.
        fixed = (
            Call(call.node, call.arguments[1:]).given if name == "functools.partial" else NOTHING
        )
        return call.arguments[0].values.union(filter(v.is_function, fixed))

    def _hand_over(self, name: str, call: Call) -> Values:
        node, types = call.node, self.program.types
        made = [each for kind in self.static(node).instances for each in types.mro(kind)]
        # A task's or a future's errors wait for its result, and those of `map` for its items.
        is_awaited = any(types.declares(k, "__await__") or k.endswith(".Future") for k in made)
        is_lazy = is_awaited or any(types.declares(kind, "__next__") for kind in made)
        is_lazy &= name.startswith(_PLUMBING) and "TaskGroup" not in name
        called = union(self._called(name, argument) for argument in call.arguments)
        kept = frozenset(
            each for each in call.given if each not in called or type(each) is Instance
        )
        with self.apart() as raised:
            results = kept | self.call(called, Call(node, [Argument("*", kept | {UNKNOWN})]))
            if name.endswith(("enter_context", "enter_async_context")):
                results = self.enter(kept, node)
                self.exit(kept, self.thrown_in(node), node)
            elif name.startswith(_ITERATING):
                results |= self.method(kept, "__iter__", node)
                results |= self.method(results, "__next__", node)
            if not is_lazy:
                results = self.consume(results, node, awaited=False)
                if not name.startswith(_ITERATING):
                    results |= self.consume(results, node, awaited=True)
        self.raised += [each for each in raised if not (is_lazy and each.via)]
        return results | {Pending(each.via, is_awaited) for each in raised if is_lazy and each.via}

    def _called(self, name: str, argument: Argument) -> Values:
        """The values of an argument that a library may call. A table's functions are not."""
        values, static = argument.values, argument.static
        if static.is_callable and name != "builtins.dict":
            return values
        if static.is_any:
            return frozenset(filter(v.is_function, values))
        return (
            NOTHING if name.startswith(_ITERATING) else values & {*map(Instance, static.instances)}
        )

    def _helper(self, name: str, call: Call) -> Values | None:
        """None unless this is a function of the generated package that bears on what is raised."""
        program, member = self.program, self.program.symbols.member(name)
        if (catalog := program.catalog) is None:
            return None
        if member and (member in catalog.boundaries or member == "converting"):
            return only(v.Boundary(member))
        if member == "context" and call.arguments:
            made = call.arguments[0].values
            return frozenset(v.Boundary(e.name) if isinstance(e, Class) else UNKNOWN for e in made)
        if member == "from_record":
            return frozenset(Error(program.name_of(cls)) for cls in catalog.numbered)
        if name == f"{catalog.package}.fastapi.responses":
            return v.tag("responses", call.given | {OPAQUE})
        for table in catalog.tables.values():
            if member == table.check:
                self.throw(only(Error(program.name_of(table.error))), call.node)
                return NOTHING
        return None
