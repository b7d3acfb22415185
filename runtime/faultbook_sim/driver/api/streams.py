"""Stream and event management."""

import time

from ...errors import Unsupported
from ..entry import Int, UInt, entry, put
from ..state import Driver
from ..status import Refusal, Status, require
from ..work import Event, Operation, Stream, finish, poll
from .contexts import GREATEST_PRIORITY, LEAST_PRIORITY

_DISABLE_TIMING = 2


@entry("cuStreamCreateWithPriority")
def create_with_priority(driver: Driver, handle: int, flags: UInt, priority: Int) -> None:
    context = driver.current()
    require(handle and flags <= 1, "unknown flags, or no pointer for the result")
    priority = max(GREATEST_PRIORITY, min(priority, LEAST_PRIORITY))
    put(handle, "Q", driver.add(Stream(context, flags, priority)))


@entry("cuStreamCreate")
def create_stream(driver: Driver, handle: int, flags: UInt) -> None:
    create_with_priority(driver, handle, flags, 0)


@entry("cuStreamDestroy_v2")
def destroy_stream(driver: Driver, handle: int) -> None:
    stream = driver.find(Stream, handle)
    if stream.capture and stream.capture.origin is stream:
        driver.end_capture(stream.capture)
    driver.remove(stream)


@entry("cuStreamGetFlags")
def get_flags(driver: Driver, handle: int, flags: int) -> None:
    put(flags, "I", driver.stream(handle).flags)


@entry("cuStreamGetPriority")
def get_priority(driver: Driver, handle: int, priority: int) -> None:
    put(priority, "i", driver.stream(handle).priority)


@entry("cuStreamGetCtx")
def get_context(driver: Driver, handle: int, context: int) -> None:
    put(context, "Q", driver.stream(handle).context.handle)


@entry("cuStreamGetCtx_v2", since=12050)
def get_contexts(driver: Driver, handle: int, context: int, green_context: int) -> None:
    get_context(driver, handle, context)
    if green_context:
        put(green_context, "Q", 0)


@entry("cuStreamGetDevice")
def get_device(driver: Driver, handle: int, device: int) -> None:
    put(device, "i", driver.stream(handle).context.device.ordinal)


def _stream_work(driver: Driver, handle: int) -> list[Operation]:
    stream = driver.stream(handle)
    if stream.capture:
        raise stream.capture.spoil(
            Status.STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured"
        )
    work = stream.outstanding()
    driver.refuse_while_capturing()
    return (
        work if stream.is_legacy else [operation for operation in work if operation is stream.last]
    )


@entry("cuStreamSynchronize")
def synchronize_stream(driver: Driver, handle: int) -> None:
    finish(_stream_work(driver, handle), driver.random)


@entry("cuStreamQuery")
def query_stream(driver: Driver, handle: int) -> None:
    poll(_stream_work(driver, handle), driver.random)


@entry("cuStreamWaitEvent")
def wait_for_event(driver: Driver, stream_handle: int, event_handle: int, flags: UInt) -> None:
    stream, event = driver.stream(stream_handle), driver.find(Event, event_handle)
    if flags:
        raise Unsupported("event nodes in graphs")
    if event.capture:
        _join_capture(driver, stream, event)
    elif event.marker and stream.capture:
        reason = "a capture cannot wait for work outside it"
        raise stream.capture.spoil(Status.STREAM_CAPTURE_ISOLATION, reason)
    elif event.marker:
        stream.submit(None, [event.marker])


def _join_capture(driver: Driver, stream: Stream, event: Event) -> None:
    capture = event.capture
    if capture is None or capture not in driver.captures:
        raise Refusal(Status.INVALID_VALUE, "the event was recorded in a capture that has ended")
    capture.check()
    if stream.is_legacy:
        raise capture.spoil(Status.STREAM_CAPTURE_IMPLICIT, "the legacy stream cannot be captured")
    if stream.capture not in (None, capture):
        stream.capture.spoilt = True
        raise capture.spoil(Status.STREAM_CAPTURE_MERGE, "two captures cannot be merged")
    stream.capture = capture
    capture.frontiers[stream] = [*capture.frontiers.get(stream, ()), *event.frontier]


@entry("cuLaunchHostFunc")
def launch_host_function(driver: Driver, handle: int, function: int, data: int) -> None:
    require(function, "the function is null")
    driver.stream(handle).submit(lambda: driver.call_back(function, data))


@entry("cuEventCreate")
def create_event(driver: Driver, handle: int, flags: UInt) -> None:
    context = driver.current()
    require(handle and flags < 8, "unknown flags, or no pointer for the result")
    put(handle, "Q", driver.add(Event(context, timed=not flags & _DISABLE_TIMING)))


@entry("cuEventDestroy_v2")
def destroy_event(driver: Driver, handle: int) -> None:
    driver.remove(driver.find(Event, handle))


@entry("cuEventRecord")
def record_event(driver: Driver, event_handle: int, stream_handle: int) -> None:
    event, stream = driver.find(Event, event_handle), driver.stream(stream_handle)
    require(
        event.context is stream.context, "the event is of another context", Status.INVALID_HANDLE
    )
    if stream.capture:
        stream.capture.check()
        event.frontier = stream.capture.frontiers[stream]
    else:
        reached: list[float] = []
        event.marker = stream.submit(lambda: reached.append(time.perf_counter()))
        event.time = reached
    event.capture = stream.capture


@entry("cuEventRecordWithFlags")
def record_event_with_flags(driver: Driver, event: int, stream: int, flags: UInt) -> None:
    if flags:
        raise Unsupported("event nodes in graphs")
    record_event(driver, event, stream)


def _event_work(driver: Driver, handle: int) -> list[Operation]:
    event = driver.find(Event, handle)
    if event.capture:
        raise event.capture.spoil(Status.CAPTURED_EVENT, "the event was recorded in a capture")
    driver.refuse_while_capturing()
    return [event.marker] if event.marker else []


@entry("cuEventSynchronize")
def synchronize_event(driver: Driver, handle: int) -> None:
    finish(_event_work(driver, handle), driver.random)


@entry("cuEventQuery")
def query_event(driver: Driver, handle: int) -> None:
    poll(_event_work(driver, handle), driver.random)


@entry("cuEventElapsedTime_v2", "cuEventElapsedTime")
def get_elapsed_time(driver: Driver, milliseconds: int, start_handle: int, end_handle: int) -> None:
    start, end = driver.find(Event, start_handle), driver.find(Event, end_handle)
    usable = all(event.timed and event.marker and not event.capture for event in (start, end))
    require(usable, "an event has no timing, or was not recorded", Status.INVALID_HANDLE)
    require(start.time and end.time, "an event has not been reached", Status.NOT_READY)
    put(milliseconds, "f", 1000 * (end.time[0] - start.time[0]))
