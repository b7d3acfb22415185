"""Works out what a model needs on a device, and how much K/V cache fits beside it."""

from dataclasses import dataclass

from faultbook_errors import InvalidExecutionPlan, InvalidSetting, OutOfMemory

from ..device import Device
from ..kernels.arguments import PAGE
from ..ops.library import ceil_div
from ..ops.trace import GRANULE
from .decoder import MAX_OUTPUTS
from .spec import ModelSpec

# Unless a budget is given, the cache takes this share of what is left at most. The CPU's is
# smaller because the rest of the machine lives in the same memory.
_SHARE = {"cuda": 0.85, "cpu": 0.5}
# ...and holds no more tokens than the larger of this and the context.
_ENOUGH_TOKENS = 65536


@dataclass(frozen=True)
class Budget:
    """What the user asked for. None means as much as fits."""

    max_context: int | None = None
    kv_memory: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and (type(value) is not int or value < 1):
                raise InvalidSetting.Positive(name, repr(value))


@dataclass(frozen=True)
class Footprint:
    weight_bytes: int
    work_bytes: int
    page_bytes: int
    pages: int
    context: int

    @property
    def tokens(self) -> int:
        return self.pages * PAGE


def fit(
    spec: ModelSpec, weight_bytes: int, work_bytes: int, device: Device, budget: Budget
) -> Footprint:
    context = budget.max_context or spec.context
    if context > spec.context:
        raise InvalidExecutionPlan.LongContext(context, spec.context)
    page_bytes = 2 * spec.heads.page_elements(len(spec.layers))
    if budget.kv_memory and budget.kv_memory < page_bytes:
        raise InvalidExecutionPlan.SmallCache(budget.kv_memory, page_bytes)
    free, total = device.memory()
    least_pages = ceil_div(budget.max_context or 1, PAGE)
    needed = weight_bytes + work_bytes + (budget.kv_memory or least_pages * page_bytes)
    if needed > free:
        error = OutOfMemory(needed, free, total)
        error.add_note(f"the weights alone take {weight_bytes:,} bytes on {device.name}")
        raise error
    # A page takes a place in each row of the page table too.
    entry_bytes = 4 * MAX_OUTPUTS
    if budget.kv_memory:
        pages = min(budget.kv_memory // page_bytes, (1 << 31) - 1)
    else:
        fitting = int((free - weight_bytes - work_bytes) * _SHARE[device.kind]) // (
            page_bytes + entry_bytes
        )
        pages = max(min(fitting, ceil_div(max(context, _ENOUGH_TOKENS), PAGE)), least_pages)
    context = budget.max_context or min(context, pages * PAGE)
    # The table and the pages are two allocations, each of which may be rounded up.
    work_bytes += ceil_div(context, PAGE) * entry_bytes + 2 * GRANULE
    return Footprint(weight_bytes, work_bytes, page_bytes, pages, context)
