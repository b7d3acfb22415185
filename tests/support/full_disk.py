"""Runs in a new process, since it takes over the standard streams."""

import os
import sys

from faultbook_llm.cli import streams
from faultbook_llm.cli.doctor import doctor


def doctor_on_a_full_disk():
    os.dup2(os.open("/dev/full", os.O_WRONLY), 1)
    streams.set_up()
    doctor()


def warn_on_a_full_disk():
    os.dup2(os.open("/dev/full", os.O_WRONLY), 2)
    streams.set_up()
    print("a warning", file=sys.stderr)
