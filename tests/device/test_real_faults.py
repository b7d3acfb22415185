"""Faults that are not injected. Each has a process of its own, so they run on a real GPU too."""

import json
from pathlib import Path

import pytest

from support.devices import python


@pytest.fixture
def cause(request):
    def run(fault, device="cuda"):
        simulate = None
        if device == "cuda" and not request.config.getoption("--gpu"):
            pytest.importorskip("cuda.bindings")
            simulate = []
        done = python(Path(__file__).with_name("faults.py"), fault, device, simulate=simulate)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("[")]

    return run


@pytest.mark.parametrize(
    ("fault", "error", "lasting"),
    [
        ("illegal_address", ["DevicePoison", 700], True),
        ("device_assert", ["DevicePoison", 710], True),
        ("missing_entry_point", ["LoadFunction", 500], False),
        ("out_of_memory", ["OutOfMemory", 2], False),
    ],
)
def test_cuda_faults(cause, fault, error, lasting):
    assert cause(fault) == [[error, error if lasting else None]]


@pytest.mark.parametrize("kind", ["cpu", "cuda"])
def test_a_forked_child_is_refused_and_the_parent_goes_on(cause, kind):
    forked = ["ForkedProcess", None]
    # The child may open a CPU of its own, but the driver does not survive a fork.
    assert cause("fork", kind) == [[forked, forked if kind == "cuda" else None], [None, None]]
