"""What the simulator prints for its user."""

import contextlib
import os
import sys
from typing import TextIO


def say(message: str) -> None:
    """A closed standard error must not fail a driver call, nor change the program's status."""
    stream: TextIO | None = sys.stderr
    if stream is None:
        return
    with contextlib.suppress(OSError, ValueError):
        plain = os.environ.get("NO_COLOR") or not stream.isatty()
        prefix = "faultbook-sim:" if plain else "\x1b[1mfaultbook-sim:\x1b[0m"
        line = f"{prefix} {message}\n"
        is_original = stream is sys.__stderr__
        if is_original:
            # Text that is stuck in the stream's buffer at exit makes Python's status 120.
            os.write(stream.fileno(), line.encode(stream.encoding, "backslashreplace"))
        else:
            stream.write(line)
        stream.flush()
