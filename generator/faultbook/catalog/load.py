"""From a path to a checked catalog."""

import re
import sys
from pathlib import Path, PurePosixPath

from faultbook.catalog.boundaries import BoundaryReader, read_conversions
from faultbook.catalog.classes import ClassReader
from faultbook.catalog.examples import read_examples
from faultbook.catalog.includes import DocumentReader
from faultbook.catalog.model import Catalog, Feature, Output
from faultbook.catalog.names import check_dotted, check_identifier
from faultbook.catalog.namespace import Namespace
from faultbook.catalog.statuses import read_tables
from faultbook.catalog.tree import Table, new_table
from faultbook.diagnostics import CatalogFailure, Report


def load(path: Path) -> Catalog:
    """Raise CatalogFailure, with every fault that can be found, unless the catalog is sound."""
    report = Report()
    document = DocumentReader(report).read(path)
    if document is None:
        raise CatalogFailure(report.diagnostics)
    catalog = _read_settings(path, document, report)
    names = Namespace(report)
    classes = ClassReader(catalog, document, names, report)
    classes.read()
    read_tables(catalog, document, classes, names, report)
    classes.check()
    read_conversions(catalog, report)
    BoundaryReader(catalog, classes, report).read(document, names)
    read_examples(catalog, classes.bodies, report)
    _check_imports(catalog, names, report)
    report.raise_if_failed()
    catalog.warnings = report.diagnostics
    return catalog


def _read_settings(path: Path, document: Table, report: Report) -> Catalog:
    package = document.get("package")
    if package is None and not document.mentions("package"):
        span = document.span._replace(end_line=-1)
        report.error(span, "the catalog needs a `package`", "for example `package: my_errors`")
    elif package is not None and package.partition(".")[0] in sys.stdlib_module_names:
        message = f"`{package}` would clash with the standard library"
        report.error(package.span, message, "choose another name")
    elif package is not None:
        check_dotted(package, "a package", report)
    url = document.get("url")
    if url is not None and not re.fullmatch(r"https?://[!#-;=?-~]+", url):
        report.error(
            url.span, "`url` must be an http or https address, in ASCII and without spaces"
        )
    triggers = document.table("triggers")
    skipped = document.texts("skip_frames")
    return Catalog(
        path=path,
        package=str(package),
        title=" ".join(document.get("title", "Errors").split()),
        doc=document.prose("doc"),
        url=url.rstrip("/") + "/" if url else "",
        output=_read_output(path.parent, document.table("output"), report),
        triggers=_relative(triggers, "path", "tests/triggers", report) or "tests/triggers",
        missing_triggers=str(triggers.get("missing", "skip")),
        skip_frames=tuple(str(name) for name in skipped if check_dotted(name, "a module", report)),
        retired_codes=tuple(map(str, document.texts("retired_codes"))),
        features=_read_features(document.table("features"), report),
    )


def _read_output(folder: Path, output: Table, report: Report) -> Output:
    templates = _relative(output, "templates", "", report)
    return Output(
        folder=folder / (_relative(output, "dir", "generated", report) or "."),
        code=_relative(output, "code", ".", report),
        docs=_relative(output, "docs", "docs", report),
        tests=_relative(output, "tests", "tests", report),
        single_module=output.get("layout") == "module",
        line_length=output.get("line_length").integer if "line_length" in output else 88,
        templates=folder / templates if templates else None,
    )


def _relative(table: Table, key: str, default: str, report: Report) -> str | None:
    text = table.get(key)
    if text is None or text.truth:
        return default
    if text.truth is False:
        return None
    path = PurePosixPath(text.replace("\\", "/"))
    if path.is_absolute() or re.match(r"[A-Za-z]:", text) or not text.isprintable():
        report.error(text.span, f"`{key}` must be a relative path")
    elif ".." in path.parts and key not in ("dir", "path", "templates"):
        hint = "point `dir` at a folder that holds all the output"
        report.error(text.span, f"`{key}` must stay inside the output folder", hint)
    return str(path)


def _read_features(features: Table, report: Report) -> dict[str, Feature]:
    found = {}
    for name, node in features.items():
        body = node if isinstance(node, Table) else new_table(name.span)
        check_identifier(name, "a feature", report)
        modules = [str(m) for m in body.texts("requires") if check_dotted(m, "a module", report)]
        found[str(name)] = Feature(str(name), body.prose("doc"), tuple(modules))
    return found


def _check_imports(catalog: Catalog, names: Namespace, report: Report) -> None:
    """Annotations spell outside types in full, so their packages' names must stay free."""
    types = {field.type for cls in catalog.classes.values() for field in cls.fields}
    types |= {field.type for each in catalog.boundaries.values() for field in each.fields}
    packages = {t.name.partition(".")[0] for kind in types for t in kind.walk() if "." in t.name}
    for package in packages & names.taken.keys():
        message = f"`{package}` would hide the module of that name, which a field's type needs"
        report.error(names.taken[package].span, message, "choose another name")
