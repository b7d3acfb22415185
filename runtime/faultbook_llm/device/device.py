"""A CPU or a GPU, as users hold it: it makes buffers, modules and graphs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from faultbook_errors import WrongArgumentType

from .backend import Backend, Launch, Source
from .buffer import Allocation, Buffer, Shape, as_dtype, as_shape
from .checks import check_type
from .graph import Graph
from .handle import Handle
from .module import Module


class Device(Handle):
    """What `open_device` returns. Any thread may use it; work runs in the order it was given."""

    def __init__(self, backend: Backend, reason: str) -> None:
        super().__init__(backend, reason)
        self._modules: dict[Source, Module] = {}

    def buffer(self, shape: Shape, dtype: DTypeLike = np.float32) -> Buffer:
        """A buffer that takes no memory until it is first written."""
        sizes, element = as_shape(shape), as_dtype(dtype)
        self.check()
        return Buffer(Allocation(self, math.prod(sizes) * element.itemsize), sizes, element)

    def upload(self, array: NDArray[Any]) -> Buffer:
        array = np.asarray(array)
        return self.buffer(array.shape, array.dtype).write(array)

    def borrow(self, array: NDArray[Any]) -> Buffer:
        """Like `upload`, but the CPU uses the array's own memory. It is for reading only."""
        if self.kind != "cpu":
            return self.upload(array)
        array = np.asarray(array, order="C")
        return Buffer(Allocation(self, array.nbytes, array), array.shape, as_dtype(array.dtype))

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
            backend.outside_capture("capture()")
            backend.destroy_discarded()
            captured: list[Launch] = []
            backend.captured = captured
            try:
                work()
            finally:
                backend.captured = None
            return Graph(self, captured, backend.record(captured))
