"""The code under study: its modules, its classes, and which of those are the errors to follow."""

import ast
import re
from dataclasses import replace
from functools import cache

from faultbook.catalog.model import Catalog, ErrorClass, Placement
from faultbook.diagnostics import FaultbookFailure, Report, did_you_mean
from faultbook.render import render
from faultbook.tools.modules import FUNCTIONS, Module, imported_modules
from faultbook.tools.raises.static import Types
from faultbook.tools.symbols import Symbols


class Program:
    def __init__(self, given: list[Module], catalog: Catalog | None, base: str | None) -> None:
        self.catalog, self.package = catalog, catalog.package if catalog else ""
        report = Report()
        # The library that defines the base may raise it too, wherever that is installed.
        self.modules = given + imported_modules(given, self.package, [base] if base else [], report)
        report.raise_if_failed()
        self.symbols = Symbols(catalog, self.modules)
        self.tops = {module.name.partition(".")[0] for module in self.modules}
        imported = {name.partition(".")[0] for module in self.modules for name in module.imports}
        self.uses_fastapi = "fastapi" in imported
        self.types = Types(self.modules, _python_files(catalog) if catalog else {})
        # For each of the code's classes: the names that its body binds, those of them that are
        # annotated, and its methods that only stand for those of other classes.
        self.members: dict[str, dict[str, ast.AST]] = {}
        self._annotated: dict[str, list[str]] = {}
        self.abstract: set[ast.AST] = set()
        for module in self.modules:
            for node in module.scopes:
                if isinstance(node, ast.ClassDef):
                    self._add_class(module, node)
        self.member_names = {name for names in self.members.values() for name in names}
        classes = catalog.classes.values() if catalog else ()
        self.declared = {self.name_of(cls): cls for cls in classes}
        self.labelled = {label: cls for cls in classes for label in (*cls.renamed_from, cls.label)}
        self.canonical, self.ancestors = cache(self._canonical), cache(self._ancestors)
        self.kinds, self.only_error = cache(self._kinds), cache(self._only_error)
        self.givers, self.stores = cache(self._givers), cache(self._stores)
        self.fields, self.hooks = cache(self._fields), cache(self._hooks)
        tops = {name for name, cls in self.declared.items() if not cls.parents}
        self.roots = {self._find_base(base)} if base else tops
        # With a base such as `OSError`, any call of a library may raise it.
        self.libraries_raise = not self.roots <= {*self.members, *self.declared}

    def name_of(self, cls: ErrorClass) -> str:
        return f"{self.package}.{cls.name}"

    def label(self, name: str) -> str:
        """The bare name to report. A case counts as its error."""
        cls = self.declared.get(name)
        return cls.label.partition(".")[0] if cls else name.rpartition(".")[2]

    def is_followed(self, name: str) -> bool:
        return not self.roots.isdisjoint(self.ancestors(name))

    def is_exception(self, name: str) -> bool:
        return "builtins.BaseException" in self.ancestors(name) or self.is_followed(name)

    def _canonical(self, name: str) -> str:
        """One name for a catalog's class, by whichever module, label or former name it goes."""
        if cls := self.labelled.get(self.symbols.member(name) or ""):
            return self.name_of(cls)
        short = f"{self.package}.{name.rpartition('.')[2]}"
        return short if name.startswith(f"{self.package}.") and short in self.declared else name

    def _ancestors(self, name: str) -> frozenset[str]:
        found = {*map(self.canonical, {*self.types.mro(name), *self.symbols.ancestors(name)})}
        for each in found & self.declared.keys():
            found.update(map(self.name_of, self.declared[each].lineage))
            found.update(self.types.mro(self.types.find_class(each) or each))
        return frozenset(found)

    def _kinds(self, name: str) -> list[str]:
        """The classes of the code and of the catalog that a value of this type may have."""
        is_protocol = name in self.members and self.types.is_protocol(name)
        return [
            each
            for each in (*self.members, *self.declared)
            if name in self.ancestors(each) or (is_protocol and self.types.implements(each, name))
        ]

    def _only_error(self, name: str) -> list[str]:
        """The classes of a value declared as an exception, unless they are several errors."""
        if not self.is_exception(name := self.canonical(name)):
            return []
        kinds = [kind for kind in self.kinds(name) if self.is_followed(kind)]
        if not kinds and not any(name in self.ancestors(root) for root in self.roots):
            return [name]
        return kinds if name in kinds and len({*map(self.label, kinds)}) == 1 else []

    def _givers(self, name: str, attribute: str, how: str) -> frozenset[str]:
        """Where an attribute is defined for a class: `itself`, all `below` it, or `super`."""
        found = set()
        for kind in [name] if how == "itself" else self.kinds(name):
            mro = self.types.mro(kind)
            for each in mro[mro.index(name) + 1 :] if how == "super" and name in mro else mro:
                own = self.members.get(each)
                if self.types.declares(each, attribute) if own is None else attribute in own:
                    found.add(each)
                elif self.types.has_method(each, attribute):
                    found.add("builtins.object")
                else:
                    continue
                break
        return frozenset(found)

    def _stores(self, name: str, attribute: str) -> frozenset[str]:
        """The classes under which the values that are assigned to an attribute are kept."""
        found = set()
        for kind in self.kinds(name):
            own = (each for each in self.types.mro(kind) if each in self.members)
            found.update([each for each in own if self.types.declares(each, attribute)][-1:])
        return frozenset(found)

    def _fields(self, name: str) -> list[str]:
        """What a dataclass or a model keeps of its arguments, in their order."""
        if self.givers(name, "__init__", "itself") & self.members.keys():
            return []
        mro = reversed(self.types.mro(name))
        return [*{field: None for each in mro for field in self._annotated.get(each, ())}]

    def _hooks(self, name: str, is_new: bool) -> list[str]:
        """The methods that a library's base may call: as an instance is made, or else later."""
        mro = self.types.mro(name)
        bases = [each for each in mro if each not in self.members and "builtins." not in each]
        return [
            method
            for each in mro
            for method, node in self.members.get(each, {}).items()
            if isinstance(node, FUNCTIONS) and method not in ("__init__", "__new__")
            if any("validator" in ast.unparse(decorator) for decorator in node.decorator_list)
            or method == "model_post_init"
            or (not is_new and any(self.types.declares(base, method) for base in bases))
        ]

    def _add_class(self, module: Module, node: ast.ClassDef) -> None:
        name = f"{module.name}.{node.name}"
        self.members.setdefault(name, {}).update(module.bound_in(node))
        for each in node.body:
            if isinstance(each, ast.AnnAssign) and "ClassVar" not in ast.unparse(each.annotation):
                self._annotated.setdefault(name, []).append(ast.unparse(each.target))
            elif isinstance(each, FUNCTIONS) and _is_abstract(each, node):
                self.abstract.add(each)

    def _find_base(self, base: str) -> str:
        name = self.canonical(self.symbols.follow(base if "." in base else f"builtins.{base}"))
        known = [*self.members, *self.declared]
        found = name if name in known else self.types.find_class(name)
        if found is None:
            same = [each for each in known if self.label(each) == self.label(base)]
            hint = f"did you mean `{same[0]}`?" if same else did_you_mean(base, known)
            advice = hint or "give its dotted name, such as my_library.errors.Error"
            raise FaultbookFailure(f"the code neither defines nor imports `{base}`; {advice}")
        is_exception = "builtins.BaseException" in self.ancestors(found)
        if not is_exception and not self.types.has_unknown_base(found):
            raise FaultbookFailure(f"`{base}` is not an exception class")
        return found


def _is_abstract(method: ast.FunctionDef | ast.AsyncFunctionDef, owner: ast.ClassDef) -> bool:
    match method.body[bool(ast.get_docstring(method)) :]:
        case [ast.Raise() as statement]:
            return "NotImplementedError" in ast.unparse(statement)
        case [] | [ast.Pass()] | [ast.Expr(ast.Constant())]:
            marks = " ".join(map(ast.unparse, (*method.decorator_list, *owner.bases)))
            return bool(re.search("abstract|Protocol", marks))
    return False


def _python_files(catalog: Catalog) -> dict[str, str]:
    """The package is made afresh, so that the answer is the same before and after `generate`."""
    output = replace(catalog.output, placements=(Placement("python", "."),))
    files = render(replace(catalog, output=output), Report())
    return {path: text for path, text in files.items() if path.endswith(".py")}
