"""Gives each operand an allocation of its own, so that an overrun has no neighbour to land in."""

from dataclasses import is_dataclass, replace
from types import SimpleNamespace

import numpy as np

from faultbook_llm.device import Buffer, Device
from faultbook_llm.device.allocator import Allocator
from faultbook_llm.kernels.arguments import PagedCache, RecurrentState
from faultbook_llm.ops.library import Library
from faultbook_llm.ops.trace import Trace

# These are given as one layer of their first page or slot, and reach far past that.
POOLS = (PagedCache, "data"), (RecurrentState, "data")


def _with_own_views(arguments, copies):
    changes = {}
    for name, value in vars(arguments).items():
        if is_dataclass(value):
            changes[name] = _with_own_views(value, copies)
        elif isinstance(value, Buffer) and (type(arguments), name) not in POOLS:
            if value.nbytes < value._allocation.size and value not in copies:
                copies[value] = value.device.buffer(value.shape, value.dtype)
                copies[value].copy_from(value.allocate())
            changes[name] = copies.get(value, value)
    return replace(arguments, **changes)


def separate_allocations(monkeypatch):
    launch, take, scratch = Library.launch, Allocator.take, Library.scratch

    def launch_on_copies(library, arguments, *shape, **options):
        copies = {}
        launch(library, _with_own_views(arguments, copies), *shape, **options)
        for view, copy in copies.items():
            view.copy_from(copy)

    def exact_scratch(library, purpose, size, dtype=np.float32):
        if isinstance(library, Trace):
            return scratch(library, purpose, size, dtype)
        return library.device.buffer(size, dtype)

    def take_unused(allocator, size):
        """A block that is used again would count as written."""
        allocator.trim(0)
        return take(allocator, size)

    def capture_nothing(device, work):
        """A graph cannot hold the copies."""
        return SimpleNamespace(replay=work, close=lambda: None)

    monkeypatch.setattr(Library, "launch", launch_on_copies)
    monkeypatch.setattr(Library, "scratch", exact_scratch)
    monkeypatch.setattr(Allocator, "take", take_unused)
    monkeypatch.setattr(Device, "capture", capture_nothing)
