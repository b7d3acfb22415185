"""Gathers the commands. Each imports the runtime itself, to keep `--help` quick."""

import json
import sys
from contextlib import suppress
from typing import Annotated

import typer

from faultbook_errors import FaultbookError, OutputFailed, exit_code

from . import bench, chat, doctor, embed, inspect, quantize, run, serve, streams, terminal

app = typer.Typer(
    help="Run language models on a GPU or a CPU.",
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"]},
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    run.run,
    chat.chat,
    embed.embed,
    serve.serve,
    inspect.inspect,
    quantize.quantize,
    bench.bench,
    doctor.doctor,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(f"faultbook-llm {metadata.version('faultbook')}")
        raise typer.Exit()


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


def run_command() -> None:
    streams.set_up()
    terminal.show_warnings()
    try:
        app(prog_name="faultbook-llm")
    except FaultbookError as error:
        # If the report cannot be written either, the exit status is all that is left to give.
        with suppress(OutputFailed):
            terminal.show_error(error)
            if terminal.wants_json:
                print(json.dumps(error.to_dict()))
        sys.exit(exit_code(error))
