"""The handle that users hold on a CPU or a GPU."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from faultbook_errors import WrongArgumentType

from .backend import Backend, Launch, Memory, Source
from .buffer import Buffer, Shape, Storage, as_dtype, as_shape
from .checks import check_type
from .graph import Graph
from .module import Module


class Device:
    """What `open_device` returns. Any thread may use it; work runs in the order it was given."""

    def __init__(self, backend: Backend, reason: str) -> None:
        self._backend = backend
        self._modules: dict[Source, Module] = {}
        self.kind: Literal["cpu", "cuda"] = backend.kind
        self.name = backend.name
        self.description = backend.description
        self.parallelism = backend.parallelism
        self.isa, self.lanes = backend.isa, backend.lanes
        self.capability = backend.capability
        self.reason = reason
        # The system takes everything back at exit, when the driver may already be gone.
        weakref.finalize(self, backend.close).atexit = False

    def __repr__(self) -> str:
        return f"<Device {self.name}: {self.description}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._backend.close(error)

    @property
    def poisoned(self) -> bool:
        return self._backend.poisoned

    @property
    def usable(self) -> bool:
        return self._backend.usable

    def check(self) -> None:
        """Raise if the device is poisoned, closed or inherited across a fork. Calls no driver."""
        self._backend.check_usable()

    def buffer(self, shape: Shape, dtype: DTypeLike = np.float32) -> Buffer:
        """A buffer that takes no memory until it is first written."""
        sizes, element = as_shape(shape), as_dtype(dtype)
        self.check()
        return Buffer(Storage(self, math.prod(sizes) * element.itemsize), sizes, element)

    def upload(self, array: NDArray[Any]) -> Buffer:
        array = np.asarray(array)
        return self.buffer(array.shape, array.dtype).write(array)

    def borrow(self, array: NDArray[Any]) -> Buffer:
        """Like `upload`, but the CPU uses the array's own memory. It is for reading only."""
        if self.kind != "cpu":
            return self.upload(array)
        array = np.asarray(array, order="C")
        return Buffer(Storage(self, array.nbytes, array), array.shape, as_dtype(array.dtype))

    def compile(
        self,
        source: str,
        name: str = "kernel",
        *,
        headers: Mapping[str, str] | None = None,
        defines: Mapping[str, object] | None = None,
    ) -> Module:
        """Compile CUDA C++ or C, whichever this device runs, or fetch it from the disk cache."""
        check_type("source", source, str)
        check_type("name", name, str)
        check_type("headers", headers := headers or {}, Mapping)
        check_type("defines", defines := defines or {}, Mapping)
        for text in (*headers, *headers.values()):
            check_type("headers", text, str)
        for macro in defines:
            check_type("defines", macro, str)
        key = Source.of(name, source, headers, defines)
        with self._backend as backend:
            if key not in self._modules:
                self._modules[key] = Module(self, backend.load(key))
            return self._modules[key]

    def capture(self, work: Callable[[], object]) -> Graph:
        """Call `work` and record its launches without running them."""
        if not callable(work):
            raise WrongArgumentType("work", "callable", type(work).__name__)
        with self._backend as backend:
            backend.outside_capture("another capture")
            backend.destroy_discarded()
            captured: list[Launch] = []
            backend.captured = captured
            try:
                work()
            finally:
                backend.captured = None
            return Graph(self, captured, backend.record(captured))

    def synchronize(self) -> None:
        """Wait for all queued work, and raise any fault that it met."""
        with self._backend as backend:
            backend.outside_capture("synchronizing")
            backend.synchronize()

    def memory(self) -> Memory:
        """Free and total bytes, after emptying the allocator's cache."""
        with self._backend as backend:
            backend.destroy_discarded()
            backend.allocator.trim(0)
            return backend.memory()

    def close(self) -> None:
        self._backend.close()
