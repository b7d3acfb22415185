"""The `faultbook` process: its streams, and how it ends when it is cut short."""

import gc
import io
import os
import sys


def main() -> None:
    # A run keeps nearly all that it builds, so collecting would only walk it again and again.
    gc.disable()
    _prepare_streams()
    try:
        # Imported here, so that Ctrl-C is also quiet while Typer loads.
        from faultbook.commands import run

        run()
    except BrokenPipeError:
        # Otherwise the interpreter tries the pipe again as it exits, and complains.
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


def _prepare_streams() -> None:
    # Python makes a stream None if the process was started with it closed.
    sys.stdout = sys.stdout or io.StringIO()
    sys.stderr = sys.stderr or io.StringIO()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
