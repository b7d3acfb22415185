"""Compiled source, and the kernels in it."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from numbers import Integral
from types import NoneType

from faultbook_errors import LaunchConfigError

from .arguments import Argument, pack
from .backend import Dim3, Entry, Launch, Program
from .checks import check_type
from .handle import Handle
from .registry import KernelUsage


class Module:
    """What `Device.compile` returns."""

    def __init__(self, device: Handle, program: Program) -> None:
        self._device = device
        self._program = program
        self._kernels: dict[str, Kernel] = {}

    def kernel(self, name: str) -> Kernel:
        check_type("name", name, str)
        with self._device._backend:
            if name not in self._kernels:
                self._kernels[name] = Kernel(self._device, self._program.find(name))
            return self._kernels[name]

    def usage(self, name: str, capability: int | None = None) -> KernelUsage:
        """The compiler's report on a kernel, for this device or another compute capability."""
        check_type("name", name, str)
        check_type("capability", capability, int, Integral, NoneType)
        return self._program.usage(name, capability)


class Kernel:
    def __init__(self, device: Handle, entry: Entry) -> None:
        self._device = device
        self._entry = entry

    @property
    def name(self) -> str:
        return self._entry.name

    def launch(
        self,
        *arguments: Argument,
        grid: int | Sequence[int],
        block: int | Sequence[int] = 1,
        shared: int = 0,
    ) -> None:
        """Check the launch and queue it. On the CPU, `grid` is the number of tasks."""
        with self._device._backend as backend:
            packed = pack(self.name, self._device, arguments)
            # Like `grid` and `block`, it may come in a tuple.
            shared = shared[0] if isinstance(shared, tuple | list) and len(shared) == 1 else shared
            if not hasattr(shared, "__index__") or operator.index(shared) < 0:
                raise LaunchConfigError.SharedNotSize(self.name, repr(shared))
            shared = operator.index(shared)
            launch = Launch(
                self._entry, self._dim3("grid", grid), self._dim3("block", block), shared, packed
            )
            self._entry.check(launch)
            if backend.captured is None:
                backend.launch(launch)
            else:
                backend.captured.append(launch)

    def _dim3(self, what: str, value: int | Sequence[int]) -> Dim3:
        given = value if isinstance(value, tuple | list) else [value]
        sizes = [operator.index(size) if hasattr(size, "__index__") else -1 for size in given]
        if not 1 <= len(sizes) <= 3 or min(sizes) < 1:
            raise LaunchConfigError.NotSize(self.name, what, repr(value))
        x, y, z, *_ = *sizes, 1, 1
        return x, y, z
