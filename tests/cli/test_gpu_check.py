import json
import os
import runpy

import psutil
import pytest

from support.checkpoints import LLAMA
from support.devices import ROOT, has_driver, python

SCRIPT = ROOT / "scripts/gpu_check.py"
# Under racecheck it hangs, in a child.
SANITIZER = """#!/bin/sh
echo "$@" | grep memcheck && exit
sleep 1000 &
echo $! > "$0.child"
wait
"""


def test_it_fails_without_a_gpu():
    if has_driver():
        pytest.skip("this machine has a driver")
    for done in (python(SCRIPT), python(SCRIPT, simulate=[])):
        assert done.returncode == 1
        assert done.stderr.startswith("gpu-check needs a")


def test_the_limits_add_up_to_less_than_ten_minutes():
    script = runpy.run_path(SCRIPT)
    stages = sum(limit + script["EXIT_LIMIT"] for limit in script["LIMITS"].values())
    assert script["PROBE_LIMIT"] + stages < 10 * 60


@pytest.mark.parametrize("wrong", [["sped"], ["--limit", "speed"], ["--limit", "sped=3"]])
def test_bad_arguments(wrong):
    done = python(SCRIPT, *wrong)
    assert (done.returncode, "is not" in done.stderr) == (2, True)


@pytest.mark.slow
def test_a_rehearsal_in_which_one_stage_hangs_and_one_crashes(tmp_path):
    sanitizer, out = tmp_path / "compute-sanitizer", tmp_path / "out"
    sanitizer.write_text(SANITIZER)
    sanitizer.chmod(0o755)
    (tmp_path / "torch.py").write_text("import os; os.abort()")

    def rehearse(*arguments):
        path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
        options = {"simulate": [], "PATH": path, "PYTHONPATH": f"{tmp_path}:{ROOT}/runtime"}
        generous = [f"--limit={stage}=200" for stage in ("smoke", "numbers", "speed")]
        return python(SCRIPT, "--rehearse", "--out", out, *generous, *arguments, **options)

    assert rehearse("smoke").returncode == 0
    done = rehearse(
        "numbers", "sanitizer", "peer", "speed", "--limit=sanitizer=2", "--model", LLAMA
    )
    logs = {path.stem: path.read_text() for path in out.glob("*.log")}
    summary = json.loads((out / "summary.json").read_text())
    assert {stage: result["outcome"] for stage, result in summary.items()} == {
        "smoke": "ok",
        "numbers": "ok",
        "sanitizer": "timed out",
        "peer": "crashed (Aborted)",
        "speed": "ok",
    }, "\n".join(logs.values())
    assert done.returncode == 1
    assert " passed" in logs["smoke"]
    assert "prompt of 300" in logs["numbers"]
    assert logs["sanitizer"].endswith("test_gather\n\ntimed out\n")
    assert "test_gather\n\nok\n" in logs["sanitizer"]
    times = json.loads((out / "speed.json").read_text())
    assert {"**decode step, 4-bit, batch 4**", "**prefill of 33, bf16**"} < times.keys()
    child = int((tmp_path / "compute-sanitizer.child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE
