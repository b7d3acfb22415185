"""Gives the simulated GPU to new processes, by putting the stand-in first on their library path."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from .driver.injection import Rule, shared_rules
from .errors import SimulatorError
from .options import ENVIRONMENT_VARIABLE, Options


@contextlib.contextmanager
def shared_files(options: Options) -> Iterator[Options]:
    """Creates the files that the processes of one run have in common, and names them."""
    with contextlib.ExitStack() as stack:
        try:
            if options.launch_file:
                Path(options.launch_file).write_text("")
            if options.fail:
                descriptor, path = tempfile.mkstemp(prefix="faultbook-sim-rules-")
                os.close(descriptor)
                stack.callback(Path(path).unlink, missing_ok=True)
                with shared_rules(path) as rules:
                    rules += map(Rule, options.fail)
                options = replace(options, rule_file=path)
        except OSError as error:
            raise SimulatorError(f"cannot write {error.filename}: {error.strerror}") from error
        yield options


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
