"""Reports, when the command has ended, the failures that were asked for and never happened.

The command takes the place of the process that starts it, so that its signals and status need no
passing on. The report is left to a second process, which the command does not know of.
"""

import fcntl
import os
import tempfile
from pathlib import Path

from .driver.injection import shared_rules, unfired
from .terminal import say

_STANDARD_ERROR = 2
_FIRST_QUIET_DESCRIPTOR = 100  # shell scripts help themselves to the low ones


def _hold_lock() -> int:
    """A record lock lasts through exec, is not passed on to children, and ends with its process."""
    with tempfile.TemporaryFile() as file:
        descriptor = fcntl.fcntl(file, fcntl.F_DUPFD, _FIRST_QUIET_DESCRIPTOR)
    fcntl.lockf(descriptor, fcntl.LOCK_EX)
    return descriptor


def _watch(lock: int, rule_file: str) -> None:
    # Whoever is at the other end of one of the command's pipes must see it close.
    os.closerange(0, _STANDARD_ERROR)
    os.closerange(_STANDARD_ERROR + 1, lock)
    fcntl.lockf(lock, fcntl.LOCK_EX)
    with shared_rules(rule_file) as rules:
        lines = unfired(rules)
    Path(rule_file).unlink(missing_ok=True)
    for line in lines:
        say(f"--fail {line}")
    if lines:
        say("run with --trace to see which calls the program makes")


def report_after_exit(rule_file: str) -> None:
    lock = _hold_lock()
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        os.setsid()  # out of the reach of Ctrl-C
        if not os.fork():  # a grandchild, since the command may wait for any child of its own
            _watch(lock, rule_file)
    except Exception as error:
        say(f"cannot tell whether each --fail fired: {error}")
    finally:
        os._exit(0)
