"""Copies and fills, which wait for the device exactly when cuda.h says that they do."""

import ctypes
from typing import NamedTuple

from ...engine.native import engine
from ...engine.structures import READ, WRITE, RawFault
from ...records import Fault
from ..allocations import Allocation, DeviceMemory, is_device_address
from ..diagnosis import diagnose_copy
from ..entry import UInt, entry
from ..state import Driver
from ..status import Status, require
from ..work import Stream, finish

_DEVICE, _HOST, _EITHER = "device", "host", "either"


class Span(NamedTuple):
    allocation: Allocation | None  # None for pageable host memory
    offset: int

    @property
    def host(self) -> int:
        return self.offset + (self.allocation.host if self.allocation else 0)

    @property
    def on_device(self) -> bool:
        return isinstance(self.allocation, DeviceMemory)


def _span(driver: Driver, address: int, size: int, side: str) -> Span:
    allocation = driver.memory.containing(address)
    if allocation is None:
        pageable = side != _DEVICE and address and not is_device_address(address)
        require(pageable, f"{address:#x} is in no live allocation")
        return Span(None, address)
    offset = address - allocation.address
    require(
        offset + size <= allocation.size,
        f"{size} bytes at offset {offset} overrun the {allocation.describe()}",
    )
    span = Span(allocation, offset)
    require(side != _HOST or not span.on_device, f"{address:#x} is not a host address")
    return span


def _check_still_live(driver: Driver, stream: Stream, *spans: Span) -> None:
    for allocation, _ in spans:
        if allocation and allocation.native is None:
            message = f"a queued copy or fill uses the {allocation.describe()}, which was freed"
            fault = Fault(kind="use-after-free", status=Status.ILLEGAL_ADDRESS, message=message)
            raise driver.report(stream.context, fault)


def _check_races(driver: Driver, stream: Stream, size: int, *sides: tuple[Span, int]) -> None:
    context = stream.context
    if "global-races" not in driver.options.checks:
        return
    # Most copies, and all the large ones of a program with one stream, have nothing to race with.
    others = any(other.busy for other in context.streams if other is not stream)
    if not (others or context.history.in_graph or any(context.history.rivals())):
        return
    raw = RawFault()
    with context.history.tracking(None):
        for (allocation, offset), access in sides:
            raw.access = access
            if allocation and engine().sim_track_copy(
                allocation.native, offset, size, access, ctypes.byref(raw)
            ):
                raise driver.report(context, diagnose_copy(raw, allocation, context.history))


def _mark_written(span: Span, size: int) -> None:
    if span.allocation:
        engine().sim_mark_written(span.allocation.native, span.offset, size)


def _copy(
    driver: Driver,
    addresses: tuple[int, int],
    sides: tuple[str, str],
    size: int,
    handle: int | None,
) -> None:
    stream = driver.stream(handle or 0)
    if not size:
        return
    to, source = (_span(driver, a, size, side) for a, side in zip(addresses, sides, strict=True))
    on_device = to.on_device and source.on_device
    waits = not on_device if handle is None else to.allocation is None
    if stream.capture and handle is None:
        raise stream.capture.spoil(Status.STREAM_CAPTURE_UNSUPPORTED, "the copy is synchronous")
    # Pageable memory is staged before the call returns, so the caller may reuse it.
    stages = source.allocation is None and not waits and not stream.capture
    staged = ctypes.string_at(source.host, size) if stages and size < 2**31 else None

    def run() -> None:
        _check_still_live(driver, stream, to, source)
        _check_races(driver, stream, size, (source, READ), (to, WRITE))
        ctypes.memmove(to.host, staged or source.host, size)
        if to.allocation and source.allocation:
            marks = (to.allocation.native, to.offset, source.allocation.native, source.offset)
            engine().sim_copy_marks(*marks, size)
        else:
            _mark_written(to, size)

    operation = stream.submit(run)
    if not stream.capture and (waits or (stages and staged is None)):
        finish([operation], driver.random)


def _declare_copy(name: str, suffix: str, sides: tuple[str, str]) -> None:
    @entry(f"{name}{suffix}")
    def copy(driver: Driver, to: int, source: int, size: int) -> None:
        _copy(driver, (to, source), sides, size, None)

    @entry(f"{name}Async{suffix}")
    def copy_async(driver: Driver, to: int, source: int, size: int, stream: int) -> None:
        _copy(driver, (to, source), sides, size, stream)


_declare_copy("cuMemcpy", "", (_EITHER, _EITHER))
_declare_copy("cuMemcpyHtoD", "_v2", (_DEVICE, _HOST))
_declare_copy("cuMemcpyDtoH", "_v2", (_HOST, _DEVICE))
_declare_copy("cuMemcpyDtoD", "_v2", (_DEVICE, _DEVICE))


def _fill(
    driver: Driver, address: int, value: int, width: int, count: int, handle: int | None
) -> None:
    stream = driver.stream(handle or 0)
    if not count:
        return
    require(address % width == 0, f"{address:#x} is not aligned to {width} bytes")
    span = _span(driver, address, count * width, _DEVICE)

    def run() -> None:
        _check_still_live(driver, stream, span)
        _check_races(driver, stream, count * width, (span, WRITE))
        engine().sim_fill(span.host, value, width, count)
        _mark_written(span, count * width)

    operation = stream.submit(run)
    if handle is None and not span.on_device and not stream.capture:
        finish([operation], driver.random)


def _declare_fill(bits: int) -> None:
    @entry(f"cuMemsetD{bits}_v2")
    def fill(driver: Driver, address: int, value: UInt, count: int) -> None:
        _fill(driver, address, value, bits // 8, count, None)

    @entry(f"cuMemsetD{bits}Async")
    def fill_async(driver: Driver, address: int, value: UInt, count: int, stream: int) -> None:
        _fill(driver, address, value, bits // 8, count, stream)


_declare_fill(8)
_declare_fill(16)
_declare_fill(32)
