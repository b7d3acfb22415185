"""Runs a command with the stand-in driver first on its library path."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from .errors import SimulatorError
from .options import ENVIRONMENT_VARIABLE, Options

_FORWARDED = (
    *(signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGHUP),
    *(signal.SIGUSR1, signal.SIGUSR2),
)


def run_command(command: list[str], options: Options) -> int:
    """Returns the command's exit status, or minus the signal that ended it."""
    from .driver.library import SONAME, build_stand_in

    if options.launch_file:
        try:
            Path(options.launch_file).write_text("")
        except OSError as error:
            raise SimulatorError(f"cannot write {error.filename}: {error.strerror}") from error
    with tempfile.TemporaryDirectory(prefix="faultbook-sim-") as folder:
        for name in (SONAME, "libcuda.so"):
            Path(folder, name).symlink_to(build_stand_in())
        counts = Path(folder, "counts")
        counts.touch()
        environment = os.environ | {
            ENVIRONMENT_VARIABLE: replace(options, count_file=str(counts)).to_json(),
            "FAULTBOOK_SIM_BOOTSTRAP": str(Path(__file__).parent / "driver" / "bootstrap.py"),
            "LD_LIBRARY_PATH": ":".join(filter(None, [folder, os.environ.get("LD_LIBRARY_PATH")])),
        }
        return _wait_forwarding_signals(command, environment)


def _wait_forwarding_signals(command: list[str], environment: dict[str, str]) -> int:
    watched = {signal.SIGCHLD, *_FORWARDED}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, watched)
    try:
        child = subprocess.Popen(
            command,
            env=environment,
            close_fds=False,
            preexec_fn=lambda: signal.pthread_sigmask(signal.SIG_SETMASK, before),
        )
        while child.poll() is None:
            received = signal.sigwaitinfo(watched)
            # What the terminal sends (Ctrl-C) has no sender, and has reached the child already.
            if received.si_signo != signal.SIGCHLD and received.si_code <= 0:
                child.send_signal(received.si_signo)
        while signal.sigtimedwait(watched, 0):
            pass
        return child.returncode
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def die_by(number: int) -> NoReturn:
    """Ends as the child did, so that a shell sees the signal."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    sys.exit(128 + number)
