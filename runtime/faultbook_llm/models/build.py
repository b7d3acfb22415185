"""Carries a plan out on a device."""

from collections.abc import Callable

from ..device import Device
from ..ops.library import Library
from .contents import Contents
from .forward import LoadedDecoder
from .plan import Plan
from .state import States
from .tower import Tower
from .upload import Uploader


def build(
    plan: Plan, contents: Contents, device: Device, advance: Callable[[int], None]
) -> tuple[LoadedDecoder, Tower | None]:
    """Compile every kernel of the plan, and only then upload the weights."""
    library = Library(device, plan.spec.routed)
    for names in plan.kernels.values():
        for name in names:
            library.kernel(name)
    # At their largest from the start, as a graph would keep each smaller one alive.
    library.scratches.update(plan.scratches)
    spec, room, uploader = plan.spec, plan.footprint, Uploader(library, advance)
    # The margin is for padding. What goes unused is never touched, and costs nothing.
    library.reserve(room.weight_bytes + room.weight_bytes // 64)
    states = States(library, spec.state, room.state)
    states.allocate()
    decoder = LoadedDecoder(spec, contents.weights, uploader, states)
    tower = Tower(contents.tower, uploader) if contents.tower else None
    decoder.measure()
    if tower:
        tower.stack.measure()
    # A fault in these kernels belongs to loading, and not to the first request.
    device.synchronize()
    return decoder, tower
