"""Device memory and pinned host memory."""

import ctypes
import itertools
import mmap
from collections import OrderedDict

from ..engine.native import engine
from ..engine.structures import FIRST_SLOT, SLOT_COUNT, SLOT_SHIFT
from .status import Status, require
from .work import Context, Resource

_GRANULE, _PAGE = 512, 2 << 20
_FREED_KEPT = 1 << 14
_slots = itertools.count()
_slots_in_use: set[int] = set()
_orphaned_pages: list[mmap.mmap] = []


def is_device_address(address: int) -> bool:
    return address >> SLOT_SHIFT >= FIRST_SLOT


class Allocation(Resource):
    context: Context
    kind: str  # device, pinned, managed or registered
    address: int
    size: int
    host: int  # where the bytes are in this process
    native: int | None  # the engine's record; None once freed


class DeviceMemory(Allocation):
    noun = "allocation"
    kind = "device"

    def __init__(
        self, space: "AddressSpace", context: Context, size: int, variable: str | None = None
    ) -> None:
        super().__init__(context, owned=variable is None)
        granule = _PAGE if size > _PAGE // 2 else _GRANULE
        device, self._charge = context.device, -(-size // granule) * granule
        free = device.capacity - device.used
        room = self._charge <= free and len(_slots_in_use) < SLOT_COUNT - FIRST_SLOT
        require(room, f"{size} bytes were asked for, and {free} are free", Status.OUT_OF_MEMORY)
        # Slots are taken in rotation, so that a dangling pointer points at nothing for long.
        candidates = (FIRST_SLOT + n % (SLOT_COUNT - FIRST_SLOT) for n in _slots)
        self._slot = next(slot for slot in candidates if slot not in _slots_in_use)
        self.address, self.size, self.variable = self._slot << SLOT_SHIFT, size, variable
        self.native = engine().sim_allocate(self.address, size, context.handle)
        require(self.native, "the host has no room for it", Status.OUT_OF_MEMORY)
        self.host = engine().sim_bytes(self.native)
        self._space = space
        _slots_in_use.add(self._slot)
        space.device[self._slot] = self
        device.used += self._charge

    def describe(self) -> str:
        if self.variable:
            return f"variable {self.variable} of {self.size} bytes"
        return f"allocation of {self.size} bytes at {self.address:#x}"

    def release(self) -> None:
        if self.native is None:
            return
        engine().sim_release(self.native)
        self.native = None
        self.context.device.used -= self._charge
        _slots_in_use.remove(self._slot)
        self._space.freed[self._slot] = self._space.device.pop(self._slot)
        if len(self._space.freed) > _FREED_KEPT:
            self._space.freed.popitem(last=False)


class HostMemory(Allocation):
    """Pinned, managed or registered memory, which the host and kernels reach by one address."""

    noun = "host allocation"

    def __init__(
        self, space: "AddressSpace", context: Context, kind: str, size: int, address: int = 0
    ) -> None:
        super().__init__(context)
        self._pages = None
        if not address:
            try:
                self._pages = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
            except (OSError, OverflowError):
                require(False, "the host has no room for it", Status.OUT_OF_MEMORY)
            else:
                address = ctypes.addressof(ctypes.c_char.from_buffer(self._pages))
        self.address = self.host = address
        self.kind, self.size, self._space = kind, size, space
        self.native = engine().sim_pin(address, size)
        space.host.append(self)

    def describe(self) -> str:
        return f"{self.kind} memory of {self.size} bytes at {self.address:#x}"

    def release(self) -> None:
        if self.native is not None:
            engine().sim_release(self.native)
            self._space.host.remove(self)
        if self._pages:
            self._pages.close()
        self.native = self._pages = None

    def abandon(self) -> None:
        # The program may still hold arrays over these pages; it must not crash on them.
        if self._pages:
            self._pages.madvise(mmap.MADV_DONTNEED)
            _orphaned_pages.append(self._pages)
        self._pages = None
        self.release()


class AddressSpace:
    def __init__(self) -> None:
        self.device: dict[int, DeviceMemory] = {}
        self.freed: OrderedDict[int, DeviceMemory] = OrderedDict()
        self.host: list[HostMemory] = []

    def containing(self, address: int) -> Allocation | None:
        near = [self.device.get(address >> SLOT_SHIFT)] if is_device_address(address) else self.host
        return next((a for a in near if a and 0 <= address - a.address < a.size), None)

    def nearest(self, address: int) -> DeviceMemory | None:
        """The allocation, live or freed, that a stray address was most likely derived from."""
        slot = (address + (1 << SLOT_SHIFT - 1)) >> SLOT_SHIFT
        return self.device.get(slot) or self.freed.get(slot)
