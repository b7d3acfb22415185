"""Pinned host memory, through which a GPU copies while the host gets on with the next thing."""

import ctypes
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from faultbook_errors import allocating, general, transferring

from .driver import Driver, api

# Large slots for weights, and more small ones for what a step sends, which should never wait.
_SMALL, _LARGE = 32 << 10, 4 << 20
_SLOTS = {_SMALL: 16, _LARGE: 4}


class _Slot(NamedTuple):
    address: int
    # Marks the end of the last copy.
    event: object


class PinnedMemory:
    """Pinning is slow, so nothing is unpinned until the device is closed."""

    def __init__(self, driver: Driver, own: Callable[[str, Any], Any]) -> None:
        self._driver = driver
        self._own = own
        # Each size has a queue, with the one that has been unused longest first.
        self._uploads: defaultdict[int, deque[_Slot]] = defaultdict(deque)
        self._downloads: defaultdict[int, list[_Slot]] = defaultdict(list)

    def upload(self, target: int, array: NDArray[Any], stream: object) -> None:
        """The host fills one slot while the GPU empties the others. The end is not awaited."""
        room = _SMALL if array.nbytes <= _SMALL else _LARGE
        slots = self._uploads[room]
        for at in range(0, array.nbytes, room):
            size = min(room, array.nbytes - at)
            # A slot whose copy fails is not put back, as nothing marks when it is safe again.
            slot = slots.popleft() if len(slots) == _SLOTS[room] else self._slot(room)
            with transferring():
                self._driver("cuEventSynchronize", slot.event)
                ctypes.memmove(slot.address, array.ctypes.data + at, size)
                self._driver("cuMemcpyHtoDAsync", target + at, slot.address, size, stream)
                self._driver("cuEventRecord", slot.event, stream)
            slots.append(slot)

    def download(self, source: int, array: NDArray[Any], stream: object) -> Callable[[], None]:
        """Queue a copy. The function waits for it, and fills `array`."""
        spare = self._downloads[array.nbytes]
        slot = spare.pop() if spare else self._slot(array.nbytes)

        def finish() -> None:
            with transferring():
                self._driver("cuEventSynchronize", slot.event)
            ctypes.memmove(array.ctypes.data, slot.address, array.nbytes)

        # Only the stream writes to a slot, so one whose copy was never awaited is safe to reuse.
        weakref.finalize(finish, spare.append, slot)
        with transferring():
            self._driver("cuMemcpyDtoHAsync", slot.address, source, array.nbytes, stream)
            self._driver("cuEventRecord", slot.event, stream)
        return finish

    def _slot(self, size: int) -> _Slot:
        with general():
            event = self._driver("cuEventCreate", api.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        self._own("cuEventDestroy", event)
        with allocating(requested=size):
            address = self._own("cuMemFreeHost", self._driver("cuMemHostAlloc", size, 0))
        return _Slot(int(address), event)
