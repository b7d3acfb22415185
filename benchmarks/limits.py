"""The processor's name, and the most that it can read and multiply."""

import platform
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import truediv
from pathlib import Path
from statistics import median

from faultbook_llm import Device, Sampling, load, open_device
from faultbook_llm.device import Kernel
from faultbook_llm.formats.layouts import Affine, Dense, Layout
from faultbook_llm.kernels.variants import layout_defines
from faultbook_llm.ops.library import sources

TASKS = 64
# Enough to outlast the seconds for which a shared machine can run at half speed.
TRIES = 3000


@dataclass(frozen=True)
class Limits:
    description: str
    # Multiplications in a second, by bf16 and by packed weights.
    dense: float
    packed: float


def processor() -> str:
    """A virtual machine may hide the model's name, but not its numbers."""
    path = Path("/proc/cpuinfo")
    info = dict(re.findall(r"(?m)^(.*?)\t*: (.*)$", path.read_text())) if path.exists() else {}
    if "model name" not in info or "cpu family" not in info:
        return platform.processor() or platform.machine()
    return f"{info['model name']} (family {info['cpu family']}, model {info['model']})"


def _kernel(device: Device, entry: str, layout: Layout) -> Kernel:
    text = Path(__file__).with_suffix(".c").read_text()
    defines, headers = dict(layout_defines(layout, False)), sources("cpu", "linear")[2]
    return device.compile(text, "limits.c", headers=headers, defines=defines).kernel(entry)


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(threads: int) -> Limits:
    with open_device("cpu", threads=threads) as device:
        data, out = device.buffer(1024).zero(), device.buffer(TASKS).allocate()

        def multiplications(layout: Layout) -> float:
            kernel = _kernel(device, "multiply_all", layout)
            work = partial(kernel.launch, data, out, 100_000, 1, grid=TASKS)
            taken = min(_seconds(work) for _ in range(TRIES))
            return float(out.read().sum()) / taken

        rates = map(multiplications, (Dense("BF16"), Affine(4, 64)))
        return Limits(f"{processor()}, {device.description}", *rates)


def share_of_reading(path: Path, threads: int, steps: int, depth: int) -> tuple[float, float]:
    """A decode step's speed against that of only reading as many bytes, and that in bytes a second.

    They take turns, because the speed of a shared machine's memory changes within seconds.
    """
    with load(path, "cpu", threads=threads, draft=None) as model:
        device, count = model.device, model._bytes_per_token // (256 * TASKS) * 64
        data, out = device.buffer(TASKS * count).zero(), device.buffer(TASKS).allocate()
        read = partial(_kernel(device, "read_all", Dense("BF16")).launch, data, out, count)
        works = model._engine.step, partial(read, 1, grid=TASKS), partial(read, 4, grid=TASKS)
        policy = Sampling(temperature=0, max_tokens=steps + 1, ignore_eos=True)
        with model.stream([100] * max(depth, 1), policy) as stream:
            stream._take()
            ours, *reads = zip(*([*map(_seconds, works)] for _ in range(steps)), strict=True)
    faster = min(reads, key=median)
    return median(map(truediv, faster, ours)), data.nbytes / median(faster)
