"""Times the simulator itself: `python benchmarks/simulator.py`. It says nothing of any GPU."""

import os
import sys
import time
from collections import defaultdict
from pathlib import Path

import ml_dtypes
import numpy as np
from cuda.bindings import driver as cu

from faultbook_sim import simulated_gpu

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "sim"))
import host

ROWS, COLUMNS = 49152, 576  # the output layer of a 135M model
LAUNCHES, ROUNDS = 1000, 5
SETTINGS = {
    "bounds only": {"checks": ()},
    "all but global-races": {"checks": "races,uninitialized,barriers,shuffles"},
    "all checks": {},
    "all checks and counters": {"counters": True},
}


def seconds(work) -> tuple[float, float]:
    """Wall and processor time, after a run that compiles."""
    work()
    wall, processor = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - processor


def time_gemv(weights: np.ndarray) -> tuple[float, float]:
    module, y = host.load("gemv.cu"), host.Buffer(ROWS, np.float32)
    operands = host.upload(weights), host.upload(np.ones(COLUMNS, np.float32)), y, ROWS, COLUMNS
    return seconds(lambda: module.run("gemv", ROWS // 4, 128, *operands))


def time_launches() -> float:
    module, values = host.load("basics.cu"), host.upload(np.zeros(64, np.int32))
    stream = host.ok(cu.cuStreamCreate(0))
    host.ok(cu.cuStreamBeginCapture(stream, cu.CUstreamCaptureMode(0)))
    for _ in range(LAUNCHES):
        module.start("add", 2, 32, values, 1, stream=stream)
    graph = host.ok(cu.cuGraphInstantiate(host.ok(cu.cuStreamEndCapture(stream)), 0))

    def replay() -> None:
        host.ok(cu.cuGraphLaunch(graph, stream))
        host.ok(cu.cuStreamSynchronize(stream))

    return seconds(replay)[0] / LAUNCHES


def main() -> None:
    weights = (
        np.random.default_rng(0).random((ROWS, COLUMNS), np.float32).astype(ml_dtypes.bfloat16)
    )
    print(f"bf16 GEMV of {ROWS} x {COLUMNS} on {len(os.sched_getaffinity(0))} cores")
    samples = defaultdict(list)
    # The settings take turns, so that a change in the machine's load falls on them all.
    for name, options in [*SETTINGS.items()] * ROUNDS:
        with simulated_gpu(**options):
            host.open_context()
            samples[name].append((*time_gemv(weights), time_launches()))
    medians = {name: np.median(rows, axis=0) for name, rows in samples.items()}
    print(f"{'':24}{'M weights/s':>12}{'CPU time':>10}{'us per launch':>15}")
    for name, (wall, processor, launch) in medians.items():
        ratio = processor / medians["all but global-races"][1]
        print(f"{name:24}{weights.size / 1e6 / wall:12.0f}{ratio:9.2f}x{launch * 1e6:15.0f}")


if __name__ == "__main__":
    main()
