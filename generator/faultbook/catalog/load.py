"""From a path to a checked catalog. `_load` runs the stages in order.

A stage reports each fault and goes on without the faulty part, so that one run finds them all.
"""

import glob
import os
import re
import sys
from pathlib import Path

from faultbook.catalog.aliases import rewrite_aliases
from faultbook.catalog.boundaries import BoundaryReader, read_conversions
from faultbook.catalog.classes import ClassReader
from faultbook.catalog.declarations import read_types
from faultbook.catalog.examples import read_examples
from faultbook.catalog.imports import as_imported
from faultbook.catalog.includes import DocumentReader, Fetch
from faultbook.catalog.members import read_constants
from faultbook.catalog.model import Catalog, ErrorClass, Feature
from faultbook.catalog.names import check_dotted, check_identifier
from faultbook.catalog.namespace import Namespace
from faultbook.catalog.outputs import read_output, relative_path
from faultbook.catalog.records import check_numbers
from faultbook.catalog.statuses import read_tables
from faultbook.catalog.tree import Table, new_table, new_text
from faultbook.diagnostics import MAX_SHOWN, CatalogFailure, Report

MAX_IMPORTS = 100


def load(path: Path, fetch: Fetch = lambda _folder, _pattern: None) -> Catalog:
    """Raise CatalogFailure, with every fault that can be found, unless the catalog is sound."""
    return _load(path, {}, fetch)


def _load(path: Path, loaded: dict[Path, Catalog | None], fetch: Fetch) -> Catalog:
    """`loaded` has each imported catalog, and None for those that are being read."""
    report = Report(MAX_SHOWN)
    loaded[path.resolve()] = None

    # The text of the file and its includes becomes one tree, which fits the schema.
    document = DocumentReader(report, fetch).read(path)
    if document is None:
        raise CatalogFailure(report.diagnostics)
    rewrite_aliases(document, report)

    # Classes are named first, as a record's field may hold one, and a class's field a record.
    catalog = _read_settings(path, document, report)
    names = Namespace(report)
    imported = _read_imports(path, document, loaded, fetch, report)
    classes = ClassReader(catalog, document, imported, names, report)
    read_types(document.table("types"), classes.types, names, report)
    catalog.types = classes.types.declared
    classes.read()

    # A message may show a status's name, so it is checked once the tables are known.
    read_tables(catalog, document, classes, names, report)
    classes.check()

    # The rest refers to finished classes.
    read_conversions(catalog, report)
    BoundaryReader(catalog, classes, report).read(document, names)
    read_examples(catalog, classes.bodies, report)
    catalog.constants = read_constants(document.table("constants"), classes.types, report)
    _claim_other_names(catalog, document, names)
    check_numbers(catalog, report)
    _check_hidden_modules(catalog, names, report)

    report.raise_if_failed()
    catalog.names, catalog.warnings = names.taken, report.diagnostics
    return catalog


def _claim_other_names(catalog: Catalog, document: Table, names: Namespace) -> None:
    """Constants and re-exports stand beside the classes, at the top of the package."""
    for constant in catalog.constants:
        names.claim(document.table("constants").key(constant.name), "a constant")
    for name in catalog.output.reexports:
        names.claim(new_text(name.rpartition(".")[2], name.span), "an import")


def _read_imports(
    path: Path, document: Table, loaded: dict[Path, Catalog | None], fetch: Fetch, report: Report
) -> dict[str, ErrorClass]:
    """The classes of the catalogs that this one imports, by their dotted names."""
    classes: dict[str, ErrorClass] = {}
    for text in document.texts("imports"):
        fetch(path.parent, glob.escape(text))
        other = Path(os.path.normpath(path.parent / text))
        if not text.isprintable() or not other.is_file():
            report.error(text.span, f"there is no catalog `{text}`", "paths start from this file")
            continue
        if other.resolve() not in loaded and len(loaded) > MAX_IMPORTS:
            report.error(text.span, f"this passes the limit of {MAX_IMPORTS} imported catalogs")
            continue
        if other.resolve() not in loaded:
            loaded[other.resolve()] = as_imported(_load(other, loaded, fetch))
        if (found := loaded[other.resolve()]) is None:
            report.error(text.span, f"`{text}` imports this catalog in turn")
        else:
            classes |= {cls.name: cls for cls in found.classes.values() if not cls.case_name}
    return classes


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
        # Pages are found below its path, so a query or a fragment has no part in them.
        url=re.split("[?#]", url)[0].rstrip("/") + "/" if url else "",
        output=read_output(path.parent, document.table("output"), report),
        triggers=relative_path(triggers, "path", "tests/triggers", report) or "tests/triggers",
        missing_triggers=str(triggers.get("missing", "skip")),
        skip_frames=tuple(str(name) for name in skipped if check_dotted(name, "a module", report)),
        sources=tuple(path.parent / name for name in document.texts("sources")),
        retired_codes=tuple(map(str, document.texts("retired_codes"))),
        features=_read_features(document.table("features"), report),
    )


def _read_features(features: Table, report: Report) -> dict[str, Feature]:
    found = {}
    for name, node in features.items():
        body = node if isinstance(node, Table) else new_table(name.span)
        check_identifier(name, "a feature", report)
        modules = [str(m) for m in body.texts("requires") if check_dotted(m, "a module", report)]
        found[str(name)] = Feature(str(name), body.prose("doc"), tuple(modules))
    return found


def _check_hidden_modules(catalog: Catalog, names: Namespace, report: Report) -> None:
    """Annotations spell outside types in full, so their packages' names must stay free."""
    types = {field.type for field in catalog.fields}
    packages = {t.name.partition(".")[0] for kind in types for t in kind.walk() if "." in t.name}
    for package in packages & names.taken.keys():
        message = f"`{package}` would hide the module of that name, which a field's type needs"
        report.error(names.taken[package].span, message, "choose another name")
