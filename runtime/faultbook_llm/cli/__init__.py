"""The `faultbook-llm` command."""

import sys

# 128 plus the signal's number, as a shell reports it.
INTERRUPTED, PIPE_CLOSED = 130, 141


def main() -> None:
    # The rest is imported in here, so that an early Ctrl-C is as quiet as a late one.
    try:
        from .app import run_command

        run_command()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
