"""Makes the standard streams safe to use, however they were redirected."""

import io
import os
import select
import stat
import sys
from typing import TYPE_CHECKING

from faultbook_errors import InvalidSetting, OutputFailed

from . import terminal

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# 128 plus SIGPIPE's number, as a shell reports it.
PIPE_CLOSED = 141
# No context holds this many characters.
_MAX_PIPED = 1 << 24

# A server sets this, since it must go on when its log cannot be written.
log_may_be_lost = False


class _Output(io.FileIO):
    """Every write ends here, whichever library made it."""

    def write(self, data: "ReadableBuffer") -> int:
        is_log = log_may_be_lost and self.fileno() == 2
        try:
            # A pipe that nobody reads fills up, and a write to it would then wait for ever.
            if is_log and not select.select([], [2], [], 0)[1]:
                return memoryview(data).nbytes
            return super().write(data)
        except OSError as error:
            if is_log:
                return memoryview(data).nbytes
            # Python flushes again as it exits, and would complain again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
            if isinstance(error, BrokenPipeError):
                sys.exit(PIPE_CLOSED)
            failed = OutputFailed.Stdout if self.fileno() == 1 else OutputFailed.Stderr
            raise failed(error.strerror or str(error)) from error


def set_up() -> None:
    # One that was closed must not be taken by the next file that is opened.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    encoding = sys.stdout.encoding if sys.stdout else "utf-8"
    # A model can say things that the locale cannot spell.
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            io.BufferedWriter(_Output(number, "w", closefd=False)),
            encoding,
            "backslashreplace",
            line_buffering=True,
        )
        for number in (1, 2)
    )
    # Bytes that are not text get through, to be refused as part of a prompt.
    if encoding == "utf-8" and not os.isatty(0):
        encoding = "utf-8-sig"
    source = io.BufferedReader(io.FileIO(0, closefd=False))
    sys.stdin = io.TextIOWrapper(source, encoding, "surrogateescape")


def read_piped(wanted: bool) -> str | None:
    """The text of standard input, unless that is a terminal. A socket counts only if `wanted`."""
    mode = os.fstat(0).st_mode
    if (
        sys.stdin is None
        or sys.stdin.isatty()
        or not (wanted or stat.S_ISFIFO(mode) or stat.S_ISREG(mode))
    ):
        return None
    # A pipe that was merely inherited may never end, which must not look like a hang.
    if not (wanted or select.select([0], [], [], 1)[0]):
        terminal.say("waiting for piped text; if none is meant, add </dev/null")
    text = sys.stdin.read(_MAX_PIPED + 1)
    if len(text) > _MAX_PIPED:
        raise InvalidSetting.PipedTooLong(_MAX_PIPED)
    return text.removesuffix("\n")
