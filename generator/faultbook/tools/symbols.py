"""Working out what a name in the user's code refers to, across the files being read."""

import ast

from faultbook.catalog.model import Catalog
from faultbook.catalog.names import builtin_exception
from faultbook.describe import describe
from faultbook.targets.python.needs import Needs
from faultbook.tools.modules import Module

MAX_HOPS = 20


class Symbols:
    def __init__(self, catalog: Catalog | None, modules: list[Module]) -> None:
        self.modules = {module.name: module for module in modules}
        self._package = catalog and catalog.package
        self._with_cases = {cls.name for cls in catalog.errors if cls.cases} if catalog else set()
        # The names that the generated package has.
        self.exported: set[str] = set()
        if catalog:
            needs = Needs(describe(catalog))
            self.exported |= {*catalog.names, *needs.exports, *needs.helpers & {"fastapi"}}
            for cls in catalog.classes.values():
                self.exported |= {cls.label, *cls.renamed_from}

    def resolve(self, module: Module, node: ast.expr) -> str | None:
        """The dotted name behind an expression, following re-exports. None for a variable."""
        name = self._dotted(module, node)
        return name and self.follow(name)

    def follow(self, name: str) -> str:
        for _ in range(MAX_HOPS):
            following = self._follow(name)
            if following is None or following == name:
                break
            name = following
        return name

    def member(self, name: str | None) -> str | None:
        """The name within the generated package, if this is one of its attributes or cases."""
        owner, _, last = (name or "").rpartition(".")
        outer, _, error = owner.rpartition(".")
        if outer == self._package and error in self._with_cases and last[:1].isupper():
            return f"{error}.{last}"
        return last if owner == self._package else None

    def definition(self, name: str) -> tuple[Module, ast.ClassDef] | None:
        owner, _, last = name.rpartition(".")
        module = self.modules.get(owner)
        return (module, module.classes[last]) if module and last in module.classes else None

    def ancestors(self, name: str) -> set[str]:
        """A class's own name and those of its bases, as far as the files show them."""
        found, waiting = set(), [name]
        while waiting:
            if (current := waiting.pop()) not in found:
                found.add(current)
                if defined := self.definition(current):
                    bases = (self.resolve(defined[0], base) for base in defined[1].bases)
                    waiting += filter(None, bases)
                elif builtin := builtin_exception(current):
                    waiting += [f"builtins.{each.__name__}" for each in builtin.__mro__]
        return found

    def _dotted(self, module: Module, node: ast.expr) -> str | None:
        attributes = []
        while isinstance(node, ast.Attribute):
            attributes.append(node.attr)
            node = node.value
        start = self._lookup(module, node.id) if isinstance(node, ast.Name) else None
        return start and ".".join([start, *reversed(attributes)])

    def _lookup(self, module: Module, name: str) -> str | None:
        if name in module.classes:
            return f"{module.name}.{name}"
        if name in module.names:
            return module.names[name]
        for star in module.stars:
            other = self.modules.get(star)
            offered = self.exported if star == self._package else ()
            if name in offered or (other and (name in other.names or name in other.variables)):
                return f"{star}.{name}"
            if other and self._package in other.stars and name in self.exported:
                return f"{self._package}.{name}"
        builtin = builtin_exception(name)
        return f"builtins.{builtin.__name__}" if builtin else None

    def _follow(self, name: str) -> str | None:
        if self.member(name):
            return None
        parts = name.split(".")
        for cut in range(len(parts) - 1, 0, -1):
            module = self.modules.get(".".join(parts[:cut]))
            if module and (target := self._lookup(module, parts[cut])):
                return ".".join([target, *parts[cut + 1 :]])
        return None
