"""Carries a plan out on a device."""

from collections.abc import Callable
from typing import cast

from ..device import Device
from ..ops.library import Library
from .contents import Contents
from .decoder import Decoder
from .encoder import Encoder
from .forward import LoadedDecoder
from .plan import Plan
from .pooling import LoadedEncoder
from .state import States
from .tower import Tower
from .upload import Uploader


def build(
    plan: Plan, contents: Contents, device: Device, advance: Callable[[int], None]
) -> tuple[LoadedDecoder, Tower | None]:
    spec, uploader = cast(Decoder, plan.spec), _prepare(plan, device, advance)
    states = States(uploader.library, spec.state, plan.footprint.state)
    states.allocate()
    decoder = LoadedDecoder(spec, contents.weights, uploader, states)
    tower = Tower(contents.tower, uploader) if contents.tower else None
    decoder.measure()
    if tower:
        tower.stack.measure()
    # A fault in these kernels belongs to loading, and not to the first request.
    device.synchronize()
    return decoder, tower


def build_encoder(
    plan: Plan, contents: Contents, device: Device, advance: Callable[[int], None]
) -> LoadedEncoder:
    spec, uploader = cast(Encoder, plan.spec), _prepare(plan, device, advance)
    encoder = LoadedEncoder(spec, contents.weights, uploader, plan.footprint.state.context)
    encoder.measure()
    device.synchronize()
    return encoder


def _prepare(plan: Plan, device: Device, advance: Callable[[int], None]) -> Uploader:
    """Compiles every kernel of the plan, before any weight is uploaded."""
    library, size = Library(device, plan.spec.routed), plan.footprint.weight_bytes
    for names in plan.kernels.values():
        for name in names:
            library.kernel(name)
    # Scratch buffers start at their largest, as a graph would keep each smaller one alive.
    library.scratches.update(plan.scratches)
    # The margin is for padding. What goes unused is never touched, and costs nothing.
    library.reserve(size + size // 64)
    return Uploader(library, advance)
