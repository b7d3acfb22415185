"""Pinned host memory, which a GPU can copy from while the host gets on with the next thing."""

import ctypes
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import allocating, general, transferring

from .driver import Driver, api

_SLOTS, _SLOT_BYTES = 4, 4 << 20


class PinnedMemory:
    """Pinning is slow, so nothing is unpinned until the device is closed."""

    def __init__(self, driver: Driver, own: Callable[[str, Any], Any]) -> None:
        self._driver = driver
        self._own = own
        # Each slot's address and the event that marks it as read, the longest unused first.
        self._slots: deque[tuple[int, object]] = deque()
        self._spare: defaultdict[int, list[int]] = defaultdict(list)

    def _allocate(self, size: int) -> int:
        with allocating(requested=size):
            return int(self._own("cuMemFreeHost", self._driver("cuMemHostAlloc", size, 0)))

    def twin(self, size: int) -> NDArray[np.uint8]:
        spare = self._spare[size]
        address = spare.pop() if spare else self._allocate(size)
        memory = (ctypes.c_uint8 * size).from_address(address)
        weakref.finalize(memory, spare.append, address)
        return np.frombuffer(memoryview(memory), np.uint8)

    def upload(self, target: int, array: NDArray[Any], stream: object) -> None:
        """The host fills one slot while the GPU empties the others. The end is not awaited."""
        for at in range(0, array.nbytes, _SLOT_BYTES):
            size = min(_SLOT_BYTES, array.nbytes - at)
            # A slot whose copy fails is not put back, as nothing marks when it is safe again.
            address, event = self._slots.popleft() if len(self._slots) == _SLOTS else self._slot()
            with transferring():
                self._driver("cuEventSynchronize", event)
                ctypes.memmove(address, array.ctypes.data + at, size)
                self._driver("cuMemcpyHtoDAsync", target + at, address, size, stream)
                self._driver("cuEventRecord", event, stream)
            self._slots.append((address, event))

    def _slot(self) -> tuple[int, object]:
        with general():
            event = self._driver("cuEventCreate", api.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        self._own("cuEventDestroy", event)
        return self._allocate(_SLOT_BYTES), event
