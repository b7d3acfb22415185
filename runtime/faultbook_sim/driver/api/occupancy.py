"""How many blocks of a kernel a multiprocessor could hold at once."""

from ...architectures import MAX_THREADS, Architecture
from ...errors import Unsupported
from ..entry import Int, entry, put
from ..images import Function
from ..state import Driver
from ..status import require
from .modules import function_for

_SHARED_GRANULE = 128


def _resident_blocks(
    gpu: Architecture, function: Function, threads: int, dynamic_shared: int
) -> int:
    if threads > function.threads_by_bounds or dynamic_shared > function.max_dynamic_shared:
        return 0
    warps = -(-threads // 32)
    reserved = gpu.shared_per_multiprocessor - gpu.shared_per_block
    granules = -(-(function.static_shared + dynamic_shared + reserved) // _SHARED_GRANULE)
    return min(
        gpu.blocks_per_multiprocessor,
        gpu.threads_per_multiprocessor // 32 // warps,
        function.warps_by_registers // warps,
        gpu.shared_per_multiprocessor // max(granules * _SHARED_GRANULE, 1),
    )


@entry("cuOccupancyMaxActiveBlocksPerMultiprocessor")
@entry("cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags")
def get_occupancy(driver: Driver, blocks: int, handle: int, threads: Int, shared: int) -> None:
    function = function_for(driver, handle)
    require(threads > 0, "the block has no threads")
    put(blocks, "i", _resident_blocks(driver.architecture, function, threads, shared))


@entry("cuOccupancyMaxPotentialBlockSize")
@entry("cuOccupancyMaxPotentialBlockSizeWithFlags")
def suggest_block(
    driver: Driver, grid: int, block: int, handle: int, callback: int, shared: int, limit: Int
) -> None:
    function, gpu = function_for(driver, handle), driver.architecture
    require(limit >= 0, "the limit is negative")
    if callback:
        raise Unsupported("shared memory that depends on the block's size")
    most = min(limit or MAX_THREADS, function.threads_by_bounds, function.threads_by_registers)
    options = {n: _resident_blocks(gpu, function, n, shared) for n in (*range(32, most, 32), most)}
    best = max(options, key=lambda threads: (threads * options[threads], threads))
    put(grid, "i", options[best] * gpu.multiprocessors)
    put(block, "i", best if options[best] else 0)
