"""Host memory, and launches on the thread pool."""

import contextlib
import ctypes
import math
import mmap
import os
import platform
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidSetting, OutOfMemory, RuntimeFailure

from ..backend import Allocated, Backend, Launch, Memory, Recording, Source
from . import host, isa
from .compiler import find_compiler
from .program import CpuEntry, CpuProgram

MAX_THREADS = 1024


class CpuBackend(Backend):
    kind = "cpu"

    def __init__(self, threads: int | None) -> None:
        super().__init__("cpu")
        if threads is not None and not (type(threads) is int and 1 <= threads <= MAX_THREADS):
            raise InvalidSetting.UpTo("threads", repr(threads), MAX_THREADS)
        self.parallelism = threads or min(host.default_threads(), MAX_THREADS)
        self._blocks: dict[int, NDArray[np.uint8]] = {}
        self._compiler = find_compiler()

        text, header = (Path(__file__).with_name(n).read_text("utf-8") for n in ("pool.c", "isa.h"))
        source = Source.of("pool.c", text, {"isa.h": header}, {})
        self._library = CpuProgram(self._compiler, source, ()).library
        self._library.pool_run.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int]
        chosen = isa.choose(self._library.supported_isas())
        self.isa, self.lanes, self._flags = chosen.name, chosen.lanes, chosen.flags.split()
        self.description = (
            f"{platform.machine()}, {chosen.title}, "
            f"{self.parallelism} thread{'s' * (self.parallelism > 1)}"
        )
        self._pool = ctypes.c_void_p()
        if status := self._library.pool_open(self.parallelism, ctypes.byref(self._pool)):
            raise RuntimeFailure.NoThreads(self.parallelism, os.strerror(status))

    def _shut_down(self, earlier: BaseException | None) -> None:
        self._library.pool_close(self._pool)
        self._blocks.clear()

    def memory(self) -> Memory:
        return host.memory()

    def allocate(self, size: int) -> int:
        # A mapping takes real memory only where it is touched, which suits the K/V cache.
        try:
            mapping = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        except (OSError, OverflowError) as error:
            raise OutOfMemory(requested=size) from error
        # Only a hint, which kernels without huge pages refuse.
        with contextlib.suppress(AttributeError, OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE)
        block = np.frombuffer(mapping, np.uint8)
        self._blocks[block.ctypes.data] = block
        return block.ctypes.data

    def free(self, address: int) -> None:
        # The mapping goes with its last reference, so a user's NumPy view never dangles.
        del self._blocks[address]

    def host_memory(self, allocation: Allocated) -> NDArray[Any]:
        address = allocation.address()
        if allocation.borrowed is not None:
            return allocation.borrowed.reshape(-1).view(np.uint8)
        return np.asarray(_Owned(allocation, self._blocks[address]))

    def upload(self, address: int, array: NDArray[Any]) -> None:
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download(self, address: int, array: NDArray[Any]) -> None:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def copy(self, target: int, source: int, size: int) -> None:
        ctypes.memmove(target, source, size)

    def zero(self, address: int, size: int) -> None:
        ctypes.memset(address, 0, size)

    def load(self, source: Source) -> CpuProgram:
        return CpuProgram(self._compiler, source, self._flags)

    def launch(self, launch: Launch) -> None:
        self.record([launch]).replay()

    def record(self, launches: Sequence[Launch]) -> Recording:
        arguments = [ctypes.create_string_buffer(launch.arguments.data) for launch in launches]
        table = b"".join(
            struct.pack(
                "PPq",
                cast(CpuEntry, launch.entry).address,
                ctypes.addressof(data),
                math.prod(launch.grid),
            )
            for launch, data in zip(launches, arguments, strict=True)
        )
        # The closure's use of `arguments` keeps alive what the table points to.
        return Recording(
            lambda: self._library.pool_run(self._pool, table, len(arguments)), arguments.clear
        )

    def synchronize(self) -> None:
        """A launch returns only when it has finished."""


class _Owned:
    """Lets a NumPy view keep its buffer's allocation from being collected and reused."""

    def __init__(self, allocation: Allocated, block: NDArray[np.uint8]) -> None:
        self._owners = allocation, block
        self.__array_interface__ = block.__array_interface__
