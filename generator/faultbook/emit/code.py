"""The generated package, or the single module that stands for it."""

import ast
import re
from functools import cache
from importlib.resources import files

from faultbook.catalog.model import Catalog, ErrorClass
from faultbook.catalog.names import PACKAGE_API
from faultbook.emit.classes import ClassWriter, table_name
from faultbook.emit.functions import FunctionWriter
from faultbook.emit.imports import Imports
from faultbook.emit.layout import Layout
from faultbook.emit.python import import_order, literal
from faultbook.emit.templates import Templates

# In the order in which they depend on each other, with the names that are taken from each.
_SUPPORT = {
    "_text": (),
    "_catalog": ("Location", "_catalog"),
    "_state": (),
    "_fault": ("_Fault", "by_code", "exit_code", "http_status", "is_retryable", "status_name"),
    "_wire": ("from_dict", "to_problem"),
    "_boundary": ("Boundary", "_context"),
}


def render_code(catalog: Catalog, templates: Templates) -> dict[str, str]:
    path = catalog.package.replace(".", "/")
    if catalog.output.single_module:
        return {f"{path}.py": _main_module(catalog, templates)}
    made = {"__init__.py": _main_module(catalog, templates)}
    made |= {f"{name}.py": _support(name) for name in _SUPPORT}
    deferred: dict[str, list[ErrorClass]] = {}
    for cls in catalog.classes.values():
        if cls.deferred:
            deferred.setdefault(_home(cls), []).append(cls)
    for module, classes in deferred.items():
        made[f"{module[1:]}.py"] = _feature_module(catalog, classes, templates)
    made["py.typed"] = ""
    return {f"{path}/{name}": text for name, text in made.items()}


def _home(cls: ErrorClass) -> str:
    """The module that defines a class, relative to the package.

    A deferred class gets one named for all the features that it needs, so no import is circular.
    """
    if not cls.deferred:
        return "."
    features = {ancestor.setting("feature") for ancestor in cls.lineage if ancestor.deferred}
    return "._feature_" + "__".join(sorted(filter(None, features)))


def _main_module(catalog: Catalog, templates: Templates) -> str:
    layout = Layout(catalog.output.line_length)
    imports = Imports(catalog)
    writer = ClassWriter(catalog, imports, layout)
    functions = FunctionWriter(catalog, imports, writer, layout)
    classes = list(catalog.classes.values())
    renamed = {old: cls.name for cls in classes for old in cls.renamed_from}
    deferred = {cls.name: _home(cls) for cls in classes if cls.deferred}
    facts = {
        "root": catalog.root.name,
        "url": catalog.url,
        "skip_frames": catalog.skip_frames,
        "codes": {cls.code: cls.name for cls in classes if cls.code},
        "renamed": renamed,
        "deferred": deferred,
    }
    public = [*PACKAGE_API, *catalog.boundaries, *(t.check for t in catalog.tables.values())]
    public += [cls.name for cls in classes if not cls.deferred]
    topmost = [cls.name for cls in classes if not cls.parents and not cls.deferred]
    parts = {
        "docstring": layout.docstring(catalog.doc or f"The errors of {catalog.package}."),
        "exports": layout.statement(literal(sorted(public, key=import_order)), 0, "__all__ = "),
        "tables": [functions.table(table) for table in catalog.tables.values()],
        "classes": [writer.write(cls) for cls in classes if not cls.deferred],
        "functions": [
            *map(functions.check, catalog.tables.values()),
            *map(functions.boundary, catalog.boundaries.values()),
            functions.converting(),
        ],
        "context_signatures": functions.context_signatures(),
        "any_error": _any_error(topmost, layout),
        "renamed": renamed,
        "has_getattr": bool(renamed or deferred),
        "facts": [
            layout.statement(literal(v), 0, f"_catalog.{k} = ") for k, v in facts.items() if v
        ],
    }
    for name, module in deferred.items():
        imports.need(module, f"{name} as {name}", typing_only=True)
    _import_support(catalog, imports)
    support = _inline_support(imports) if catalog.output.single_module else []
    return templates.render("code/module.py", **parts, support=support, imports=imports)


def _any_error(names: list[str], layout: Layout) -> str:
    line = f"    _AnyError = {' | '.join(names)}"
    if layout.fits(line):
        return line
    inner = f"        {' | '.join(names)}"
    inner = inner if layout.fits(inner) else inner.replace(" | ", "\n        | ")
    return f"    _AnyError = (\n{inner}\n    )"


def _import_support(catalog: Catalog, imports: Imports) -> None:
    for module, names in _SUPPORT.items():
        for name in names:
            imports.need(f".{module}", name)
    if catalog.tables:
        imports.need("._fault", "_Status")


def _inline_support(imports: Imports) -> list[str]:
    """For a single module: the body of each support file, with its imports moved to the top."""
    imports.needed = {m: names for m, names in imports.needed.items() if not m.startswith(".")}
    return [_inlined(_support(module), imports) for module in _SUPPORT]


def _inlined(source: str, imports: Imports) -> str:
    """Each support file opens with its imports, and then an `if TYPE_CHECKING` block."""
    source = re.sub(r" +from \.\w+ import \w+\n\n(?= +return)", "", source)
    lines, nodes = source.split("\n"), ast.parse(source).body
    guard = next(node for node in nodes if isinstance(node, ast.If))
    for node in [*nodes[: nodes.index(guard)], *guard.body]:
        typing_only = node in guard.body
        if isinstance(node, ast.Import):
            imports.need(node.names[0].name, typing_only=typing_only)
        elif isinstance(node, ast.ImportFrom) and not node.level and node.module != "__future__":
            for alias in node.names:
                imports.need(str(node.module), alias.name, typing_only=typing_only)
    body = "\n".join(lines[guard.end_lineno :])
    type_variables = [lines[node.lineno - 1] for node in guard.body if isinstance(node, ast.Assign)]
    return "\n".join(
        ["if TYPE_CHECKING:", *type_variables, body] if type_variables else [body]
    ).strip()


def _feature_module(catalog: Catalog, classes: list[ErrorClass], templates: Templates) -> str:
    layout = Layout(catalog.output.line_length)
    imports = Imports(catalog)
    writer = ClassWriter(catalog, imports, layout)
    written = [writer.write(cls) for cls in classes]
    here = set(classes)
    for code in written:
        for parent in code.cls.parents:
            if parent not in here:
                imports.need(_home(parent), parent.name)
        if "_Fault" in code.header + code.attributes:
            imports.need("._fault", "_Fault")
        if code.constructor and code.cls.setting("location"):
            imports.need("._catalog", "Location", typing_only=True)
        if "table" in code.cls.own:
            imports.need(".", table_name(code.cls.own["table"]))
    for name in imports.mentioned_classes:
        if catalog.classes[name] not in here:
            imports.need(_home(catalog.classes[name]), name, typing_only=True)
    return templates.render("code/feature.py", classes=written, imports=imports)


@cache
def _support(name: str) -> str:
    return files("faultbook.support").joinpath(f"{name}.py").read_text(encoding="utf-8")
