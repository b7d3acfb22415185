"""Makes the standard streams safe to use, however they were redirected."""

import io
import os
import sys
from typing import TYPE_CHECKING

from faultbook_errors import OutputFailed

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

# 128 plus SIGPIPE's number, as a shell reports it.
PIPE_CLOSED = 141


class _Output(io.FileIO):
    """Every write ends here, whichever library made it."""

    def write(self, data: "ReadableBuffer") -> int:
        try:
            return super().write(data)
        except OSError as error:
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
