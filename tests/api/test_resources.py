"""A process that loads models again and again. LOADS=3000 gives the long form of this test."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from faultbook_llm import load
from support.checkpoints import LLAMA, greedy


def resources_after(loads):
    for _ in range(loads):
        with load(LLAMA, "cpu", threads=2) as model:
            model.generate([1], greedy(2))
    gc.collect()
    process = psutil.Process()
    mappings = len(Path("/proc/self/maps").read_text().splitlines())
    return mappings, process.num_fds(), process.num_threads()


@pytest.mark.skipif(sys.platform != "linux", reason="counts mappings in /proc")
def test_loading_and_closing_leaves_mappings_descriptors_and_threads_level():
    before, after = resources_after(3), resources_after(int(os.environ.get("LOADS", 20)))
    print(f"mappings, descriptors and threads: {before}, then {after}")
    # The allocator may split or merge a few mappings of its own.
    assert after[0] <= before[0] + 8
    assert after[1] <= before[1] and after[2] <= before[2]


def test_a_thread_can_load_after_the_main_thread_has_ended():
    script = f"""
import sys, threading
from faultbook_llm import Sampling, load

def work():
    threading.main_thread().join()
    with load({str(LLAMA)!r}, "cpu") as model:
        print(len(model.generate([1], Sampling(max_tokens=1)).token_ids), "asyncio" in sys.modules)

threading.Thread(target=work).start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("1 False\n", "")
