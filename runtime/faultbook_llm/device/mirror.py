"""A buffer with a twin on the host, for the small inputs and results of a step that is replayed."""

import numpy as np
from numpy.typing import DTypeLike

from .backend import Push
from .device import Device


class Mirror:
    """On a GPU the twin is pinned memory. On the CPU it is the buffer itself."""

    def __init__(self, device: Device, size: int, dtype: DTypeLike) -> None:
        self.buffer = device.buffer(size, dtype).zero()
        with device._backend as backend:
            twin = backend.mirror(self.buffer._storage)
        self.host = twin[: self.buffer.nbytes].view(np.dtype(dtype))
        self.host[:] = 0
        self._same_memory = device.kind == "cpu"

    def push(self) -> None:
        """Queue a copy of whatever `host` holds when its turn comes. This can be captured."""
        with self.buffer.device._backend as backend:
            push = Push(self.buffer._address(), self.host.ctypes.data, self.buffer.nbytes)
            if backend.captured is None:
                backend.push(push)
            else:
                backend.captured.append(push)

    def pull(self) -> None:
        """Wait for all earlier work, and bring the buffer's contents to `host`."""
        if not self._same_memory:
            with self.buffer.device._backend as backend:
                backend.download(self.buffer._address(), self.host)
