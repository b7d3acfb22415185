"""Checking Python code against a catalog, without running it."""

import ast
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path

from faultbook.catalog.model import Catalog, ErrorClass, Field, Rule
from faultbook.catalog.names import builtin_exception
from faultbook.diagnostics import Diagnostic, FaultbookFailure, Report, Severity, Span, listed
from faultbook.python_source import span_of
from faultbook.tools.calls import bound, check_arguments
from faultbook.tools.free_text import Sink, find_prose
from faultbook.tools.modules import FUNCTIONS, Module, read_modules
from faultbook.tools.raises import extra
from faultbook.tools.symbols import Symbols

_INFERRED = ("raises-doc", "responses", "never-caught")
RULES = ("never-raised", "bypass", "wrong-field", "free-text", "deprecated", *_INFERRED)

_ALLOW = re.compile(r"#\s*faultbook:\s*allow\[([^\]]*)\]")
_RAISES_SECTION = re.compile(r"(?m)^\s*(Raises:?\s*$|[:@]raises? )")
# These steer a protocol or end a command. They are not failures of a library.
_PROTOCOL = {
    f"builtins.{name}"
    for name in (
        *("GeneratorExit", "KeyboardInterrupt", "NotImplementedError"),
        *("StopAsyncIteration", "StopIteration", "SystemExit"),
    )
} | {f"{library}.{name}" for library in ("click", "typer") for name in ("Abort", "Exit")}
_ATTRIBUTE_HOOKS = ("__getattr__", "__getattribute__", "__setattr__", "__delattr__")
# A class that is passed to one of these is looked at, not raised.
_INSPECTORS = ("isinstance", "issubclass", "raises", "suppress", "cast")


def lint_paths(
    catalog: Catalog, paths: list[Path], ignored: list[str], warned: list[str]
) -> list[Diagnostic]:
    for rule in (*ignored, *warned):
        if rule not in RULES:
            raise FaultbookFailure(f"there is no rule `{rule}`; the rules are {listed(RULES)}")
    linter = _Linter(catalog, ignored, warned)
    modules = read_modules(paths, [catalog.package], linter.report)
    symbols, all_parse = Symbols(catalog, modules), not linter.report.diagnostics
    checks = {module: _ModuleCheck(linter, symbols, module) for module in modules}
    for check in checks.values():
        check.run()
    for module, key, value in find_prose(linter.sinks, modules, symbols):
        hint = "declare the sentence in the catalog, as a case or a help, and pass only its values"
        message = f"`{key}` is given words that the catalog lacks"
        checks[module].find("free-text", value, message, hint)
    linter.report_unraised()
    # The inference takes as long as mypy does, so it runs only if it has something to check.
    if all_parse and linter.claims - {*ignored} and extra.is_installed():
        from faultbook.tools.raises import analysis, rules

        for found in rules.check(analysis.Analysis(modules, catalog, None)):
            checks[found.module].find(*found[1:])
    return linter.report.diagnostics


class _Linter:
    def __init__(self, catalog: Catalog, ignored: list[str], warned: list[str]) -> None:
        self.catalog = catalog
        self.report = Report()
        self.raised: set[ErrorClass] = set()
        self.classes = {old: c for c in catalog.classes.values() for old in c.renamed_from}
        self.classes |= {cls.label: cls for cls in catalog.classes.values()}
        self.checks = {table.check: table for table in catalog.tables.values()}
        self.sinks: list[Sink] = []
        # The rules that need the inference, and that the code gives something to check.
        self.claims: set[str] = set()
        self._ignored, self._warned = ignored, warned

    def find(self, rule: str, span: Span, message: str, hint: str, lines: Iterable[int]) -> None:
        """Report, unless one of `lines`, or a comment just above them, allows it."""
        numbers = list(lines)
        texts = [span.file.lines[number] for number in numbers]
        above = numbers[0] - 1
        while above >= 0 and span.file.lines[above].lstrip().startswith("#"):
            texts.append(span.file.lines[above])
            above -= 1
        allowed = re.findall(r"[\w-]+", " ".join(_ALLOW.findall("\n".join(texts))))
        if rule not in allowed and rule not in self._ignored:
            severity: Severity = "warning" if rule in self._warned else "error"
            self.report.add(Diagnostic(severity, span, message, hint, rule=rule))

    def report_unraised(self) -> None:
        reached = {ancestor for cls in self.raised for ancestor in cls.lineage}
        for cls in self.catalog.raisable:
            if cls not in reached and not cls.deprecated:
                hint = "raise it, remove it, or mark it `# faultbook: allow[never-raised]`"
                message = f"`{cls.label}` is never raised"
                self.find("never-raised", cls.span, message, hint, [cls.span.line])


class _ModuleCheck:
    def __init__(self, linter: _Linter, symbols: Symbols, module: Module) -> None:
        self._linter = linter
        self._symbols = symbols
        self._module = module
        self._parents = module.parents

    def run(self) -> None:
        for node in self._parents:
            if isinstance(node, ast.Raise) and node.exc is not None:
                self._check_raise(node, node.exc)
            elif isinstance(node, ast.Call):
                self._check_call(node)
            elif isinstance(node, ast.Name | ast.Attribute):
                self._check_reference(node)
            elif isinstance(node, FUNCTIONS):
                if _RAISES_SECTION.search(ast.get_docstring(node) or ""):
                    self._linter.claims.add("raises-doc")
            elif isinstance(node, ast.ExceptHandler) and node.type:
                kinds = getattr(node.type, "elts", [node.type])
                names = (self._symbols.resolve(self._module, kind) or "" for kind in kinds)
                if any(self._symbols.member(a) for n in names for a in self._symbols.ancestors(n)):
                    self._linter.claims.add("never-caught")
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    local = ast.Name(alias.asname or alias.name)
                    self._check_name(alias, self._member(local))

    def _member(self, node: ast.expr) -> str | None:
        return self._symbols.member(self._symbols.resolve(self._module, node))

    def find(
        self,
        rule: str,
        node: ast.expr | ast.keyword | ast.alias,
        message: str,
        hint: str,
        function: ast.FunctionDef | ast.AsyncFunctionDef | None = None,
    ) -> None:
        """A finding about a whole `function` may be allowed anywhere in its heading."""
        statement = next(
            each for each in self._module.enclosing(node) if isinstance(each, ast.stmt)
        )
        # Of a compound statement, only the heading counts.
        last = (node if hasattr(statement, "body") else statement).end_lineno or node.lineno
        lines = range(min(statement.lineno, node.lineno) - 1, last)
        if function:
            first = min(each.lineno for each in (function, *function.decorator_list))
            lines = range(first - 1, max(last, function.lineno))
        elif isinstance(statement, ast.Try | ast.TryStar):
            handler = next(
                e for e in self._module.enclosing(node) if isinstance(e, ast.ExceptHandler)
            )
            lines = range(handler.lineno - 1, last)
        self._linter.find(rule, span_of(self._module.file, node), message, hint, lines)

    def _check_name(self, node: ast.expr | ast.alias, name: str | None) -> None:
        linter, exported = self._linter, self._symbols.exported
        if name and name not in exported and not name.startswith("_"):
            message = f"the catalog has no `{name}`"
            self.find("wrong-field", node, message, linter.report.suggest(name, exported))
        elif (cls := linter.classes.get(name or "")) and name in cls.renamed_from:
            self.find("deprecated", node, f"`{name}` is a former name", f"use `{cls.name}`")

    def _check_reference(self, node: ast.Name | ast.Attribute) -> None:
        """Any use that may lead to a raise counts as one, since errors get passed around."""
        name = self._member(node)
        if isinstance(node, ast.Attribute):
            self._check_name(node, name)
        if name is None:
            return
        linter = self._linter
        linter.raised |= {rule.target.error for rule in self._rules(name)}
        if name == "from_record":
            linter.raised.update(linter.catalog.numbered)
        if name in linter.checks:
            linter.raised.add(linter.checks[name].error)
        if name in linter.classes and not self._only_inspects(node):
            linter.raised.add(cls := linter.classes[name])
            if cls.deprecated:
                self.find("deprecated", node, f"`{cls.label}` is deprecated", cls.deprecated)

    def _only_inspects(self, node: ast.expr) -> bool:
        parent = self._parents[node]
        if isinstance(parent, ast.Tuple | ast.BinOp | ast.Subscript):
            return self._only_inspects(parent)
        if isinstance(parent, ast.Call) and node is not parent.func:
            return getattr(parent.func, "id", getattr(parent.func, "attr", "")) in _INSPECTORS
        if isinstance(parent, ast.AnnAssign):
            return node is parent.annotation
        if isinstance(parent, ast.Attribute):
            return parent.attr == "code"
        return isinstance(
            parent, (ast.ExceptHandler, ast.MatchClass, ast.Compare, ast.arg, *FUNCTIONS)
        )

    def _rules(self, name: str | None) -> Sequence[Rule]:
        catalog = self._linter.catalog
        if name in catalog.boundaries:
            return catalog.boundaries[name].rules
        return catalog.conversions if name == "converting" else ()

    def _context_class(self, call: ast.Call) -> ErrorClass | None:
        if self._member(call.func) != "context" or not call.args:
            return None
        return self._linter.classes.get(self._member(call.args[0]) or "")

    def _check_call(self, call: ast.Call) -> None:
        name = self._member(call.func) or ""
        cls, wrapper = self._linter.classes.get(name), self._context_class(call)
        if (
            self._symbols.resolve(self._module, call.func)
            == f"{self._linter.catalog.package}.fastapi.responses"
        ):
            self._linter.claims.add("responses")
        if getattr(call.func, "attr", "") == "add_note":
            self._linter.sinks += [(self._module, "add_note", value) for value in call.args]
        # A class that is there to be caught takes any text, though its catalog does not ask for it.
        if cls and cls.kind in ("root", "category") and "message" not in cls.settings:
            self._linter.sinks += [(self._module, cls.name, value) for value in call.args]
        fields: Sequence[Field]
        positional: Sequence[Field] | None
        if cls and not cls.handwritten_constructor:
            fields, positional = cls.fields, None if cls.freeform else cls.positional
        elif boundary := self._linter.catalog.boundaries.get(name):
            fields, positional = boundary.fields, [f for f in boundary.fields if not f.keyword_only]
        elif wrapper and wrapper.source:
            name, fields, positional = (
                wrapper.label,
                [f for f in wrapper.fields if f.role == "field"],
                None,
            )
        else:
            if wrapper:
                self.find("wrong-field", call.args[0], f"`{wrapper.label}` declares no source", "")
            return
        for node, message, hint in check_arguments(call, name, fields, positional):
            self.find("wrong-field", node, message, hint)
        given = bound(call, [field.python_name for field in positional or ()])
        for field in fields:
            if field.python_name in given and not any(o.choices for o in field.type.options):
                sink = self._module, field.python_name, given[field.python_name]
                self._linter.sinks.append(sink)

    def _check_raise(self, statement: ast.Raise, value: ast.expr) -> None:
        enclosing = self._module.enclosing(statement)
        scope = next(each for each in enclosing if isinstance(each, (*FUNCTIONS, ast.Module)))
        for name in self._raised_classes(value, scope):
            ancestors = self._symbols.ancestors(name)
            is_hook = getattr(scope, "name", "") in _ATTRIBUTE_HOOKS
            if name in _PROTOCOL or (is_hook and name == "builtins.AttributeError"):
                continue
            if any(map(self._symbols.member, ancestors)):
                continue
            if not ancestors & {"builtins.BaseException"}:
                ancestors |= {"builtins.Exception", "builtins.BaseException"}
            caught, converted = self._handled(enclosing[: enclosing.index(scope) + 1])
            if ancestors & converted and not ancestors & caught:
                self._linter.sinks.append((self._module, "source", value))
            elif not ancestors & caught:
                hint = "raise a catalog error, or mark the line `# faultbook: allow[bypass]`"
                message = f"`{name.rpartition('.')[2]}` is not in the catalog"
                self.find("bypass", getattr(value, "func", value), message, hint)

    def _raised_classes(self, value: ast.expr, scope: ast.AST) -> list[str]:
        """The classes that `raise value` surely makes. What a function returns is not known."""
        made = [value.body, value.orelse] if isinstance(value, ast.IfExp) else [value]
        if isinstance(value, ast.Name):
            made += [
                node.value
                for node in ast.walk(scope)
                if isinstance(node, ast.Assign)
                and any(getattr(target, "id", None) == value.id for target in node.targets)
            ]
        names = []
        for node in made:
            while isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "with_traceback":
                node = getattr(node.func, "value", node)
            name = self._symbols.resolve(self._module, getattr(node, "func", node))
            if name and self._is_class(name):
                names.append(name)
        return names

    def _is_class(self, name: str) -> bool:
        last = name.rpartition(".")[2].lstrip("_")
        looks_like_one = (last[:1].isupper() and not last.isupper()) or last in ("error", "timeout")
        return bool(looks_like_one or builtin_exception(name) or self._symbols.definition(name))

    def _handled(self, enclosing: list[ast.AST]) -> tuple[set[str | None], set[str]]:
        """The classes that are caught before they leave the function, and those converted."""
        caught: set[str | None] = set()
        converted: set[str] = set()
        calls: list[ast.expr] = []
        for inner, node in pairwise(enclosing):
            if isinstance(node, ast.With | ast.AsyncWith):
                calls += [item.context_expr for item in node.items]
            elif isinstance(node, FUNCTIONS):
                calls += node.decorator_list
            elif isinstance(node, ast.Try) and inner in node.body:
                for handler in filter(_absorbs, node.handlers):
                    kinds = getattr(
                        handler.type, "elts", [handler.type or ast.Name("BaseException")]
                    )
                    caught |= {self._symbols.resolve(self._module, kind) for kind in kinds}
        for call in calls:
            if isinstance(call, ast.Call):
                converted |= {rule.source for rule in self._rules(self._member(call.func))}
                cls = self._context_class(call)
                converted |= set(cls.source.types if cls and cls.source else ())
        return caught, converted


def _absorbs(handler: ast.ExceptHandler) -> bool:
    """Whether what the handler catches is never raised again as it is."""
    raises = (node for node in ast.walk(handler) if isinstance(node, ast.Raise))
    return not any(
        each.exc is None or getattr(each.exc, "id", "") == handler.name for each in raises
    )
