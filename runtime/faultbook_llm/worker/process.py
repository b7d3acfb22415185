"""Starts, talks to and ends one worker process."""

import signal
import subprocess
from contextlib import suppress
from multiprocessing import Pipe

from faultbook_errors import FaultbookError, RuntimeFailure, WorkerDied

from .._processes import start_module
from .protocol import Cancel, Fatal, Progress, Ready, StepFailed, Submit
from .startup import LoadOptions
from .watchdog import Watchdog

_EXIT_WAIT = 5


class WorkerProcess:
    """A new interpreter, as CUDA does not survive `fork`."""

    def __init__(self, options: LoadOptions, step_timeout: float) -> None:
        try:
            self.connection, theirs = Pipe()
        except OSError as error:
            raise RuntimeFailure.NoWorker(str(error)) from error
        with theirs:
            self._process = start_module(str(__package__), theirs.fileno())
        self.pid = self._process.pid
        self.watchdog = Watchdog(step_timeout, self.kill)
        self.send(options)

    def send(self, message: LoadOptions | list[Submit | Cancel]) -> None:
        # If it is dead, `receive` says why, after whatever it had still sent.
        with suppress(ConnectionError):
            self.connection.send(message)

    def receive(self) -> Ready | Progress | StepFailed:
        """The next message. Raises what ended the worker, if it has ended."""
        try:
            message: Ready | Progress | StepFailed | Fatal = self.connection.recv()
        except (EOFError, OSError):
            raise self._death() from None
        self.watchdog.reset()
        if isinstance(message, Fatal):
            raise message.error
        return message

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        """Returns once the process is gone, and so has given its device memory back."""
        self.watchdog.close()
        self.kill()
        self._process.wait()
        self.connection.close()

    def _death(self) -> FaultbookError:
        if self.watchdog.expired:
            return WorkerDied.Hung(self.watchdog.seconds)
        try:
            status = self._process.wait(_EXIT_WAIT)
        except subprocess.TimeoutExpired:
            return WorkerDied.Disconnected()
        if status < 0:
            return WorkerDied.Signal(-status, str(signal.strsignal(-status)))
        return WorkerDied.Exited(status)
