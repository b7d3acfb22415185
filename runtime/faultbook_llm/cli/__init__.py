"""The `faultbook-llm` command. Each command imports the runtime itself, to keep `--help` quick."""

import json
import signal
import sys
from importlib import metadata
from typing import Annotated

import typer

from faultbook_errors import FaultbookError, exit_code

from . import bench, chat, doctor, inspect, quantize, run, serve, terminal

app = typer.Typer(
    help="Run language models on a GPU or a CPU.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    run.run,
    chat.chat,
    serve.serve,
    inspect.inspect,
    quantize.quantize,
    bench.bench,
    doctor.doctor,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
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


def main() -> None:
    terminal.set_up()
    try:
        try:
            app(prog_name="faultbook-llm")
        except FaultbookError as error:
            terminal.show_error(error)
            if terminal.wants_json:
                print(json.dumps(error.to_dict()))
            sys.exit(exit_code(error))
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        terminal.leave_closed_pipe()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
