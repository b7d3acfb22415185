"""Keeps freed regions for reuse, because asking the driver for memory is slow and synchronizes."""

from collections import deque
from typing import NamedTuple, Protocol

from faultbook_errors import OutOfMemory

CACHE_LIMIT = 256 << 20


class Region(NamedTuple):
    address: int
    size: int


class RawMemory(Protocol):
    def allocate(self, size: int) -> int: ...
    def free(self, address: int) -> None: ...
    def memory(self) -> tuple[int, int]: ...


class Allocator:
    """A device runs its work in order, so a region can be reused as soon as it is given back."""

    def __init__(self, backend: RawMemory) -> None:
        self._backend = backend
        self._cached: list[Region] = []
        self._returned: deque[Region] = deque()

    def take(self, size: int) -> Region:
        self.trim()
        # A larger region would waste memory that no plan has counted.
        if region := next((region for region in self._cached if region.size == size), None):
            self._cached.remove(region)
            return region
        try:
            return Region(self._backend.allocate(size), size)
        except OutOfMemory:
            self.trim(0)
        try:
            return Region(self._backend.allocate(size), size)
        except OutOfMemory as error:
            error.free, error.total = self._backend.memory()
            raise

    def give_back(self, region: Region) -> None:
        """Safe in a finalizer, on any thread: it takes no lock and calls no driver."""
        self._returned.append(region)

    def trim(self, limit: int = CACHE_LIMIT) -> None:
        """Free the oldest cached regions until no more than `limit` bytes are left."""
        while self._returned:
            self._cached.append(self._returned.popleft())
        cached = sum(region.size for region in self._cached)
        while cached > limit:
            region = self._cached.pop(0)
            cached -= region.size
            self._backend.free(region.address)
