"""Scenarios for the errors that only the commands meet."""

import sys

import pytest

from support.devices import in_new_process
from support.full_disk import doctor_on_a_full_disk, warn_on_a_full_disk


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def trigger_output_failed__stdout():
    in_new_process(doctor_on_a_full_disk)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def trigger_output_failed__stderr():
    in_new_process(warn_on_a_full_disk)
