"""Keeps freed blocks for reuse, because asking the driver for memory is slow and synchronizes."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from faultbook_errors import OutOfMemory

if TYPE_CHECKING:
    from .backend import Backend

CACHE_LIMIT = 256 << 20


class Block(NamedTuple):
    address: int
    size: int


class Allocator:
    """A device runs its work in order, so a block can be reused as soon as it is given back."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._cached: list[Block] = []
        self._returned: deque[Block] = deque()

    def take(self, size: int) -> Block:
        self.trim()
        # A larger block would waste memory that no plan has counted.
        if block := next((block for block in self._cached if block.size == size), None):
            self._cached.remove(block)
            return block
        try:
            return Block(self._backend.allocate(size), size)
        except OutOfMemory:
            self.trim(0)
        try:
            return Block(self._backend.allocate(size), size)
        except OutOfMemory as error:
            error.free, error.total = self._backend.memory()
            raise

    def give_back(self, block: Block) -> None:
        """Safe in a finalizer, on any thread: it takes no lock and calls no driver."""
        self._returned.append(block)

    def trim(self, limit: int = CACHE_LIMIT) -> None:
        """Free the oldest cached blocks until no more than `limit` bytes are left."""
        while self._returned:
            self._cached.append(self._returned.popleft())
        cached = sum(block.size for block in self._cached)
        while cached > limit:
            block = self._cached.pop(0)
            cached -= block.size
            self._backend.free(block.address)
