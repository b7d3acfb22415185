"""The runtime's own kernels on one device, compiled when they are first wanted."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from faultbook_errors import ShapeMismatch, TypeMismatch

from ..device import Buffer, Device, Kernel
from ..device.arguments import Argument

KERNELS = Path(__file__).parent.parent / "kernels"
THREADS = 128
ARRIVALS = 4096
_CACHE_LINE = 64

Defines = tuple[tuple[str, object], ...]


class KernelName(NamedTuple):
    file: str
    entry: str
    defines: Defines = ()


@cache
def sources(kind: str, file: str) -> tuple[str, str, dict[str, str]]:
    """A kernel file's name and text, and the headers that it may include."""
    path = KERNELS / kind / (file + (".cu" if kind == "cuda" else ".c"))
    headers = [*KERNELS.glob("*.h"), *path.parent.glob("*.h"), *path.parent.glob("*.cuh")]
    return path.name, path.read_text("utf-8"), {h.name: h.read_text("utf-8") for h in headers}


def has_tensor_cores(device: Device) -> bool:
    """Those of sm_75 lack bfloat16 and asynchronous copies, and go unused."""
    return device.capability >= 80


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def need(buffer: Buffer, count: int, dtype: type[np.generic] = np.float32) -> Buffer:
    """Kernels trust their operands, so each is checked to hold what will be read or written."""
    if buffer.dtype != dtype:
        raise TypeMismatch(np.dtype(dtype).name, str(buffer.dtype))
    if buffer.size < count:
        raise ShapeMismatch((count,), buffer.shape)
    return buffer


class Library:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.cuda = device.kind == "cuda"
        # Counters by which a GPU kernel finds its last block. They are zero between launches.
        self.arrivals = device.buffer(ARRIVALS, np.uint32).zero()
        self._kernels: dict[KernelName, Kernel] = {}
        self._reserved: Buffer | None = None
        self._scratch: dict[str, Buffer] = {}

    def kernel(self, name: KernelName) -> Kernel:
        if name not in self._kernels:
            title, text, headers = sources(self.device.kind, name.file)
            module = self.device.compile(text, title, headers=headers, defines=dict(name.defines))
            self._kernels[name] = module.kernel(name.entry)
        return self._kernels[name]

    def launch(
        self,
        name: KernelName,
        arguments: tuple[Argument, ...],
        grid: int | tuple[int, ...],
        threads: int = THREADS,
        shared: int = 0,
    ) -> None:
        """`arguments` is the kernel's struct from kernels/arguments.h, in field order."""
        block = threads if self.cuda else 1
        self.kernel(name).launch(arguments, grid=grid, block=block, shared=shared)

    def reserve(self, size: int) -> None:
        """Lay the next weights end to end, which lets the CPU map them with huge pages."""
        if not self.cuda:
            self._reserved = self.device.buffer(size, np.uint8)

    def weights(self, size: int) -> Buffer:
        """Bytes for a matrix, from the reserve if there is room."""
        taken = ceil_div(size, _CACHE_LINE) * _CACHE_LINE
        if self._reserved is None or self._reserved.size < taken:
            return self.device.buffer(size, np.uint8)
        whole = self._reserved
        self._reserved = whole.view(taken, whole.size - taken)
        return whole.view(0, size)

    def scratch(self, purpose: str, size: int, dtype: type[np.generic] = np.float32) -> Buffer:
        """At least `size` elements that hold nothing from one operation to the next."""
        if purpose not in self._scratch or self._scratch[purpose].size < size:
            rounded = 1 << (size - 1).bit_length()
            self._scratch[purpose] = self.device.buffer(rounded, dtype).allocate()
        return self._scratch[purpose]
