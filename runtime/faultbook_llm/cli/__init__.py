"""The `faultbook-llm` command."""

import atexit
import gc
import os
import sys

# 128 plus the signal's number, as a shell reports it.
_INTERRUPTED = 130


def main() -> None:
    # Python would walk every object several times as it exits, only to free what the system frees.
    atexit.register(gc.freeze)
    # Imports make many objects and little garbage, so Python need not look for it so often.
    gc.set_threshold(20_000)
    # Once NumPy is imported, its idle threads would spin for 2^28 cycles while the model loads.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    # The rest is imported in here, so that an early Ctrl-C is as quiet as a late one.
    try:
        from .app import run_command

        run_command()
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
