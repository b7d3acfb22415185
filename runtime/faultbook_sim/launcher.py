"""Starts a command with the stand-in driver first on its library path."""

import contextlib
import os
import re
import signal
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from .errors import SimulatorError
from .options import ENVIRONMENT_VARIABLE, Options

_COUNTS_PREFIX = "faultbook-sim-counts-"
_COUNTS_LIFETIME = 7 * 24 * 3600


def _new_count_file() -> str:
    """Nobody is left to remove it when the last process ends, so each run sweeps up old ones."""
    for old in Path(tempfile.gettempdir()).glob(f"{_COUNTS_PREFIX}*"):
        with contextlib.suppress(OSError):  # another user's, or swept already
            if time.time() - old.stat().st_mtime > _COUNTS_LIFETIME:
                old.unlink()
    descriptor, path = tempfile.mkstemp(prefix=_COUNTS_PREFIX)
    os.close(descriptor)
    return path


def with_shared_files(options: Options) -> Options:
    """Creates the files that the processes of one run have in common."""
    try:
        if options.launch_file:
            Path(options.launch_file).write_text("")
        return replace(options, count_file=_new_count_file()) if options.fail else options
    except OSError as error:
        raise SimulatorError(f"cannot write {error.filename}: {error.strerror}") from error


def variables_for(options: Options) -> dict[str, str]:
    """The environment variables that give new processes the simulated GPU."""
    from .driver.library import build_stand_in

    folder = str(build_stand_in().parent)
    if re.search("[:;$]", folder):
        raise SimulatorError(
            f"{folder} cannot go on LD_LIBRARY_PATH; set FAULTBOOK_SIM_CACHE to a plainer path"
        )
    return {
        ENVIRONMENT_VARIABLE: options.to_json(),
        "FAULTBOOK_SIM_BOOTSTRAP": str(Path(__file__).parent / "driver" / "bootstrap.py"),
        "LD_LIBRARY_PATH": ":".join(filter(None, [folder, os.environ.get("LD_LIBRARY_PATH")])),
    }


@contextlib.contextmanager
def inherited(options: Options) -> Iterator[None]:
    """Gives the simulated GPU to the processes that are started inside the block."""
    variables = variables_for(options)
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)
        if options.count_file:
            Path(options.count_file).unlink(missing_ok=True)


def become(command: list[str], variables: dict[str, str]) -> NoReturn:
    """Replaces this process, so that signals and the exit status need no passing on."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe(command[0], command, os.environ | variables)
