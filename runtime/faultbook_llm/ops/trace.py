"""A library that launches nothing, and notes what would have been launched and allocated."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from ..device import Buffer, Device
from ..device.buffer import Allocation
from ..kernels.declare import pack
from ..kernels.variants import KernelName
from .library import THREADS, Library, ceil_div, name_of


def allocated(size: int, device: Device) -> int:
    """What an allocation takes. A GPU's driver gives one of over 1 MiB whole pages of 2 MiB."""
    granule = 2 << 20 if device.kind == "cuda" and size > 1 << 20 else 512
    return ceil_div(size, granule) * granule


class Operation(NamedTuple):
    operation: str
    storage: str
    geometry: str


class Trace(Library):
    def __init__(self, device: Device, routed: bool) -> None:
        super().__init__(device, routed)
        # What the next operations' names start with.
        self.part = ""
        self.times: Counter[Operation] = Counter()
        # Dictionaries, to keep the order of launching.
        self.kernels: defaultdict[Operation, dict[KernelName, None]] = defaultdict(dict)
        self._allocations: set[Allocation] = set()
        self._purposes: dict[Allocation, str] = {}

    @property
    def nbytes(self) -> int:
        """Of every buffer that a launch was given, with each scratch at its largest."""
        sizes = [allocation.size for allocation in self._allocations - self._purposes.keys()]
        used = {self._purposes[a] for a in self._allocations & self._purposes.keys()}
        sizes += [self.scratches[purpose].nbytes for purpose in used]
        return sum(allocated(size, self.device) for size in sizes)

    def begin(self, operation: str, storage: object, geometry: object) -> None:
        self._current = Operation(self.part + operation, str(storage), str(geometry))
        self.times[self._current] += 1

    def launch(
        self,
        arguments: object,
        grid: int | tuple[int, ...],
        name: KernelName | None = None,
        threads: int = THREADS,
        shared: int = 0,
    ) -> None:
        pack(arguments, self._note)
        self.kernels[self._current][name or name_of(type(arguments))] = None

    def _note(self, buffer: Buffer, written: bool) -> int:
        """Nothing is allocated, so every address is zero."""
        self._allocations.add(buffer._allocation)
        return 0

    def zeros(self, size: int, dtype: type[np.generic]) -> Buffer:
        return self.device.buffer(size, dtype)

    def scratch(self, purpose: str, size: int, dtype: type[np.generic] = np.float32) -> Buffer:
        buffer = super().scratch(purpose, size, dtype)
        self._purposes[buffer._allocation] = purpose
        return buffer
