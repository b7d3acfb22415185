"""Working out what a name in the user's code refers to, across the files being linted."""

import ast
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from faultbook.catalog.model import Catalog
from faultbook.catalog.names import builtin_exception
from faultbook.diagnostics import FaultbookFailure, Report, SourceFile
from faultbook.output import MARK
from faultbook.python_source import parse_python

# Tests make errors on purpose, so they would hide those that the library never raises.
SKIPPED_FOLDERS = ("__pycache__", "build", "dist", "node_modules", "site-packages", "test", "tests")
MAX_HOPS = 20
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass(eq=False)
class Module:
    name: str
    file: SourceFile
    tree: ast.Module
    # A local name -> the dotted name that it stands for.
    names: dict[str, str] = field(default_factory=dict)
    stars: list[str] = field(default_factory=list)
    classes: dict[str, ast.ClassDef] = field(default_factory=dict)
    parents: dict[ast.AST, ast.AST] = field(default_factory=dict)

    def enclosing(self, node: ast.AST) -> list[ast.AST]:
        """The node, and then each that holds it."""
        found = [node]
        while found[-1] in self.parents:
            found.append(self.parents[found[-1]])
        return found


class Symbols:
    def __init__(self, catalog: Catalog, exported: set[str], modules: list[Module]) -> None:
        self._package = catalog.package
        self._exported = exported
        self._with_cases = {cls.name for cls in catalog.errors if cls.cases}
        self._modules = {module.name: module for module in modules}

    def resolve(self, module: Module, node: ast.expr) -> str | None:
        """The dotted name behind an expression, following re-exports. None for a variable."""
        name = self._dotted(module, node)
        for _ in range(MAX_HOPS):
            if name is None or (following := self._follow(name)) in (None, name):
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
        module = self._modules.get(owner)
        return (module, module.classes[last]) if module and last in module.classes else None

    def ancestors(self, name: str) -> set[str]:
        """A class's own name and those of its bases, as far as the linted files show them."""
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
            other = self._modules.get(star)
            offered = self._exported if star == self._package else ()
            if name in offered or (other and (name in other.names or name in other.classes)):
                return f"{star}.{name}"
            if other and self._package in other.stars and name in self._exported:
                return f"{self._package}.{name}"
        builtin = builtin_exception(name)
        return f"builtins.{builtin.__name__}" if builtin else None

    def _follow(self, name: str) -> str | None:
        if self.member(name):
            return None
        parts = name.split(".")
        for cut in range(len(parts) - 1, 0, -1):
            module = self._modules.get(".".join(parts[:cut]))
            if module and (target := self._lookup(module, parts[cut])):
                return ".".join([target, *parts[cut + 1 :]])
        return None


def read_modules(paths: Iterable[Path], package: str, report: Report) -> list[Module]:
    modules = []
    for path in {path.resolve(): path for path in _python_files(paths)}.values():
        file, tree = parse_python(path, report.error)
        if tree is not None and MARK not in file.lines[0]:
            parts = _module_path(path.resolve(), package)
            module = Module(".".join(parts).removesuffix(".__init__"), file, tree)
            _collect(module, parts[:-1])
            modules.append(module)
    return modules


def _python_files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.exists():
            raise FaultbookFailure(f"there is no file or folder {path}")
        if not path.is_dir():
            yield path
        for folder, folders, files in os.walk(path):
            folders[:] = sorted(name for name in folders if not _is_skipped(Path(folder, name)))
            yield from (Path(folder, name) for name in sorted(files) if name.endswith(".py"))


def _is_skipped(folder: Path) -> bool:
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    return folder.name in SKIPPED_FOLDERS or folder.name.startswith(".") or is_environment


def _module_path(path: Path, package: str) -> list[str]:
    parts = [path.stem]
    for folder in path.parents:
        # The package that holds the generated module may be a namespace package.
        if not (folder / "__init__.py").exists() and folder.name not in package.split(".")[:-1]:
            break
        parts.insert(0, folder.name)
        if folder.name == package.partition(".")[0]:
            break
    return parts


def _collect(module: Module, package: list[str]) -> None:
    for node in ast.walk(module.tree):
        module.parents |= dict.fromkeys(ast.iter_child_nodes(node), node)
        if isinstance(node, ast.ClassDef):
            module.classes[node.name] = node
        elif isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                module.names[alias.asname or top] = alias.name if alias.asname else top
        elif isinstance(node, ast.ImportFrom):
            start = package[: max(0, len(package) - node.level + 1)] if node.level else []
            origin = ".".join([*start, *filter(None, [node.module])])
            for alias in node.names:
                if alias.name == "*":
                    module.stars.append(origin)
                else:
                    module.names[alias.asname or alias.name] = f"{origin}.{alias.name}".lstrip(".")
