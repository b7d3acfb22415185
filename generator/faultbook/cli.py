"""The `faultbook` command. Each subcommand imports what it needs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)


@app.callback()
def _root() -> None:
    """Compile an error catalog into exception classes, a reference and tests."""


@app.command()
def generate(
    catalog: Annotated[Path, typer.Argument()] = Path("catalog.yaml"),
    out: Annotated[Path | None, typer.Option()] = None,
) -> None:
    """Write the classes, the reference and the tests."""
    from faultbook import output
    from faultbook.catalog.load import load
    from faultbook.emit.render import render

    model = load(catalog)
    output.apply(output.plan(out or model.output.folder, model.package, render(model)))


def main() -> None:
    from faultbook.diagnostics import FaultbookFailure

    try:
        app()
    except FaultbookFailure as failure:
        raise SystemExit(str(failure)) from None
