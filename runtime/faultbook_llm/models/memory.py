"""Works out what a model needs on a device, and how much K/V cache fits beside it."""

import math
from dataclasses import dataclass

from faultbook_errors import InvalidExecutionPlan, InvalidSetting, OutOfMemory

from ..device import Device
from ..ops.kv_cache import PAGE
from ..ops.library import ceil_div
from . import decoder, tower
from .spec import ModelSpec
from .vision import Vision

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
                raise InvalidSetting(name, repr(value), "a whole number above zero")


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
    spec: ModelSpec, weight_bytes: int, device: Device, budget: Budget, vision: Vision | None = None
) -> Footprint:
    context = budget.max_context or spec.context
    if context > spec.context:
        raise InvalidExecutionPlan(
            f"max_context is {context}, but the model was made for at most {spec.context} tokens"
        )
    shapes = [*decoder.workspace_shapes(spec, decoder.STEP_TOKENS[device.kind]).values()]
    shapes += tower.workspace_shapes(vision.spec).values() if vision else ()
    work_bytes = 4 * sum(map(math.prod, shapes))
    page_bytes = 2 * spec.heads.page_elements(len(spec.layers))
    if budget.kv_memory and budget.kv_memory < page_bytes:
        raise InvalidExecutionPlan(
            f"kv_memory is {budget.kv_memory:,} bytes, but one page takes {page_bytes:,}"
        )
    free, total = device.memory()
    least_pages = ceil_div(budget.max_context or 1, PAGE)
    needed = weight_bytes + work_bytes + (budget.kv_memory or least_pages * page_bytes)
    if needed > free:
        error = OutOfMemory(needed, free, total)
        error.add_note(f"the weights alone take {weight_bytes:,} bytes on {device.name}")
        raise error
    if budget.kv_memory:
        pages = min(budget.kv_memory // page_bytes, (1 << 31) - 1)
    else:
        fitting = int((free - weight_bytes - work_bytes) * _SHARE[device.kind]) // page_bytes
        pages = max(min(fitting, ceil_div(max(context, _ENOUGH_TOKENS), PAGE)), least_pages)
    context = budget.max_context or min(context, pages * PAGE)
    return Footprint(weight_bytes, work_bytes, page_bytes, pages, context)
