"""Allocating and freeing memory, and asking about pointers."""

from ...errors import Unsupported
from ..allocations import Allocation, DeviceMemory, HostMemory
from ..entry import Int, UInt, entry, get, put, put_optional
from ..state import Driver
from ..status import Refusal, Status, require
from ..work import Context, finish_context


def _ready_to_allocate(driver: Driver, pointer: int, size: int) -> Context:
    context = driver.current()
    driver.refuse_while_capturing()
    require(pointer and size, "the size, or the pointer for the result, is 0")
    return context


def _give(driver: Driver, pointer: int, allocation: Allocation) -> None:
    driver.add(allocation)
    put(pointer, "Q", allocation.address)


def _starting_at(driver: Driver, address: int, *kinds: str) -> Allocation:
    allocation = driver.memory.containing(address)
    if (
        allocation
        and allocation.address == address
        and allocation.owned
        and allocation.kind in kinds
    ):
        return allocation
    status = Status.HOST_MEMORY_NOT_REGISTERED if "registered" in kinds else Status.INVALID_VALUE
    raise Refusal(status, f"{address:#x} is not the start of live {kinds[0]} memory")


def _free(driver: Driver, address: int, *kinds: str) -> None:
    driver.current()
    driver.refuse_while_capturing()
    if address:
        allocation = _starting_at(driver, address, *kinds)
        # As on a GPU, freeing waits for the work that might still use the memory.
        finish_context(allocation.context, driver.random)
        driver.remove(allocation)


@entry("cuMemAlloc_v2")
def allocate(driver: Driver, pointer: int, size: int) -> None:
    _give(
        driver,
        pointer,
        DeviceMemory(driver.memory, _ready_to_allocate(driver, pointer, size), size),
    )


@entry("cuMemFree_v2")
def free(driver: Driver, address: int) -> None:
    _free(driver, address, "device", "managed")


@entry("cuMemAllocAsync")
def allocate_async(driver: Driver, pointer: int, size: int, handle: int) -> None:
    stream = driver.stream(handle)
    if stream.capture:
        raise Unsupported("allocation inside a graph")
    if size:
        _give(driver, pointer, DeviceMemory(driver.memory, stream.context, size))
    else:
        put(pointer, "Q", 0)


@entry("cuMemFreeAsync")
def free_async(driver: Driver, address: int, handle: int) -> None:
    stream = driver.stream(handle)
    if stream.capture:
        raise Unsupported("freeing inside a graph")
    if address:
        allocation = _starting_at(driver, address, "device")
        stream.submit(lambda: driver.remove(allocation))
        allocation.owned = False


@entry("cuMemAllocManaged")
def allocate_managed(driver: Driver, pointer: int, size: int, flags: UInt) -> None:
    context = _ready_to_allocate(driver, pointer, size)
    require(flags in (1, 2), "the flags must attach the memory globally or to the host")
    _give(driver, pointer, HostMemory(driver.memory, context, "managed", size))


@entry("cuMemHostAlloc")
def allocate_pinned(driver: Driver, pointer: int, size: int, flags: UInt) -> None:
    context = _ready_to_allocate(driver, pointer, size)
    require(flags < 8, "unknown flags")
    _give(driver, pointer, HostMemory(driver.memory, context, "pinned", size))


@entry("cuMemAllocHost_v2")
def allocate_host(driver: Driver, pointer: int, size: int) -> None:
    allocate_pinned(driver, pointer, size, 0)


@entry("cuMemFreeHost")
def free_host(driver: Driver, address: int) -> None:
    _free(driver, address, "pinned")


@entry("cuMemHostRegister_v2")
def register(driver: Driver, address: int, size: int, flags: UInt) -> None:
    context = _ready_to_allocate(driver, address, size)
    overlaps = any(
        a.address < address + size and address < a.address + a.size for a in driver.memory.host
    )
    require(not overlaps, "part of it is pinned already", Status.HOST_MEMORY_ALREADY_REGISTERED)
    driver.add(HostMemory(driver.memory, context, "registered", size, address))


@entry("cuMemHostUnregister")
def unregister(driver: Driver, address: int) -> None:
    _free(driver, address, "registered")


@entry("cuMemHostGetDevicePointer_v2")
def get_device_pointer(driver: Driver, pointer: int, address: int, flags: UInt) -> None:
    driver.current()
    require(isinstance(driver.memory.containing(address), HostMemory), "the memory is not pinned")
    put(pointer, "Q", address)


@entry("cuMemGetInfo_v2")
def get_info(driver: Driver, free: int, total: int) -> None:
    device = driver.current().device
    put(free, "Q", device.capacity - device.used)
    put(total, "Q", device.capacity)


@entry("cuMemGetAddressRange_v2")
def get_range(driver: Driver, base: int, size: int, address: int) -> None:
    driver.current()
    allocation = driver.memory.containing(address)
    if allocation is None:
        raise Refusal(Status.NOT_FOUND, f"{address:#x} is in no allocation")
    put_optional("Q", (base, allocation.address), (size, allocation.size))


def _put_pointer_attribute(
    destination: int, attribute: int, address: int, found: Allocation | None
) -> None:
    """By the numbers of CUpointer_attribute. Memory that the driver does not know gives zeros."""
    layouts = {1: "Q", 2: "I", 3: "Q", 4: "Q", 7: "Q", 8: "?", 9: "i", 11: "Q", 12: "Q"}
    if attribute not in layouts:
        raise Unsupported(f"pointer attribute {attribute}")
    values = found and {
        1: found.context.handle,
        2: 2 if found.kind in ("device", "managed") else 1,
        3: address,
        4: 0 if found.kind == "device" else address,
        7: found.handle,
        8: found.kind == "managed",
        9: found.context.device.ordinal,
        11: found.address,
        12: found.size,
    }
    put(destination, layouts[attribute], values[attribute] if values else 0)


@entry("cuPointerGetAttribute")
def get_pointer_attribute(driver: Driver, value: int, attribute: Int, address: int) -> None:
    allocation = driver.memory.containing(address)
    require(allocation, f"{address:#x} is in no allocation")
    _put_pointer_attribute(value, attribute, address, allocation)


@entry("cuPointerGetAttributes")
def get_pointer_attributes(
    driver: Driver, count: UInt, attributes: int, values: int, address: int
) -> None:
    for attribute, value in zip(
        get(attributes, f"{count}i"), get(values, f"{count}Q"), strict=True
    ):
        _put_pointer_attribute(value, attribute, address, driver.memory.containing(address))
