"""The runtime's own kernels on one device, compiled when they are first wanted."""

import math
from collections.abc import Callable
from functools import cache
from importlib import resources
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import RECORD_SIZE, ShapeMismatch, from_record

from .. import kernels
from ..device import Buffer, Device, Kernel
from ..device.arguments import Packed
from ..kernels.arguments import Operand, header
from ..kernels.declare import ENTRIES, pack
from ..kernels.variants import Defines, KernelName

KERNELS = Path(kernels.__file__).parent
THREADS = 128
ARRIVALS = 4096
_CACHE_LINE = 64


def sources(kind: str, file: str) -> tuple[str, str, dict[str, str]]:
    """A kernel file's name and text, and the headers that it may include."""
    path = KERNELS / kind / (file + (".cu" if kind == "cuda" else ".c"))
    return path.name, path.read_text("utf-8"), _headers(kind)


@cache
def _headers(kind: str) -> dict[str, str]:
    errors = resources.files("faultbook_errors").joinpath("errors.h")
    paths = [*KERNELS.glob("*.h"), *KERNELS.glob(f"{kind}/*h"), errors]
    return {path.name: path.read_text("utf-8") for path in paths} | {"arguments.h": header()}


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def need(buffer: Buffer, count: int) -> Buffer:
    """Kernels trust their operands, so each is checked to hold what will be read or written."""
    if buffer.size < count:
        raise ShapeMismatch((count,), buffer.shape)
    return buffer


def name_of(declaration: type, defines: Defines = ()) -> KernelName:
    return KernelName(*ENTRIES[declaration], defines)


class Library:
    def __init__(self, device: Device, routed: bool = False) -> None:
        self.device = device
        self.cuda = device.kind == "cuda"
        # Rounding to bfloat16 sends some tokens to other experts, so the CPU does without it there.
        self.float_activations = routed and not self.cuda
        # Counters by which a kernel finds its last block. They are zero between launches.
        self.arrivals = self.zeros(ARRIVALS, np.uint32)
        # Where kernels report an index that is out of range.
        self.record = self.zeros(RECORD_SIZE // 4, np.int32)
        self.scratches: dict[str, Buffer] = {}
        # Shown the input of each product, for calibration. No step is recorded meanwhile.
        self.observer: Callable[..., None] | None = None
        self._kernels: dict[KernelName, Kernel] = {}
        self._reserved: Buffer | None = None

    def kernel(self, name: KernelName) -> Kernel:
        if name not in self._kernels:
            title, text, headers = sources(self.device.kind, name.file)
            module = self.device.compile(text, title, headers=headers, defines=dict(name.defines))
            self._kernels[name] = module.kernel(name.entry)
        return self._kernels[name]

    def begin(self, operation: str, storage: object, geometry: object) -> None:
        """Say what the next launches are for. Only a plan keeps that."""

    def launch(
        self,
        arguments: object,
        grid: int | tuple[int, ...],
        name: KernelName | None = None,
        threads: int = THREADS,
        shared: int = 0,
    ) -> None:
        """`arguments` is one of kernels/arguments.py. A kernel with variants needs a `name`."""
        buffers = []

        def address_of(buffer: Buffer, written: bool) -> int:
            buffers.append(buffer.allocate() if written else buffer)
            return buffer._address()

        packed = Packed(pack(arguments, address_of), buffers)
        kernel = self.kernel(name or name_of(type(arguments)))
        kernel.launch(packed, grid=grid, block=threads if self.cuda else 1, shared=shared)

    def passes_on(self, next: Operand | None) -> bool:
        """Whether rows that only a product reads need be written nowhere but in its operand."""
        return next is not None and self.observer is None

    def check(self, record: NDArray[np.int32]) -> None:
        """Raise any error in these words, which were read from `self.record`."""
        if record[0] and (error := from_record(record.tobytes())):
            self.record.zero()
            raise error

    def zeros(self, size: int, dtype: type[np.generic]) -> Buffer:
        return self.device.buffer(size, dtype).zero()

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
        """At least `size` elements that hold nothing from one step to the next."""
        if purpose not in self.scratches or self.scratches[purpose].size < size:
            self.scratches[purpose] = self.device.buffer(size, dtype)
        return self.scratches[purpose]

    def work(
        self, purpose: str, shape: int | tuple[int, ...], dtype: type[np.generic] = np.float32
    ) -> Buffer:
        """A scratch of exactly this shape."""
        size = shape if isinstance(shape, int) else math.prod(shape)
        return self.scratch(purpose, size, dtype).view(0, shape)
