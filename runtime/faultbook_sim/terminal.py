"""What the simulator prints for its user."""

import contextlib
import os
import sys


def say(message: str) -> None:
    # A closed standard error must not turn into a failure of the driver.
    with contextlib.suppress(OSError, ValueError):
        if sys.stderr is not None:
            plain = os.environ.get("NO_COLOR") or not sys.stderr.isatty()
            prefix = "faultbook-sim:" if plain else "\x1b[1mfaultbook-sim:\x1b[0m"
            print(prefix, message, file=sys.stderr, flush=True)
