"""The subcommands. Each imports what it needs, so that `--help` is quick.

Exit statuses: 0 for success, 1 for what a command was asked to find, 2 if it could not look.
"""

import json
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from faultbook import __version__
from faultbook.console import print_diagnostics, print_failure
from faultbook.diagnostics import (
    CatalogFailure,
    Diagnostic,
    FaultbookFailure,
    Report,
    SourceFile,
    Span,
)

if TYPE_CHECKING:
    from faultbook.catalog.model import Catalog

CATALOG_NAMES = ("catalog.yaml", "catalog.yml", "catalog.json")
CATALOG_HELP = "The catalog. By default catalog.yaml, .yml or .json in this folder."
STALE_FILES_SHOWN = 20

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"faultbook {__version__}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
]


class Form(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    GITHUB = "github"


Format = Annotated[Form, typer.Option("--format", help="How findings are printed.")]


@app.callback(epilog="New here? Run `faultbook init`, then `faultbook generate`.")
def _options(version: Version = False) -> None:
    """Compile an error catalog into exception classes, a reference and tests."""


@app.command()
def init(
    catalog: Annotated[Path, typer.Argument(help="The file to write.")] = Path(CATALOG_NAMES[0]),
    modules: Annotated[
        list[str] | None,
        typer.Option(
            "--from",
            metavar="MODULE|FILE.rs",
            help="Draft the exception classes of this module or package, which is imported, "
            "or the error enums of this Rust file. May be given more than once.",
        ),
    ] = None,
    version: Version = False,
) -> None:
    """Start a catalog, from an example or from existing classes."""
    from faultbook.tools.init import start_catalog

    differences = start_catalog(catalog, modules or [])
    argument = "" if catalog == _find_catalog() else f" {shlex.quote(str(catalog))}"
    print(f"Wrote {catalog}. Edit it, then run `faultbook generate{argument}`.")
    if differences:
        print("", *differences, sep="\n")


@app.command()
def generate(
    catalog: Annotated[Path | None, typer.Argument(help=CATALOG_HELP)] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The output folder. By default the catalog's `output.dir`, or `generated`.",
        ),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; exit with 1 if the output is stale.")
    ] = False,
    form: Format = Form.TEXT,
    version: Version = False,
) -> None:
    """Write the classes, the reference and the tests."""
    from faultbook import output
    from faultbook.catalog.load import load
    from faultbook.render import render

    report = Report()
    try:
        model = load(catalog or _require_catalog("name one"))
        files = render(model, report, _raised_by(model))
    except CatalogFailure as failure:
        _report(failure.diagnostics, form, sys.stderr)
        raise typer.Exit(1) from None
    warnings = [*model.warnings, *report.diagnostics]
    folder = out or model.output.folder
    if check:
        changes = output.plan(folder, model.package, files)
        if stale := [*changes.write, *changes.remove]:
            _report_stale([folder / name for name in stale], warnings, form)
            raise typer.Exit(1)
        summary = None
    else:
        summary = _write(folder, model.package, files)
    _report(warnings, form, sys.stderr)
    if form == Form.TEXT:
        print(summary or f"{folder} is up to date.")


@app.command()
def diff(
    old: Annotated[
        Path | None, typer.Argument(help="The released catalog; with `--against`, your own.")
    ] = None,
    new: Annotated[Path | None, typer.Argument(help="The changed catalog.")] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="REF", help="Compare one catalog with itself at this git commit."),
    ] = None,
    form: Format = Form.TEXT,
    version: Version = False,
) -> None:
    """Compare two catalogs; exit with 1 on a breaking change."""
    from faultbook.catalog.load import load
    from faultbook.tools.diff import compare
    from faultbook.tools.history import load_at

    with _faults_as(form):
        if against is not None and new is None:
            current = load(old or _require_catalog("name one"))
            changes = compare(load_at(current.path, against), current)
        elif against is None and old and new:
            changes = compare(load(old), load(new))
        else:
            raise FaultbookFailure("name two catalogs, or at most one with `--against REF`")
    breaking = sum(change.breaking for change in changes)
    totals = f"{breaking} breaking, {len(changes) - breaking} compatible."
    if form == Form.TEXT:
        print(*changes, totals if changes else "No changes.", sep="\n")
    else:
        _report([change.diagnostic for change in changes], form, sys.stdout)
    raise typer.Exit(1 if breaking else 0)


@app.command()
def lint(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Python files or folders. By default this folder.")
    ] = None,
    catalog: Annotated[Path | None, typer.Option(metavar="FILE", help=CATALOG_HELP)] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="RULE", help="Skip a rule. May be given more than once."),
    ] = None,
    warn: Annotated[
        list[str] | None,
        typer.Option(metavar="RULE", help="Show a rule's findings, but do not fail on them."),
    ] = None,
    form: Format = Form.TEXT,
    version: Version = False,
) -> None:
    """Check Python code against the catalog.

    \b
    never-raised  an error that the code never raises
    bypass        a raise of a class that is not in the catalog
    wrong-field   an unknown, missing or mistyped field
    free-text     a sentence passed to an error, which belongs in the catalog
    deprecated    a deprecated error, or a former name

    \b
    With the `raises` extra:
    raises-doc    a docstring that misses an error, or names an impossible one
    responses     a route's `responses(...)` that does either
    never-caught  an `except` of an error that its block cannot raise

    To allow one finding, mark its line `# faultbook: allow[RULE]`.
    """
    from faultbook.catalog.load import load
    from faultbook.tools.lint import lint_paths

    with _faults_as(form):
        model = load(catalog or _require_catalog("name one with `--catalog`"))
        findings = lint_paths(model, paths or [Path()], ignore or [], warn or [])
    _report(findings, form, sys.stdout)
    if not findings and form == Form.TEXT:
        print("No findings.")
    raise typer.Exit(1 if any(each.severity == "error" for each in findings) else 0)


@app.command()
def raises(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Python files or folders. By default this folder.")
    ] = None,
    catalog: Annotated[Path | None, typer.Option(metavar="FILE", help=CATALOG_HELP)] = None,
    base: Annotated[
        str | None,
        typer.Option(metavar="DOTTED.CLASS", help="Follow this class and its subclasses instead."),
    ] = None,
    why: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="FUNCTION ERROR", help="Show a shortest chain of calls to the raise."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every function as JSON.")] = False,
    version: Version = False,
) -> None:
    """Tell which errors each function may raise."""
    from faultbook.catalog.load import load
    from faultbook.tools.raises import extra

    extra.require("`faultbook raises`")
    from faultbook.tools.raises import analysis, report

    if why and as_json:
        raise FaultbookFailure("`--why` has no JSON form; leave out `--json`")
    if base is None:
        catalog = catalog or _require_catalog("name one with `--catalog` or a class with `--base`")
    found = analysis.Analysis.of(paths or [Path()], load(catalog) if catalog else None, base)
    if why:
        lines, is_found = report.why(found, *why)
        print(*lines, sep="\n")
        raise typer.Exit(0 if is_found else 1)
    if as_json:
        print(json.dumps({"functions": found.functions()}, indent=2))
    else:
        report.print_table(found)


# A negative status must not be taken for an option.
@app.command(context_settings={"ignore_unknown_options": True})
def explain(
    query: Annotated[
        str,
        typer.Argument(
            metavar="CODE|NAME|STATUS",
            help="An error's code or name, or a status's number or name.",
        ),
    ],
    catalog: Annotated[Path | None, typer.Option(metavar="FILE", help=CATALOG_HELP)] = None,
    version: Version = False,
) -> None:
    """Describe an error or a status.

    Looks in the catalog first, then in the installed faultbook_errors.
    """
    from faultbook.tools.explain import NoSuchEntry, explain_query

    try:
        print(explain_query(query, catalog or _find_catalog()))
    except NoSuchEntry as failure:
        print_failure(str(failure))
        raise typer.Exit(1) from None


@app.command()
def schema(version: Version = False) -> None:
    """Print the catalog's JSON Schema, for an editor."""
    from faultbook.catalog.schema import schema_text

    print(schema_text(), end="")


def _write(folder: Path, package: str, files: dict[str, str]) -> str | None:
    """Bring the folder up to date, and say what changed, if anything did."""
    from faultbook import output

    with output.locked(folder):
        changes = output.plan(folder, package, files)
        if not (changes.write or changes.remove):
            return None
        summary = f"{folder}: {len(changes.write)} written, {len(changes.remove)} removed."
        output.apply(changes)
    return summary


def _report_stale(paths: list[Path], warnings: list[Diagnostic], form: Form) -> None:
    advice = "run `faultbook generate` without `--check`"
    if form == Form.TEXT:
        _report(warnings, form, sys.stderr)
        print(*(f"stale: {path}" for path in paths[:STALE_FILES_SHOWN]), sep="\n")
        print_failure(f"stale files: {len(paths)}; {advice}")
    else:
        spans = [Span(SourceFile(str(path), []), 0, 0, 0, 0) for path in paths]
        stale = [Diagnostic("error", s, "this file is stale", advice, rule="stale") for s in spans]
        _report([*warnings, *stale], form, sys.stderr)


def _report(findings: Sequence[Diagnostic], form: Form, stream: TextIO) -> None:
    """Text goes to `stream`. Any other form is all of the standard output."""
    from faultbook.reports import formatted

    if form == Form.TEXT:
        print_diagnostics(findings, stream)
    else:
        print(formatted(findings, form), end="")


@contextmanager
def _faults_as(form: Form) -> Iterator[None]:
    """Report a faulty catalog in this form, as a failure of the command."""
    try:
        yield
    except CatalogFailure as failure:
        _report(failure.diagnostics, form, sys.stderr)
        raise typer.Exit(2) from None


def _raised_by(catalog: "Catalog") -> dict[str, list[str]]:
    """For the reference: the public functions that may raise each error."""
    if not catalog.sources:
        return {}
    from faultbook.tools.raises import extra

    extra.require("a catalog with `sources`")
    from faultbook.tools.raises import analysis, report

    return report.raised_by(analysis.Analysis.of([*catalog.sources], catalog))


def _find_catalog() -> Path | None:
    return next((Path(name) for name in CATALOG_NAMES if Path(name).exists()), None)


def _require_catalog(advice: str) -> Path:
    found = _find_catalog()
    if found is None:
        raise FaultbookFailure(f"there is no catalog.yaml here; {advice}, or run `faultbook init`")
    return found


def run() -> None:
    """Typer exits by itself, so the last line is reached only after a failure."""
    try:
        try:
            app(prog_name="faultbook")
        finally:
            sys.stdout.flush()
    except CatalogFailure as failure:
        print_diagnostics(failure.diagnostics, sys.stderr)
    except FaultbookFailure as failure:
        print_failure(str(failure))
    except BrokenPipeError:
        raise
    except OSError as error:
        print_failure(f"{error.filename or 'cannot write the output'}: {error.strerror}")
    sys.exit(2)
