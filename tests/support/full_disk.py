"""Runs in a new process, since it takes over the standard streams."""

import os

from faultbook_llm.cli import streams
from faultbook_llm.cli.doctor import doctor


def doctor_on_a_full_disk():
    os.dup2(os.open("/dev/full", os.O_WRONLY), 1)
    streams.set_up()
    doctor()
