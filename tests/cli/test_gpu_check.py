import pytest

from support.checkpoints import LLAMA
from support.devices import ROOT, has_driver, python

SCRIPT = ROOT / "scripts/gpu_check.py"


def test_it_fails_without_a_gpu():
    if has_driver():
        pytest.skip("this machine has a driver")
    for done in (python(SCRIPT), python(SCRIPT, simulate=[])):
        assert done.returncode == 1
        assert done.stderr.startswith("gpu-check needs a")


@pytest.mark.slow
def test_a_rehearsal_on_the_simulator():
    done = python(SCRIPT, "--rehearse", "--model", LLAMA, simulate=[])
    assert done.stdout.endswith("tests: ok, model: ok, benchmarks: ok\n"), done.stdout + done.stderr
