"""A buffer with a twin on the host, for the small inputs and results of a step."""

from collections.abc import Callable
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from .buffer import Buffer
from .device import Device


class Mirror:
    """On the CPU the twin is the buffer itself, so that nothing is copied."""

    def __init__(self, device: Device, size: int) -> None:
        self.buffer = device.buffer(size, np.int32).zero()
        self._apart = device.kind != "cpu"
        self.host = np.zeros(size, np.int32) if self._apart else self.buffer.numpy()

    def sections(
        self, sizes: dict[str, int]
    ) -> tuple[dict[str, Buffer], dict[str, NDArray[np.int32]]]:
        """Consecutive parts of both twins, by name."""
        starts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
        buffers = {name: self.buffer.view(at, sizes[name]) for name, at in starts.items()}
        return buffers, {name: self.host[at : at + sizes[name]] for name, at in starts.items()}

    def push(self) -> None:
        """Queue a copy of what `host` holds now."""
        if self._apart:
            self.buffer.write(self.host)

    def pull(self) -> Callable[[], NDArray[np.int32]]:
        """Queue a read. The function waits for it, but not for work that was queued later."""
        return self.buffer._read_later() if self._apart else lambda: self.host
