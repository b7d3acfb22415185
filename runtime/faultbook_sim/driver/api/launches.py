"""Launching kernels, and their attributes."""

import ctypes

from ...errors import Unsupported
from ...translate.program import end_of
from ..entry import Int, UInt, entry, get, put
from ..execution import KernelRun
from ..images import Function
from ..state import Driver
from ..status import Status, require
from .modules import function_for

_MAX_DYNAMIC_SHARED, _CARVEOUT = 8, 9
_EXTRA_END, _EXTRA_BUFFER, _EXTRA_SIZE = range(3)
# Launch attributes that are hints, or that permit an overlap which never happens here.
_HARMLESS_ATTRIBUTES = (0, 1, 3, 6, 8, 9, 10, 14)
_ATTRIBUTE_SIZE = 72


def _parameters(function: Function, pointers: int, extra: int) -> bytes:
    layout = function.translation.program.parameters
    size = end_of(layout)
    require(not (pointers and extra), "both kernelParams and extra are given")
    if extra:
        values = {}
        while (key := get(extra, "Q")[0]) != _EXTRA_END:
            values[key], extra = get(extra + 8, "Q")[0], extra + 16
        require(values.keys() == {_EXTRA_BUFFER, _EXTRA_SIZE}, "extra needs a buffer and its size")
        (given,) = get(values[_EXTRA_SIZE], "Q")
        require(given >= size, f"the parameters take {size} bytes, and {given} are given")
        return ctypes.string_at(values[_EXTRA_BUFFER], size)
    packed = bytearray(size)
    for placed, pointer in zip(
        layout, get(pointers, f"{len(layout)}Q") if layout else (), strict=True
    ):
        require(pointer, f"the pointer to {placed.variable.name} is null")
        packed[placed.offset : placed.end] = ctypes.string_at(pointer, placed.variable.size)
    return bytes(packed)


@entry("cuLaunchKernel")
def launch(
    driver: Driver,
    handle: int,
    grid_x: UInt,
    grid_y: UInt,
    grid_z: UInt,
    block_x: UInt,
    block_y: UInt,
    block_z: UInt,
    dynamic_shared: UInt,
    stream_handle: int,
    pointers: int,
    extra: int,
) -> None:
    context = driver.current()
    stream = driver.stream(stream_handle)
    function = function_for(driver, handle, stream.context)
    same = function.context is stream.context is context
    require(same, "the function or the stream is of another context", Status.INVALID_HANDLE)
    if function.directives.keys() & {"explicitcluster", "reqnctapercluster"}:
        raise Unsupported("thread block clusters")
    grid, block = (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
    parameters = _parameters(function, pointers, extra)
    stream.submit(KernelRun(driver, function, grid, block, dynamic_shared, parameters))


@entry("cuLaunchKernelEx")
def launch_configured(driver: Driver, config: int, handle: int, pointers: int, extra: int) -> None:
    gx, gy, gz, bx, by, bz, shared, stream, attributes, count = get(config, "7IQQI")
    for i in range(count):
        kind, value = get(attributes + i * _ATTRIBUTE_SIZE, "i4xi")
        if value and kind not in _HARMLESS_ATTRIBUTES:
            named = {2: "cooperative launches", 4: "thread block clusters"}
            raise Unsupported(named.get(kind, f"launch attribute {kind}"))
    launch(driver, handle, gx, gy, gz, bx, by, bz, shared, stream, pointers, extra)


@entry("cuFuncGetAttribute")
@entry("cuKernelGetAttribute")
def get_attribute(driver: Driver, value: int, attribute: Int, handle: int) -> None:
    function = function_for(driver, handle)
    ptx = function.module.image.ptx
    values = [
        min(function.threads_by_bounds, function.threads_by_registers),
        function.static_shared,
        sum(variable.size for variable in ptx.variables.values() if variable.space == "const"),
        sum(v.size for v, _ in function.translation.program.frames[0] if v.space == "local"),
        function.registers,
        int(ptx.target.rstrip("af")),
        driver.architecture.capability,
        0,  # not compiled with -dlcm=ca
        function.max_dynamic_shared,
        function.carveout,
    ]
    require(attribute >= 0, "no such attribute")
    if attribute >= len(values):
        raise Unsupported(f"function attribute {attribute}")
    put(value, "i", values[attribute])


@entry("cuFuncSetAttribute")
def set_attribute(driver: Driver, handle: int, attribute: Int, value: Int) -> None:
    function = function_for(driver, handle)
    if attribute == _MAX_DYNAMIC_SHARED:
        most = driver.architecture.shared_per_block - function.static_shared
        require(0 <= value <= most, f"dynamic shared memory can be {most} bytes at most")
        function.max_dynamic_shared = value
    elif attribute == _CARVEOUT:
        require(-1 <= value <= 100, "the carveout is a percentage, or -1")
        function.carveout = value
    else:
        require(attribute > _CARVEOUT, "the attribute is read-only")
        raise Unsupported(f"function attribute {attribute}")


@entry("cuKernelSetAttribute")
def set_kernel_attribute(driver: Driver, attribute: Int, value: Int, handle: int) -> None:
    set_attribute(driver, handle, attribute, value)


@entry("cuFuncSetCacheConfig")
def set_cache_preference(driver: Driver, handle: int, preference: Int) -> None:
    function_for(driver, handle)
    require(0 <= preference <= 3, "no such preference")


@entry("cuFuncGetParamInfo")
@entry("cuKernelGetParamInfo")
def get_parameter(driver: Driver, handle: int, index: int, offset: int, size: int) -> None:
    layout = function_for(driver, handle).translation.program.parameters
    require(index < len(layout), f"the kernel has {len(layout)} parameters")
    put(offset, "Q", layout[index].offset)
    if size:
        put(size, "Q", layout[index].variable.size)
