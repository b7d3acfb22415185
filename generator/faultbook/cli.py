"""The `faultbook` command. Each subcommand imports what it needs, so that `--help` is quick.

Exit statuses: 0 for success, 1 for what a command was asked to find, 2 if it could not look.
"""

import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from faultbook import __version__
from faultbook.console import print_diagnostics, print_failure
from faultbook.diagnostics import CatalogFailure, FaultbookFailure, Report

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


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Compile an error catalog into exception classes, a reference and tests."""


@app.command()
def init(
    catalog: Annotated[Path, typer.Argument(help="The file to write.")] = Path(CATALOG_NAMES[0]),
    module: Annotated[
        str | None,
        typer.Option("--from", metavar="MODULE", help="Import this module and draft its classes."),
    ] = None,
) -> None:
    """Start a catalog, from an example or from existing classes."""
    from faultbook.tools.init import start_catalog

    left_behind = start_catalog(catalog, module)
    print(f"Wrote {catalog}. Edit it, then run `faultbook generate`.")
    if left_behind:
        print("\nNot carried over:", *(f"  {line}" for line in left_behind), sep="\n")


@app.command()
def generate(
    catalog: Annotated[Path | None, typer.Argument(help=CATALOG_HELP)] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The output folder; overrides the catalog's.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing; exit with 1 if the output is stale.")
    ] = False,
) -> None:
    """Write the classes, the reference and the tests."""
    from faultbook import output
    from faultbook.catalog.load import load
    from faultbook.emit.render import render

    try:
        model = load(catalog or _require_catalog())
    except CatalogFailure as failure:
        print_diagnostics(failure.diagnostics, sys.stderr)
        raise typer.Exit(1) from None
    report = Report()
    files = render(model, report)
    print_diagnostics([*model.warnings, *report.diagnostics], sys.stderr)
    changes = output.plan(out or model.output.folder, model.package, files)
    touched = [*changes.write, *changes.remove]
    if not touched:
        print(f"{changes.folder} is up to date.")
    elif check:
        for name in touched[:STALE_FILES_SHOWN]:
            print(f"stale: {changes.folder / name}")
        print_failure(f"stale files: {len(touched)}; run `faultbook generate`")
        raise typer.Exit(1)
    else:
        output.apply(changes)
        print(f"{changes.folder}: {len(changes.write)} written, {len(changes.remove)} removed.")


@app.command()
def diff(
    old: Annotated[Path, typer.Argument(help="The released catalog.")],
    new: Annotated[Path, typer.Argument(help="The changed catalog.")],
) -> None:
    """Compare two catalogs; exit with 1 on a breaking change."""
    from faultbook.catalog.load import load
    from faultbook.tools.diff import compare

    changes = compare(load(old), load(new))
    for change in changes:
        print(change)
    breaking = sum(change.breaking for change in changes)
    print(
        f"{breaking} breaking, {len(changes) - breaking} compatible." if changes else "No changes."
    )
    raise typer.Exit(1 if breaking else 0)


@app.command()
def lint(
    paths: Annotated[
        list[Path] | None, typer.Argument(help="Python files or folders. By default this folder.")
    ] = None,
    catalog: Annotated[Path | None, typer.Option(metavar="FILE", help=CATALOG_HELP)] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="RULE", help="Leave out never-raised, bypass or wrong-field."),
    ] = None,
) -> None:
    """Find errors never raised, raises that bypass the catalog, and wrong fields."""
    from faultbook.catalog.load import load
    from faultbook.tools.lint import lint_paths

    findings = lint_paths(load(catalog or _require_catalog()), paths or [Path()], ignore or [])
    print_diagnostics(findings, sys.stdout)
    if findings:
        raise typer.Exit(1)
    print("No findings.")


# A negative status must not be taken for an option.
@app.command(context_settings={"ignore_unknown_options": True})
def explain(
    query: Annotated[str, typer.Argument(metavar="CODE|NAME|STATUS", help="What to look up.")],
    catalog: Annotated[Path | None, typer.Option(metavar="FILE", help=CATALOG_HELP)] = None,
) -> None:
    """Describe an error or a status."""
    from faultbook.tools.explain import NoSuchEntry, explain_query

    try:
        print(explain_query(query, catalog or _find_catalog()))
    except NoSuchEntry as failure:
        print_failure(str(failure))
        raise typer.Exit(1) from None


@app.command()
def schema() -> None:
    """Print the catalog's JSON Schema, for an editor."""
    from faultbook.catalog.shape import schema_text

    print(schema_text(), end="")


def _find_catalog() -> Path | None:
    return next((Path(name) for name in CATALOG_NAMES if Path(name).exists()), None)


def _require_catalog() -> Path:
    found = _find_catalog()
    if found is None:
        raise FaultbookFailure("there is no catalog.yaml here; name one, or run `faultbook init`")
    return found


def main() -> None:
    # A run keeps nearly all that it builds, so collecting would only walk it again and again.
    gc.disable()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="faultbook")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # Otherwise the interpreter tries the pipe again as it exits, and complains.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    except CatalogFailure as failure:
        print_diagnostics(failure.diagnostics, sys.stderr)
        sys.exit(2)
    except FaultbookFailure as failure:
        print_failure(str(failure))
        sys.exit(2)
    except OSError as error:
        print_failure(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(2)
