"""A device, as its buffers, modules and graphs hold it. It is closed when the last one goes."""

import weakref
from types import TracebackType
from typing import Literal, Self

from .backend import Backend, Memory


class Handle:
    def __init__(self, backend: Backend, reason: str) -> None:
        self._backend = backend
        self.kind: Literal["cpu", "cuda"] = backend.kind
        self.name = backend.name
        self.description = backend.description
        self.parallelism = backend.parallelism
        self.isa, self.lanes = backend.isa, backend.lanes
        self.capability, self.shared_memory = backend.capability, backend.shared_memory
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

    def synchronize(self) -> None:
        """Wait for all queued work, and raise any fault that it met."""
        with self._backend as backend:
            backend.outside_capture("synchronize()")
            backend.synchronize()

    def memory(self) -> Memory:
        """Free and total bytes, after emptying the allocator's cache."""
        with self._backend as backend:
            backend.destroy_discarded()
            backend.allocator.trim(0)
            return backend.memory()

    def close(self) -> None:
        self._backend.close()
