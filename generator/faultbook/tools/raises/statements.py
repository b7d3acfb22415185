"""What a frame's statements raise."""

import ast

from faultbook.tools.raises import values as v
from faultbook.tools.raises.calls import ANY_PROPERTY, IMPLICIT, Argument, Call
from faultbook.tools.raises.catching import split
from faultbook.tools.raises.expressions import Expressions
from faultbook.tools.raises.flow import Flow
from faultbook.tools.raises.static import Static
from faultbook.tools.raises.values import (
    NOTHING,
    UNKNOWN,
    Class,
    Definition,
    Error,
    Frame,
    Function,
    Raised,
    Values,
    only,
    union,
)


def walk(flow: Flow, frame: Frame, thrown: list[Raised] | None) -> list[Raised]:
    walker = _Statements(flow, frame, thrown)
    walker.run()
    return walker.raised


class _Statements(Expressions):
    def __init__(self, flow: Flow, frame: Frame, thrown: list[Raised] | None) -> None:
        super().__init__(flow, frame, thrown)
        # For each handler that the statement is in: its variable, and what it has caught.
        self._handling: list[tuple[str | None, list[Raised]]] = []

    def run(self) -> None:
        match node := self.frame.node:
            case v.Entry():
                self._call_from_outside(node.function)
            case ast.Lambda():
                self.flow.write(self.frame, "<result>", self.value(node.body))
            case ast.GeneratorExp():
                self.flow.write(self.frame, "<result>", self.comprehension(node))
            case ast.FunctionDef(name="__exit__") | ast.AsyncFunctionDef(name="__aexit__"):
                self._block(node.body)
                self.flow.write(self.frame, "<result>", self._suppressed(node))
            case ast.ClassDef():
                self._block(node.body)
                self._note_implicit(f"{self.frame.module.name}.{node.name}", node)
            case ast.Module() | ast.FunctionDef() | ast.AsyncFunctionDef():
                self._block(node.body)

    def _note_implicit(self, cls: str, node: ast.ClassDef) -> None:
        """Note what an instance may raise where no call is written."""
        instance = only(v.Instance(cls))
        for name in self.program.members[cls]:
            is_special = name.startswith("__") and name.endswith("__")
            is_plain = all(type(each) is Function for each in self.flow.read(cls, name))
            if name in ("__init__", "__new__", "__post_init__") or (is_plain and not is_special):
                continue
            with self.apart() as raised:
                if is_special:
                    self.consume(self.method(instance, name, node), node, awaited=False)
                else:
                    self.attribute(instance, name, node)
            found = {name: v.names_in(raised)}
            for accessor in (f"{name}.setter", f"{name}.deleter"):
                with self.apart() as raised:
                    self.call(self.flow.read(cls, accessor), Call(node, [Argument(None, instance)]))
                found[accessor] = v.names_in(raised)
            for key, names in found.items():
                self.flow.write(IMPLICIT, key, names)
                if not is_special:
                    self.flow.write(IMPLICIT, ANY_PROPERTY, names)

    def _suppressed(self, method: Definition) -> Values:
        """What an `__exit__` surely stops: that is known only of one plain `return` at its end."""
        returns = [each for each in self.frame.module.scopes[method] if type(each) is ast.Return]
        result = returns[0].value if returns == method.body[-1:] else None
        match result:
            case ast.BoolOp(ast.And(), [ast.Compare(_, [ast.IsNot()]), test]):
                result = test
        match result:
            case ast.Constant(True):
                return only(v.Suppress(frozenset(["builtins.BaseException"])))
            case ast.Call(ast.Name("isinstance" | "issubclass"), [ast.Name(), kinds]):
                return self.suppress(self.value(kinds))
        return only(v.OPAQUE)

    def _block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                self.value(value)
            case ast.Assign(targets, value):
                values = self.value(value)
                for each in targets:
                    self.assign(each, values)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self.assign(target, self.value(value))
                self._keep_factory(value)
            case ast.Return(ast.expr() as value):
                self.flow.write(self.frame, "<result>", self.value(value))
            case ast.If() | ast.While():
                self.test(node.test)
                self._block(node.body + node.orelse)
            case ast.For() | ast.AsyncFor():
                is_async = isinstance(node, ast.AsyncFor)
                self.assign(node.target, self.items(node.iter, is_async=is_async))
                self._block(node.body + node.orelse)
            case ast.Raise():
                self._raise(node)
            case ast.Try() | ast.TryStar():
                self._try(node)
            case ast.With() | ast.AsyncWith():
                self._with(node.items, node.body)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._define(node)
            case ast.ClassDef():
                bases = frozenset(map(Class, v.class_names(union(map(self.value, node.bases)))))
                self.call(self.attribute(bases, "__init_subclass__", node), Call(node))
                self.flow.run_now(body := self.flow.frame(node, self.frame))
                self.emit(node, self.flow.read(body, "<raises>"), body)
                made = only(Class(f"{self.frame.module.name}.{node.name}"))
                self.assign(ast.Name(node.name), made)
                self._decorate(made, node.decorator_list)
            case ast.AugAssign(target, operator, value):
                values = self.operate(operator, self.value(target), self.value(value), node)
                self.assign(target, values)
            case ast.Delete(targets):
                for each in targets:
                    self.assign(each, NOTHING)
            case ast.Assert(condition, message):
                self.test(condition)
                if message:
                    self.value(message)
            case ast.Match():
                self._match(node)
            case _ if type(node).__name__ == "TypeAlias":
                self.assign(vars(node)["name"], self.value(vars(node)["value"]))

    def _keep_factory(self, default: ast.expr) -> None:
        """The constructor of a dataclass or a model calls a field's `default_factory`."""
        if isinstance(cls := self.frame.node, ast.ClassDef) and isinstance(default, ast.Call):
            factories = (k.value for k in default.keywords if (k.arg or "").endswith("factory"))
            name = f"{self.frame.module.name}.{cls.name}"
            self.flow.write(name, "<factories>", union(map(self.value, factories)))

    def _match(self, node: ast.Match) -> None:
        values = self.value(node.subject)
        for case in node.cases:
            for part in ast.walk(case.pattern):
                if isinstance(part, ast.MatchClass):
                    kinds = frozenset(map(v.Instance, v.class_names(self.value(part.cls))))
                    for attribute in part.kwd_attrs:
                        self.attribute(kinds, attribute, part)
                if name := getattr(part, "name", None):
                    self.assign(
                        ast.Name(name), values if part is case.pattern else values | {UNKNOWN}
                    )
            if case.guard:
                self.test(case.guard)
            self._block(case.body)

    def _raise(self, node: ast.Raise) -> None:
        if node.cause:
            self.value(node.cause)
        for name, caught in reversed(self._handling):
            if node.exc is None or (isinstance(node.exc, ast.Name) and node.exc.id == name):
                self.raised += caught
                return
        self.throw(self.value(node.exc) if node.exc else only(UNKNOWN), node)

    def _try(self, node: ast.Try | ast.TryStar) -> None:
        with self.apart() as raised:
            with self.apart() as body:
                self._block(node.body)
            left = body
            for handler in node.handlers:
                left = self._handle(handler, body, left, isinstance(node, ast.TryStar))
            self.raised += left
            self._block(node.orelse)
        match node.finalbody:
            case [*_, ast.Return() | ast.Break() | ast.Continue() | ast.Raise(ast.expr())]:
                pass  # Whatever was on its way out is dropped.
            case _:
                self.raised += raised
        self._block(node.finalbody)

    def _handle(
        self, handler: ast.ExceptHandler, body: list[Raised], left: list[Raised], is_star: bool
    ) -> list[Raised]:
        """Run a handler on what earlier ones have left of the body's errors, and give the rest."""
        program, found = self.program, self.flow.handlers[handler]
        kinds = self.value(handler.type) if handler.type else only(Class("builtins.BaseException"))
        if not (kinds := self.or_unknown(kinds)):
            return []
        classes = v.class_names(kinds)
        for name in classes:
            can_catch = any(split(program, body, frozenset([name]), opens_groups=is_star)[0])
            found[name] = found.get(name, False) or can_catch
        caught, passed = split(program, left, classes, opens_groups=is_star)
        if UNKNOWN in kinds:
            caught = passed = left
        others = only(*(Error(name) for name in classes if not program.is_followed(name)))
        if not caught and not others and len(classes) == len(kinds):
            return passed
        errors = self.typed(self.caught(caught), Static(classes, is_open=True))
        if UNKNOWN not in errors and v.ANYTHING in (names := v.names_in(caught)):
            # What unresolved code raised is known by the handler that caught it.
            known = (e.name for e in errors if isinstance(e, Error) and program.is_followed(e.name))
            caught = [*caught, Raised(self.frame, handler, frozenset(known) - names)]
        if handler.name:
            self.assign(ast.Name(handler.name), errors | others)
        # A handler that gives its variable another error does not raise the caught one by it.
        is_kept = not any(
            isinstance(each, ast.Name) and each.id == handler.name and type(each.ctx) is ast.Store
            for each in ast.walk(handler)
        )
        self._handling.append(
            (handler.name if is_kept else None, _grouped(caught) if is_star else caught)
        )
        self._block(handler.body)
        self._handling.pop()
        return passed

    def _with(self, items: list[ast.withitem], body: list[ast.stmt]) -> None:
        if not items:
            self._block(body)
            return
        node, target = items[0].context_expr, items[0].optional_vars
        managers, static = self.value(node), self.static(node)
        entered, kinds = self.enter(managers, node), " ".join(static.instances)
        if target:
            self.assign(target, entered)
        with self.apart() as raised:
            self._with(items[1:], body)
        if "TaskGroup" in kinds:
            raised = _grouped(raised)
        # A stack that was filled elsewhere runs callbacks that are not known here.
        is_stack = "ExitStack" in kinds and not isinstance(node, ast.Call)
        if is_stack or (UNKNOWN in managers and (static.is_any or self.is_abstract(node))):
            self.unresolved(node)
        # A manager that is not known yet may turn out to catch, so nothing passes until then.
        self.exit(
            self.or_unknown(managers if managers or static.is_open else only(v.OPAQUE)),
            raised,
            node,
        )

    def _define(self, node: Definition) -> None:
        flow, frame = self.flow, self.frame
        given = self.keep_defaults(node)
        values, marks = only(Function(node, frame, None)), NOTHING
        match node.decorator_list:
            case [ast.Attribute(_, "setter" | "deleter" as accessor), *_]:
                flow.write(self.owner_of(node.name), f"{node.name}.{accessor}", values)
            case decorators:
                values, marks = self._decorate(values, decorators)
                self.assign(ast.Name(node.name), values)
        depends = v.tagged("depends", marks) | self._dependencies(node, given)
        for function in map(v.core, values):
            if isinstance(function, Function):
                flow.write((function.node, function.parent), "<depends>", depends)
        flow.write(flow.entry(node, frame), "<function>", values)
        flow.write(flow.entry(node, frame), "<responses>", v.tagged("responses", marks))

    def _dependencies(self, node: Definition, given: dict[str, Values]) -> Values:
        """What FastAPI calls to fill a function's parameters."""
        found = NOTHING
        for each in (*node.args.args, *node.args.kwonlyargs) if self.program.uses_fastapi else ():
            with self.apart():
                kinds = self.value(each.annotation) if each.annotation else NOTHING
                depends = v.tagged("depends", kinds | given.get(each.arg, NOTHING))
                match each.annotation:
                    case ast.Subscript(_, ast.Tuple([first, *_])):
                        kinds = self.value(first)
            # `Depends()` calls the parameter's class.
            found |= depends | (kinds if v.OPAQUE in depends else NOTHING)
        return found

    def _decorate(self, values: Values, decorators: list[ast.expr]) -> tuple[Values, Values]:
        """The decorated values, and those of the decorators."""
        marks = NOTHING
        for node in reversed(decorators):
            marks |= (callees := self.or_unknown(self.value(node)))
            values = self.call(callees, Call(node, [Argument(None, values)], is_decorator=True))
        return values, marks

    def _call_from_outside(self, node: Definition) -> None:
        values, seen = self.or_unknown(self.flow.read(self.frame, "<function>")), NOTHING
        if node in self.program.abstract:
            overrides = self.attribute(self.own_class(), node.name, node)
            values = (
                NOTHING if any(v.PROPERTY in v.wrappers(each) for each in values) else overrides
            )
        while values := values - seen:
            seen |= values
            results = self.call(values, Call(node, [Argument("*", only(UNKNOWN))]))
            managers = frozenset(each for each in results if v.MANAGER in v.wrappers(each))
            self.exit(managers, self.thrown_in(node), node)
            self.consume(self.consume(results, node, awaited=True), node, awaited=False)
            # FastAPI calls a route's dependencies, and theirs.
            classes = frozenset(map(Class, v.class_names(values)))
            methods = self.attribute(classes, "__init__", node) | self.attribute(
                values - classes, "__call__", node
            )
            functions = (
                each for each in map(v.core, values | methods) if isinstance(each, Function)
            )
            values = union(self.flow.read((f.node, f.parent), "<depends>") for f in functions)


def _grouped(raised: list[Raised]) -> list[Raised]:
    def mark(name: str) -> str:
        return name if name[0] in (v.ANYTHING, v.THROWN, v.GROUPED) else v.GROUPED + name

    return [each._replace(names=frozenset(map(mark, each.names))) for each in raised]
