"""The processor's name, and the most that it can read and multiply."""

import platform
import re
import time
from dataclasses import dataclass
from pathlib import Path

from faultbook_llm import open_device
from faultbook_llm.formats.layouts import Affine, Dense, Layout
from faultbook_llm.kernels.variants import layout_defines
from faultbook_llm.ops.library import sources

TASKS, TRIES = 64, 10


@dataclass(frozen=True)
class Limits:
    description: str
    # Each for a second: bytes, and multiplications by bf16 and by packed weights.
    read: float
    dense: float
    packed: float


def processor() -> str:
    """A virtual machine may hide the model's name, but not its numbers."""
    path = Path("/proc/cpuinfo")
    info = dict(re.findall(r"(?m)^(.*?)\t*: (.*)$", path.read_text())) if path.exists() else {}
    if "model name" not in info or "cpu family" not in info:
        return platform.processor() or platform.machine()
    return f"{info['model name']} (family {info['cpu family']}, model {info['model']})"


def measure(threads: int) -> Limits:
    text = Path(__file__).with_suffix(".c").read_text()
    with open_device("cpu", threads=threads) as device:
        data, out = device.buffer(1 << 28).zero(), device.buffer(TASKS).allocate()

        def seconds(entry: str, layout: Layout, count: int, streams: int = 1) -> float:
            defines, headers = dict(layout_defines(layout, False)), sources("cpu", "linear")[2]
            module, times = device.compile(text, "limits.c", headers=headers, defines=defines), []
            for _ in range(TRIES):
                start = time.perf_counter()
                module.kernel(entry).launch(data, out, count, streams, grid=TASKS)
                times.append(time.perf_counter() - start)
            return min(times)

        def multiplications(layout: Layout) -> float:
            taken = seconds("multiply_all", layout, 100_000)
            return float(out.read().sum()) / taken

        bf16 = Dense("BF16")
        read = data.nbytes / min(seconds("read_all", bf16, data.size // TASKS, n) for n in (1, 4))
        description = f"{processor()}, {device.description}"
        return Limits(description, read, multiplications(bf16), multiplications(Affine(4, 64)))
