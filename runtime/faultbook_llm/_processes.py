"""Starts a module of ours in a new interpreter."""

import os
import subprocess
import sys

from faultbook_errors import RuntimeFailure


def start_module(
    module: str, descriptor: int, stdin: int = subprocess.DEVNULL
) -> subprocess.Popen[bytes]:
    """It inherits the descriptor, whose number is its one argument.

    Unlike `multiprocessing`, this does not import the user's main module a second time.
    """
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(descriptor)],
            stdin=stdin,
            pass_fds=[descriptor],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            # This keeps it from the terminal's Ctrl-C, which is the parent's to handle.
            start_new_session=True,
        )
    except OSError as error:
        raise RuntimeFailure.NoWorker(str(error)) from error
