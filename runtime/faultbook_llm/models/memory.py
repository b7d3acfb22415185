"""Works out what a model needs on a device, and how much state for sequences fits beside it."""

from bisect import bisect_right
from dataclasses import dataclass

from faultbook_errors import NOTE_WEIGHT_BYTES, InvalidExecutionPlan, InvalidSetting, OutOfMemory

from ..device import Device
from ..kernels.arguments import PAGE
from ..ops.library import ceil_div
from ..ops.trace import allocated
from .decoder import Decoder
from .state import StateSize, pages_needed

# Unless a budget is given, the cache takes this share of what is left at most. The CPU's is
# smaller because the rest of the machine lives in the same memory.
_SHARE = {"cuda": 0.85, "cpu": 0.5}
# ...and holds no more tokens than one context, or this many for each sequence of a step.
_ENOUGH_TOKENS = 2048
_SEQUENCES, _MOST_SEQUENCES = {"cuda": 128, "cpu": 32}, 256
# A step reads one slot of recurrent state and writes another. The rest keep prefixes.
_LEAST_SLOTS, _PREFIX_SLOTS = 2, 8


@dataclass(frozen=True)
class Budget:
    """What the user asked for. None means as much as fits."""

    max_context: int | None = None
    kv_memory: int | None = None
    max_sequences: int | None = None
    # For two models on one device: the bytes that the other takes, and this one's part of the
    # usual share of what is left.
    reserved: int = 0
    part: float = 1.0

    def __post_init__(self) -> None:
        for name in "max_context", "kv_memory", "max_sequences":
            value = getattr(self, name)
            if value is not None and (type(value) is not int or value < 1):
                raise InvalidSetting.Positive(name, repr(value))
        if self.max_sequences and self.max_sequences > _MOST_SEQUENCES:
            raise InvalidSetting.UpTo("max_sequences", repr(self.max_sequences), _MOST_SEQUENCES)

    def sequences(self, device: Device) -> int:
        return self.max_sequences or _SEQUENCES[device.kind]


@dataclass(frozen=True)
class Footprint:
    weight_bytes: int
    work_bytes: int
    state_bytes: int
    state: StateSize

    @property
    def nbytes(self) -> int:
        return self.weight_bytes + self.work_bytes + self.state_bytes


def fit(
    spec: Decoder, weight_bytes: int, work_bytes: int, device: Device, budget: Budget
) -> Footprint:
    context, layout = budget.max_context or spec.context, spec.state
    if context > spec.context:
        raise InvalidExecutionPlan.LongContext(context, spec.context)
    slots = _LEAST_SLOTS if layout.recurrent else 0
    # A page of the context takes a place in each row of each page table, and of the history.
    sequences = budget.sequences(device)
    entry_bytes = 4 * sequences * (len(layout.paged) + PAGE)

    def own_pages(length: int) -> dict[int | None, int]:
        # A span that is never cut needs its pages beside the window of its first token.
        return {w: pages_needed(w and w + spec.longest_span, length) for w in layout.paged}

    def one_sequence(length: int) -> int:
        return layout.nbytes(own_pages(length), slots)

    if budget.kv_memory and budget.kv_memory < one_sequence(1):
        raise InvalidExecutionPlan.SmallCache(budget.kv_memory, one_sequence(1))
    least = budget.kv_memory or one_sequence(budget.max_context or 1)
    free = _free(weight_bytes, work_bytes + least, device, budget)
    spare = int((free - weight_bytes - work_bytes) * _SHARE[device.kind] * budget.part)
    page_bytes = max(sum(layout.page_bytes.values()), 1)
    reserve = entry_bytes * min(ceil_div(context, PAGE), spare // (page_bytes + entry_bytes))
    room = budget.kv_memory or max(spare - reserve, least)

    # Fit the longest sequence first, in 3/4 of the room unless its length was asked for.
    lengths = range(PAGE, context + PAGE, PAGE)
    own = room if budget.max_context else room * 3 // 4
    length = PAGE * max(bisect_right(lengths, own, key=one_sequence), 1)
    left = room - one_sequence(length)
    if slots:
        wanted = _LEAST_SLOTS * (sequences - 1) + _PREFIX_SLOTS
        more = min(left // (2 if layout.paged else 1) // layout.slot_bytes, wanted)
        slots, left = slots + more, left - more * layout.slot_bytes
    extra = left // page_bytes
    enough = ceil_div(max(context, sequences * _ENOUGH_TOKENS), PAGE)
    enough = (1 << 31) - 1 if budget.kv_memory else enough
    pages = {w: min(n + extra, enough) for w, n in own_pages(length).items()}
    longest = length + PAGE * min(extra, enough - length // PAGE)
    context = budget.max_context or min(context, longest)
    pools = [*(layout.page_bytes[w] * n for w, n in pages.items()), layout.slot_bytes * slots]
    tables = [4 * sequences * ceil_div(context, PAGE)] * len(pages) + [4 * sequences * context]
    work_bytes += sum(allocated(size, device) for size in pools + tables) - sum(pools)
    size = StateSize(pages, slots, context, sequences, longest)
    return Footprint(weight_bytes, work_bytes, sum(pools), size)


def fit_encoder(
    weight_bytes: int, work_bytes: int, context: int, device: Device, budget: Budget
) -> Footprint:
    """An encoder keeps nothing from one step to the next."""
    _free(weight_bytes, work_bytes, device, budget)
    return Footprint(weight_bytes, work_bytes, 0, StateSize({}, 0, context, 1, context))


def _free(weight_bytes: int, other_bytes: int, device: Device, budget: Budget) -> int:
    """The bytes that the model may take, which must be enough for these."""
    free, total = device.memory()
    free = max(free - budget.reserved, 0)
    if weight_bytes + other_bytes > free:
        error = OutOfMemory(weight_bytes + other_bytes, free, total)
        error.add_note(NOTE_WEIGHT_BYTES.format(size=weight_bytes, device=device.name))
        raise error
    return free
