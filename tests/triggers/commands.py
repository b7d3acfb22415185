"""Scenarios for the errors that only the commands meet."""

import os
import sys

import pytest

from faultbook_llm.cli import streams
from faultbook_llm.cli.doctor import doctor
from support.devices import in_new_process


def doctor_on_a_full_disk():
    os.dup2(os.open("/dev/full", os.O_WRONLY), 1)
    streams.set_up()
    doctor()


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def trigger_output_failed():
    in_new_process(doctor_on_a_full_disk, start="fork")
