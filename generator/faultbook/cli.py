"""The `faultbook` process: its streams, and how it ends when it is cut short.

The subcommands are in `commands.py`.
"""

import gc
import io
import os
import signal
import sys


def main() -> None:
    # A run keeps nearly all that it builds, so collecting would only walk it again and again.
    gc.disable()
    _prepare_streams()
    # As an exception, this signal lets a run remove its temporary files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        # Imported here, so that Ctrl-C is also quiet while Typer loads.
        from faultbook.commands import run

        run()
    except OSError as error:
        # The pipe has closed, or not even the report of a failure could be written.
        sys.exit(1 if isinstance(error, BrokenPipeError) else 2)
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        _drop_unwritable_text()
        # Otherwise the collector would walk every object once more as the interpreter exits.
        gc.freeze()


def _prepare_streams() -> None:
    # Python makes a stream None if the process was started with it closed.
    sys.stdout = sys.stdout or io.StringIO()
    sys.stderr = sys.stderr or io.StringIO()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _drop_unwritable_text() -> None:
    """Otherwise the interpreter tries it again as it exits, complains, and changes the status."""
    for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
