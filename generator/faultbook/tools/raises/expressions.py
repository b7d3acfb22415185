"""The values of expressions, and what working them out raises."""

import ast
from collections.abc import Hashable

from faultbook.tools.raises import values as v
from faultbook.tools.raises.calls import Argument, Call, defaults
from faultbook.tools.raises.flow import Flow
from faultbook.tools.raises.library import STORING, Library, is_library
from faultbook.tools.raises.static import Static
from faultbook.tools.raises.values import (
    NOTHING,
    UNKNOWN,
    Class,
    Error,
    Frame,
    Instance,
    Outside,
    Raised,
    Values,
    only,
    union,
)

# Where an operator's method is not named as its node is.
_METHODS = {"mult": "mul", "matmult": "matmul", "div": "truediv", "usub": "neg", "uadd": "pos"}
_METHODS |= {"bitor": "or", "bitxor": "xor", "bitand": "and", "not": "bool"}
_METHODS |= {"noteq": "ne", "lte": "le", "gte": "ge"}
_REFLECTED = {"eq": "eq", "ne": "eq", "lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
# For a property, and for a descriptor.
_ACCESSORS = {"set": ("setter", "__set__"), "del": ("deleter", "__delete__")}
_RESUMING = ("result", "send", "throw", "asend", "athrow", "__next__", "__anext__")
_CONTAINERS = {f"builtins.{name}" for name in ("dict", "frozenset", "list", "set", "tuple")}
_CONTAINERS |= {f"collections.{name}" for name in ("OrderedDict", "defaultdict", "deque")}
# An unknown value of one of these types may run any code when it is consumed or entered.
_ABSTRACT = ("typing.Iter", "typing.Async", "typing.Generator", "contextlib.Abstract")


class Expressions(Library):
    def __init__(self, flow: Flow, frame: Frame, thrown: list[Raised] | None) -> None:
        super().__init__(flow, frame)
        self._thrown = thrown

    def value(self, node: ast.expr) -> Values:
        static = self.static(node)
        if static.is_open:
            return self.typed(self._evaluate(node), static)
        if type(node) is not ast.Name and type(node) is not ast.Constant:
            self._evaluate(node)
        return self.flow.instances(static.instances)

    def typed(self, values: Values, static: Static) -> Values:
        """The values that an expression's type gives or confirms. Often it says all."""
        program, instances = self.program, self.flow.instances(static.instances)
        if not static.is_open:
            return instances
        if UNKNOWN in values and not static.is_any:
            # An unknown value is known after all, if it is declared as one error or its class.
            errors = [[*map(Error, program.only_error(name))] for name in static.instances]
            classes = [[*map(Class, program.only_error(name))] for name in static.classes]
            if (errors or classes) and all(errors) and all(classes):
                values = (values - {UNKNOWN}).union(*errors, *classes)
        if UNKNOWN in values and (static.is_any or "builtins.object" in static.instances):
            values |= {v.UNTYPED}
        elif v.UNTYPED in values:
            values -= {v.UNTYPED}
        if static.classes and not v.class_names(values) and (values or self.flow.is_settled()):
            plain = (
                n for n in static.classes if n in program.members and not program.is_exception(n)
            )
            values = frozenset(Class(kind) for n in plain for kind in program.kinds(n)) or values
        return values | instances if instances else values

    def is_abstract(self, node: ast.expr) -> bool:
        kinds = self.static(node).instances
        return any(name.startswith(_ABSTRACT) or name.endswith(".Boundary") for name in kinds)

    def items(self, node: ast.expr, *, is_async: bool = False) -> Values:
        if UNKNOWN in (values := self.value(node)) and self.is_abstract(node):
            self.unresolved(node)
        return self.iterate(values, node, is_async=is_async)

    def test(self, node: ast.expr) -> Values:
        values = self.value(node)
        self.method(values, "__bool__", node)
        self.method(values, "__len__", node)
        return values

    def operate(self, operator: ast.AST, left: Values, right: Values, node: ast.AST) -> Values:
        if isinstance(operator, ast.In | ast.NotIn):
            self.method(left, "__hash__", node)
            self.method(left, "__eq__", node)
            searched = (each for each in right if not self.defines(each, "__contains__"))
            self.iterate(frozenset(searched), node)
            return self.method(right, "__contains__", node, left)
        if isinstance(operator, ast.Is | ast.IsNot) or not (left or right):
            return NOTHING
        name = _METHODS.get(kind := type(operator).__name__.lower(), kind)
        names = [name, *["eq"] * (name == "ne"), *[f"i{name}"] * isinstance(node, ast.AugAssign)]
        results = [self.method(left, f"__{each}__", node, right) for each in names]
        reflected = self.method(right, f"__{_REFLECTED.get(name, 'r' + name)}__", node, left)
        return union([left, right, reflected, *results])

    def comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
    ) -> Values:
        for loop in node.generators:
            self.assign(loop.target, self.items(loop.iter, is_async=bool(loop.is_async)))
            for condition in loop.ifs:
                self.test(condition)
        if isinstance(node, ast.DictComp):
            return self._key(node.key) | self.value(node.value)
        return self._key(node.elt) if isinstance(node, ast.SetComp) else self.value(node.elt)

    def assign(self, target: ast.expr, values: Values) -> None:
        match target:
            case ast.Name(name):
                self.flow.write(self.owner_of(name) or self.frame.module.name, name, values)
            case ast.Attribute(owner, name):
                verb = "del" if isinstance(target.ctx, ast.Del) else "set"
                accessor, hook = _ACCESSORS[verb]
                self.method(owners := self.value(owner), f"__{verb}attr__", target)
                if v.UNTYPED in owners:
                    self.on_any_class(target, f"{name}.{accessor}", hook)
                for each in owners:
                    if isinstance(each, Instance | Error | Class):
                        call = Call(target, [Argument(None, only(each)), Argument(None, values)])
                        for giver in self.program.givers(each.name, name, "below"):
                            self.call(self.flow.read(giver, f"{name}.{accessor}"), call)
                            self.method(self.flow.read(giver, name), hook, target)
                        for store in self.program.stores(each.name, name):
                            self.flow.write(store, f".{name}", values)
                for kind in self.static(owner).instances if values else ():
                    for base in set(self.program.types.mro(kind)) - self.program.members.keys():
                        self.register(base, values, target)
                self._assign_imported(target, values)
            case ast.Subscript(owner, index):
                method = "__delitem__" if isinstance(target.ctx, ast.Del) else "__setitem__"
                self.method(self.value(owner), method, target, self._key(index), values)
                self._store_in(owner, values)
            case ast.Tuple(parts) | ast.List(parts):
                items = self.iterate(values, target)
                for part in parts:
                    self.assign(part, items)
            case ast.Starred(inner):
                self.assign(inner, values)

    def keep_defaults(self, node: v.Definition | ast.Lambda) -> dict[str, Values]:
        given = {name: self.value(default) for name, default in defaults(node.args).items()}
        for name, values in given.items():
            self.flow.write((node, self.frame), name, values)
        return given

    def owner_of(self, name: str) -> Hashable | None:
        """The frame, or the name of the class or the module, that has this variable."""
        frame = self.frame
        while frame.parent:
            if name in self.flow.scope(frame.module, frame.node).variables:
                if not isinstance(frame.node, ast.ClassDef):
                    return frame
                if frame is self.frame:
                    return f"{frame.module.name}.{frame.node.name}"
            frame = frame.parent
        return frame.module.name if name in frame.module.variables else None

    def own_class(self) -> Values:
        """An instance of the class that the running code is in."""
        for node in self.frame.module.enclosing(
            getattr(self.frame.node, "function", self.frame.node)
        ):
            if isinstance(node, ast.ClassDef):
                return only(Instance(f"{self.frame.module.name}.{node.name}"))
        return NOTHING

    def _key(self, node: ast.expr) -> Values:
        self.method(values := self.value(node), "__hash__", node)
        return values

    def _store_in(self, container: ast.expr, values: Values) -> None:
        match container:
            case ast.Subscript(outer) | ast.Call(ast.Attribute(outer)):
                self._store_in(outer, values)
            case ast.Name() | ast.Attribute() if values and self.static(container).is_open:
                with self.apart():
                    self.assign(container, values)
                self._assign_imported(container, values)
                variables = self.flow.scope(self.frame.module, self.frame.node).variables
                if isinstance(variables.get(getattr(container, "id", "")), ast.arg):
                    kept = (each for each in values if type(each) in (Error, v.Function))
                    self.flow.write(self.frame, "<stored>", frozenset(kept))

    def _assign_imported(self, target: ast.expr, values: Values) -> None:
        if dotted := self._imported(target):
            module, _, name = dotted.rpartition(".")
            self.flow.write(module, name, values)

    def _imported(self, node: ast.expr) -> str | None:
        """The dotted name behind an expression, unless a local variable hides it."""
        start = node
        while isinstance(start, ast.Attribute):
            start = start.value
        module = self.frame.module
        if not isinstance(start, ast.Name):
            return None
        is_imported = start.id in module.names or start.id in module.classes
        owner = self.owner_of(start.id) if is_imported or module.stars else self.frame
        if owner is None or (owner == module.name and is_imported):
            return self.flow.resolve(module, node)
        return None

    def _evaluate(self, node: ast.expr) -> Values:
        match node:
            case ast.Name(name):
                owner, dotted = self.owner_of(name), self._imported(node)
                values = self.flow.read(owner, name) if owner else NOTHING
                return (
                    values
                    if owner and not dotted
                    else values | self._named(dotted or f"builtins.{name}", node)
                )
            case ast.Attribute():
                return self._attribute(node)[0]
            case ast.Call():
                return self._call_of(node)
            case ast.Subscript(container, index):
                owners, key = self.value(container), self._key(index)
                self.method(owners, "__missing__", node, key)
                # Of `Annotated[User, Depends(f)]`, the dependency is what matters.
                depends = v.tag("depends", v.tagged("depends", key))
                return owners | depends | self.method(owners, "__getitem__", node, key)
            case ast.BinOp(left, operator, right):
                return self.operate(operator, self.value(left), self.value(right), node)
            case ast.UnaryOp(sign, operand):
                return self.operate(sign, self.value(operand), NOTHING, node)
            case ast.Compare(left, operators, rights):
                sides = [self.value(each) for each in (left, *rights)]
                for comparison, first, second in zip(operators, sides, sides[1:], strict=False):
                    self.operate(comparison, first, second, node)
                return NOTHING
            case ast.BoolOp(_, [*tested, last]):
                return union([*map(self.test, tested), self.value(last)])
            case ast.Set(keys) | ast.Dict(keys):
                items = map(self.value, getattr(node, "values", ()))
                return union([*map(self._key, filter(None, keys)), *items])
            case ast.IfExp(condition, body, otherwise):
                self.test(condition)
                return self.value(body) | self.value(otherwise)
            case ast.FormattedValue(inner, conversion, spec):
                values = self.value(inner) | (self.value(spec) if spec else NOTHING)
                for name in ["__repr__"] if conversion == ord("r") else ["__format__", "__str__"]:
                    self.method(values, name, node)
                return NOTHING
            case ast.Lambda():
                self.keep_defaults(node)
                return only(v.Function(node, self.frame, None))
            case ast.GeneratorExp():
                self.flow.run_now(frame := self.flow.frame(node, self.frame))
                return only(v.Pending(frame, False))
            case ast.ListComp() | ast.SetComp() | ast.DictComp():
                return self.comprehension(node)
            case ast.Await(inner):
                if UNKNOWN in (values := self.value(inner)) and not isinstance(inner, ast.Call):
                    self.unresolved(node)
                results = self.consume(self.method(values, "__await__", node), node, awaited=False)
                return results | self.consume(values, node, awaited=True)
            case ast.Yield(item) | ast.YieldFrom(item):
                if item:
                    values = (
                        self.items(item) if isinstance(node, ast.YieldFrom) else self.value(item)
                    )
                    self.flow.write(self.frame, "<result>", values)
                self.raised += self.thrown_in(node) if self._thrown is None else self._thrown
                return only(UNKNOWN)
            case ast.NamedExpr(target, inner):
                self.assign(target, values := self.value(inner))
                return values
            case ast.Starred(inner):
                return self.items(inner)
        return union([self.value(n) for n in ast.iter_child_nodes(node) if isinstance(n, ast.expr)])

    def _named(self, dotted: str, node: ast.expr) -> Values:
        """The values behind an imported name or a builtin."""
        program, name = self.program, self.program.canonical(dotted)
        module, _, last = name.rpartition(".")
        if name in program.members or name in program.declared:
            return only(Class(name))
        if (own := program.symbols.modules.get(module)) and not name.startswith(
            f"{program.package}."
        ):
            return self.flow.read(module, last) if last in own.variables else only(UNKNOWN)
        if errors := [each for each in self.static(node).classes if program.is_exception(each)]:
            return frozenset(map(Class, errors))
        is_known = name.startswith(f"{program.package}.") or is_library(name)
        return only(Outside(name)) if is_known else only(Outside(name), UNKNOWN)

    def _attribute(self, node: ast.Attribute) -> tuple[Values, Values]:
        """Its values, and those of its owner."""
        program, static, owner = self.program, self.static(node), self.static(node.value)
        if (dotted := self._imported(node)) and self._is_global(dotted, owner):
            return self._named(dotted, node), NOTHING
        if isinstance(node.value, ast.Call) and getattr(node.value.func, "id", "") == "super":
            return self.attribute(self.own_class(), node.attr, node, "super"), NOTHING
        owners, kinds = self.value(node.value), owner.instances | owner.classes
        outside = [name for name in kinds if name not in program.members]
        values = only(*[Outside(f"{name}.{node.attr}") for name in outside])
        # The values of a container are its items, whose attributes are not the container's.
        if owners and (owner.is_any or not kinds or not kinds <= _CONTAINERS):
            own = [each for each in owners if getattr(each, "name", "") in program.members]
            values |= self.attribute(only(*own) | (owners & {v.UNTYPED}), node.attr, node)
        may_be_error = outside and (
            static.is_any or any(map(program.is_exception, static.instances))
        )
        return values | {UNKNOWN} if owner.is_any or may_be_error else values, owners

    def _is_global(self, dotted: str, owner: Static) -> bool:
        """Whether an attribute is a module's, and not that of an object within a module."""
        symbols = self.program.symbols
        if "types.ModuleType" in owner.instances or dotted.rpartition(".")[0] in symbols.modules:
            return True
        # Some code has no types, such as a decorator, an annotation or a library without hints.
        is_library = owner.is_any and dotted.partition(".")[0] not in self.program.tops
        return is_library or symbols.member(dotted) is not None

    def _call_of(self, node: ast.Call) -> Values:
        function, owners = node.func, NOTHING
        if isinstance(function, ast.Attribute):
            callees, owners = self._attribute(function)
            callees = self.typed(callees, self.static(function))
        else:
            callees = self.value(function)
        keyed = [("*" if isinstance(each, ast.Starred) else None, each) for each in node.args]
        keyed += [(each.arg or "*", each.value) for each in node.keywords]
        call = Call(node, [Argument(key, self.value(n), self.static(n)) for key, n in keyed])
        self.stored = NOTHING
        results = self.call(self.or_unknown(callees), call)
        for _, argument in keyed if (stored := self.stored) else ():
            if self.static(argument).instances & _CONTAINERS or self.static(argument).is_any:
                self._store_in(argument, stored)
        is_outside = UNKNOWN in callees or Outside in map(type, callees)
        if isinstance(function, ast.Attribute) and is_outside:
            results |= self._outside_method(function, owners, call)
        return results

    def _outside_method(self, function: ast.Attribute, owners: Values, call: Call) -> Values:
        """What a library's method does with its own object."""
        static, node = self.static(function.value), call.node
        if function.attr in STORING:
            self._store_in(function.value, call.given)
        elif function.attr == "include_router" and isinstance(node, ast.Call) and node.args:
            self._store_in(node.args[0], call.given | owners)
        for name in (static.instances | static.classes) & self.program.members.keys():
            for hook in self.program.hooks(name, bool(static.classes)):
                self.method(only(Instance(name)), hook, node)
        if function.attr not in _RESUMING:
            return owners
        if UNKNOWN in owners and (function.attr == "result" or self.is_abstract(function.value)):
            self.unresolved(node)
        return self.consume(owners, node, awaited=function.attr == "result")
