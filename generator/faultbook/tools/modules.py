"""Finding and reading the user's Python files, and the names that each one binds."""

import ast
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from pathlib import Path

from faultbook.diagnostics import FaultbookFailure, Report, SourceFile
from faultbook.output import MARK
from faultbook.python_source import parse_python

# Tests make errors on purpose, so they would hide those that the library never raises.
SKIPPED_FOLDERS = ("__pycache__", "build", "dist", "node_modules", "site-packages", "test", "tests")
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*FUNCTIONS, ast.Lambda, ast.ClassDef, ast.GeneratorExp)


@dataclass(eq=False)
class Module:
    name: str
    file: SourceFile
    tree: ast.Module
    # The folder in which its top package lies.
    root: Path
    # A local name -> the dotted name that it stands for.
    names: dict[str, str] = field(default_factory=dict)
    imports: list[str] = field(default_factory=list)
    stars: list[str] = field(default_factory=list)
    classes: dict[str, ast.ClassDef] = field(default_factory=dict)
    # What its top level defines or assigns.
    variables: dict[str, ast.AST] = field(default_factory=dict)
    parents: dict[ast.AST, ast.AST] = field(default_factory=dict)
    # The nodes of the module and of each class and function, but for those of scopes within.
    scopes: dict[ast.AST, list[ast.AST]] = field(default_factory=dict)

    def enclosing(self, node: ast.AST) -> list[ast.AST]:
        """The node, and then each that holds it."""
        found = [node]
        while found[-1] in self.parents:
            found.append(self.parents[found[-1]])
        return found

    def bound_in(self, scope: ast.AST) -> dict[str, ast.AST]:
        """The names that a scope defines or assigns, in their order. Imports are left out."""
        found: dict[str, ast.AST] = {}
        outer: list[str] = []
        for node in self.scopes[scope]:
            if isinstance(node, ast.Name):
                if isinstance(node.ctx, ast.Store):
                    found[node.id] = node
            elif isinstance(node, ast.arg):
                found[node.arg] = node
            elif isinstance(node, ast.Global | ast.Nonlocal):
                outer += node.names
            elif not isinstance(node, ast.alias) and isinstance(getattr(node, "name", 0), str):
                found[vars(node)["name"]] = node
        return {name: node for name, node in found.items() if name not in outer}


def read_modules(paths: list[Path], known: list[str], report: Report) -> list[Module]:
    """`known` has dotted names that are in use, such as the generated package's."""
    parsed = {}
    for resolved, path in {path.resolve(): path for path in _python_files(paths)}.items():
        file, tree = parse_python(path, report.error)
        if tree is not None and MARK not in file.lines[0]:
            parsed[resolved] = file, tree
    if not parsed and not report.diagnostics:
        raise FaultbookFailure(f"there are no Python files in {', '.join(map(str, paths))}")
    roots = _roots({path: tree for path, (_, tree) in parsed.items()}, known)
    return [_module(path, roots[path], *parsed[path]) for path in parsed]


def imported_modules(
    modules: list[Module], package: str, installed: Collection[str], report: Report
) -> list[Module]:
    """The rest of the project that these import, and the `installed` names, but not `package`."""
    roots = [*dict.fromkeys([*(module.root for module in modules), Path.cwd()])]
    elsewhere = {name.partition(".")[0]: [*map(Path, sys.path)] for name in installed}
    seen, found = {module.name for module in modules}, [*modules]
    for module in found:  # The list grows as it is walked.
        for dotted in (module.name, *module.imports, *installed):
            parts = dotted.split(".")
            for end, last in enumerate(parts):
                name = ".".join(parts[: end + 1])
                if name == package or parts[0] in sys.stdlib_module_names:
                    break
                places = (
                    (root.joinpath(*parts[:end], file), root)
                    for root in (*roots, *elsewhere.get(parts[0], ()))
                    for file in (f"{last}/__init__.py", f"{last}.py")
                )
                if name not in seen and (
                    place := next((p for p in places if p[0].is_file()), None)
                ):
                    file, tree = parse_python(place[0], report.error)
                    found += [_module(*place, file, tree)] if tree else []
                seen.add(name)
    return found[len(modules) :]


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


def _roots(trees: Mapping[Path, ast.Module], known: list[str]) -> dict[Path, Path]:
    """For each file, the folder from which it is imported."""
    # A folder without `__init__.py` is a package too, if the imports treat it as one.
    dotted, packages = [*known], set[Path]()
    for path, tree in trees.items():
        for node in tree.body:
            if isinstance(node, ast.ImportFrom) and node.level:
                packages.update(path.parents[: node.level])
            elif isinstance(node, ast.ImportFrom):
                dotted += [f"{node.module}.{each.name}" for each in node.names]
            elif isinstance(node, ast.Import):
                dotted += [each.name for each in node.names]
    children: dict[str, set[str]] = defaultdict(set)
    for name in dotted:
        for outer, inner in pairwise(name.split(".")):
            children[outer].update({inner} - {outer})

    @cache
    def is_imported(folder: Path) -> bool:
        inner = children.get(folder.name, ())
        return any((folder / f"{name}{end}").exists() for name in inner for end in ("", ".py"))

    # The generated module may not have been written yet.
    holders = {part for name in known for part in name.split(".")[:-1]}
    roots = {}
    for path in trees:
        root = next(filter(is_imported, path.parents), path.parent)
        unused = {*holders}
        while root != root.parent and (
            (root / "__init__.py").exists()
            or root in packages
            or is_imported(root)
            or root.name in unused
        ):
            unused.discard(root.name)
            root = root.parent
        roots[path] = root
    # Scripts in several folders may share a name, with each other or with a standard module.
    counts = Counter(path.relative_to(root) for path, root in roots.items())
    for path, root in [*roots.items()]:
        if counts[relative := path.relative_to(root)] > 1:
            roots[path] = Path(os.path.commonpath([*roots.values()]))
        elif str(relative.with_suffix("")) in sys.stdlib_module_names:
            roots[path] = root.parent
    return roots


def _module(path: Path, root: Path, file: SourceFile, tree: ast.Module) -> Module:
    *package, last = path.relative_to(root).with_suffix("").parts
    module = Module(".".join([*package, last]).removesuffix(".__init__"), file, tree, root)
    waiting: list[tuple[ast.AST, list[ast.AST]]] = [(tree, [])]
    while waiting:
        node, scope = waiting.pop()
        scope.append(node)
        if node is tree or isinstance(node, _SCOPES):
            scope = module.scopes[node] = []
        if type(node) not in (ast.Name, ast.Constant):
            for child in [*ast.iter_child_nodes(node)][::-1]:
                module.parents[child] = node
                waiting.append((child, scope))
        if isinstance(node, ast.ClassDef):
            module.classes[node.name] = node
        elif isinstance(node, ast.Import | ast.ImportFrom):
            _add_import(module, node, package)
    module.variables = module.bound_in(tree)
    return module


def _add_import(module: Module, node: ast.Import | ast.ImportFrom, package: list[str]) -> None:
    for alias in node.names:
        if isinstance(node, ast.Import):
            top = alias.name.partition(".")[0]
            module.names[alias.asname or top] = alias.name if alias.asname else top
            module.imports.append(alias.name)
            continue
        start = package[: max(0, len(package) - node.level + 1)] if node.level else []
        origin = ".".join([*start, *filter(None, [node.module])])
        module.imports.append(dotted := f"{origin}.{alias.name}".lstrip("."))
        if alias.name == "*":
            module.stars.append(origin)
        else:
            module.names[alias.asname or alias.name] = dotted
