"""Times the simulator itself: `python benchmarks/simulator.py`. It says nothing of any GPU."""

import os
import statistics
import sys
import time
from pathlib import Path

import ml_dtypes
import numpy as np
from cuda.bindings import driver as cu

from faultbook_sim import simulated_gpu

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "sim"))
import host

ROWS, COLUMNS = 49152, 576  # the output layer of a 135M model
LAUNCHES = 1000
SETTINGS = {
    "bounds only": {"checks": ()},
    "all checks": {},
    "all checks and counters": {"counters": True},
}


def seconds(work) -> tuple[float, float]:
    """Median wall and processor time, after a run that compiles."""
    work()
    samples = []
    for _ in range(5):
        wall, processor = time.perf_counter(), time.process_time()
        work()
        samples.append((time.perf_counter() - wall, time.process_time() - processor))
    return tuple(map(statistics.median, zip(*samples, strict=True)))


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
    print(f"{'':24}{'M weights/s':>12}{'per CPU second':>16}{'us per launch':>15}")
    for name, options in SETTINGS.items():
        with simulated_gpu(**options):
            host.open_context()
            wall, processor = (weights.size / 1e6 / taken for taken in time_gemv(weights))
            print(f"{name:24}{wall:12.0f}{processor:16.0f}{time_launches() * 1e6:15.0f}")


if __name__ == "__main__":
    main()
