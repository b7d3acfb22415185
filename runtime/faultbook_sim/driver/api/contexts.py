"""Context management."""

from ...errors import Unsupported
from ..entry import Int, UInt, entry, get, put, put_optional
from ..state import Driver
from ..status import Status, require
from ..work import Context, finish_context

LEAST_PRIORITY, GREATEST_PRIORITY = 0, -5


def _primary(driver: Driver, ordinal: int) -> Context:
    device = driver.device(ordinal)
    device.primary = device.primary or driver.new_context(device)
    return device.primary


def _destroy(driver: Driver, context: Context) -> None:
    try:
        if context.active and not context.device.sticky:
            finish_context(context, driver.random)
    finally:
        driver.destroy_context(context)


@entry("cuDevicePrimaryCtxRetain")
def retain_primary(driver: Driver, handle: int, ordinal: Int) -> None:
    context = _primary(driver, ordinal)
    require(not context.device.sticky, "the device has faulted", context.device.sticky)
    put(handle, "Q", context.handle)
    context.references += 1
    context.active = True


@entry("cuDevicePrimaryCtxRelease_v2", "cuDevicePrimaryCtxRelease")
def release_primary(driver: Driver, ordinal: Int) -> None:
    context = _primary(driver, ordinal)
    require(context.references, "the context is not retained", Status.INVALID_CONTEXT)
    context.references -= 1
    if not context.references:
        _destroy(driver, context)


@entry("cuDevicePrimaryCtxReset_v2", "cuDevicePrimaryCtxReset")
def reset_primary(driver: Driver, ordinal: Int) -> None:
    _destroy(driver, _primary(driver, ordinal))


@entry("cuDevicePrimaryCtxGetState")
def get_primary_state(driver: Driver, ordinal: Int, flags: int, active: int) -> None:
    context = _primary(driver, ordinal)
    put(flags, "I", context.flags)
    put(active, "i", context.active)


@entry("cuDevicePrimaryCtxSetFlags_v2", "cuDevicePrimaryCtxSetFlags")
def set_primary_flags(driver: Driver, ordinal: Int, flags: UInt) -> None:
    _primary(driver, ordinal).flags = flags


@entry("cuCtxCreate_v2")
def create(driver: Driver, handle: int, flags: UInt, ordinal: Int) -> None:
    device = driver.device(ordinal)
    require(not device.sticky, "the device has faulted", device.sticky)
    context = driver.new_context(device)
    put(handle, "Q", context.handle)
    context.references, context.active, context.flags = 1, True, flags
    driver.thread.contexts.append(context)


@entry("cuCtxCreate_v3", since=11040)
def create_v3(
    driver: Driver, handle: int, affinities: int, count: Int, flags: UInt, ordinal: Int
) -> None:
    if count:
        raise Unsupported("execution affinity")
    create(driver, handle, flags, ordinal)


@entry("cuCtxCreate_v4", since=12050)
def create_v4(driver: Driver, handle: int, parameters: int, flags: UInt, ordinal: Int) -> None:
    affinities, count = get(parameters, "Qi") if parameters else (0, 0)
    create_v3(driver, handle, affinities, count, flags, ordinal)


@entry("cuCtxDestroy_v2")
def destroy(driver: Driver, handle: int) -> None:
    context = driver.context(handle)
    made_here = context.references and context is not context.device.primary
    require(made_here, "the context is primary, or destroyed already", Status.INVALID_CONTEXT)
    context.references = 0
    if driver.thread.contexts[-1:] == [context]:
        driver.thread.contexts.pop()
    _destroy(driver, context)


@entry("cuCtxSetCurrent")
def set_current(driver: Driver, handle: int) -> None:
    driver.thread.contexts[-1:] = [driver.context(handle)] if handle else []


@entry("cuCtxGetCurrent")
def get_current(driver: Driver, handle: int) -> None:
    contexts = driver.thread.contexts
    put(handle, "Q", contexts[-1].handle if contexts else 0)


@entry("cuCtxPushCurrent_v2")
def push_current(driver: Driver, handle: int) -> None:
    driver.thread.contexts.append(driver.context(handle))


@entry("cuCtxPopCurrent_v2")
def pop_current(driver: Driver, handle: int) -> None:
    require(driver.thread.contexts, "no context is current", Status.INVALID_CONTEXT)
    context = driver.thread.contexts.pop()
    if handle:
        put(handle, "Q", context.handle)


@entry("cuCtxGetDevice_v2", since=13000)
def get_device_of(driver: Driver, device: int, handle: int) -> None:
    put(device, "i", driver.current(handle).device.ordinal)


@entry("cuCtxGetDevice")
def get_device(driver: Driver, device: int) -> None:
    get_device_of(driver, device, 0)


@entry("cuCtxGetFlags")
def get_flags(driver: Driver, flags: int) -> None:
    put(flags, "I", driver.current().flags)


@entry("cuCtxGetApiVersion")
def get_api_version(driver: Driver, handle: int, version: int) -> None:
    driver.current(handle)
    put(version, "I", 3020)


@entry("cuCtxGetStreamPriorityRange")
def get_priority_range(driver: Driver, least: int, greatest: int) -> None:
    driver.current()
    put_optional("i", (least, LEAST_PRIORITY), (greatest, GREATEST_PRIORITY))


@entry("cuCtxGetLimit")
def get_limit(driver: Driver, value: int, limit: Int) -> None:
    limits = driver.current().limits
    require(limit in limits, "no such limit here", Status.UNSUPPORTED_LIMIT)
    put(value, "Q", limits[limit])


@entry("cuCtxSetLimit")
def set_limit(driver: Driver, limit: Int, value: int) -> None:
    limits = driver.current().limits
    require(limit in limits, "no such limit here", Status.UNSUPPORTED_LIMIT)
    limits[limit] = value


@entry("cuCtxSynchronize_v2", since=13000)
def synchronize_context(driver: Driver, handle: int) -> None:
    context = driver.current(handle)
    for stream in context.streams:
        if stream.capture:
            raise stream.capture.spoil(
                Status.STREAM_CAPTURE_UNSUPPORTED, "a stream is being captured"
            )
    finish_context(context, driver.random)


@entry("cuCtxSynchronize")
def synchronize(driver: Driver) -> None:
    synchronize_context(driver, 0)
