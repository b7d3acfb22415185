"""Checks a checkpoint and traces its steps, before any weight is uploaded."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from faultbook_errors import InvalidExecutionPlan

from ..checkpoint.location import Location
from ..device import Buffer, Device
from ..formats.layouts import Dense
from ..kernels.variants import KernelName
from ..ops.trace import Operation, Trace, allocated
from .contents import Contents, read_config, read_contents
from .decoder import Decoder
from .encoder import Encoder
from .finder import Estimate, Scope
from .forward import LoadedDecoder
from .memory import Budget, Footprint, fit, fit_encoder
from .pooling import LoadedEncoder
from .problems import Problems
from .state import States, StateSize
from .step import Step, shapes
from .tower import Tower
from .upload import Placeholders
from .vision import Vision
from .weights import Stored, Weights


@dataclass(frozen=True)
class Plan:
    spec: Decoder | Encoder
    parameters: int
    footprint: Footprint
    # None when the plan rests on the config alone, and the sizes are estimates.
    contents: Contents | None = None
    # How often one token, or one tile of a picture, takes each operation.
    times: Counter[Operation] = field(default_factory=Counter)
    # The kernels that each can launch, in a step of any size.
    kernels: Mapping[Operation, Collection[KernelName]] = field(default_factory=dict)
    scratches: dict[str, Buffer] = field(default_factory=dict)


def plan_from_config(
    location: Location, device: Device, budget: Budget, problems: Problems
) -> Plan:
    """Whatever can be settled before the weights are downloaded."""
    config, spec, formats = read_config(location.container, problems)
    dense = Dense("F32" if "float32" in map(config.get, ("dtype", "torch_dtype")) else "BF16")
    weights = spec.find(Scope(Estimate(dense, formats.declared), Stored(""), problems))
    problems.stop()
    traced = _trace(spec, weights, None, device, budget)
    return Plan(spec, traced.parameters, traced.footprint)


def plan_from_files(
    location: Location, device: Device, budget: Budget, problems: Problems, pictures: bool = True
) -> Plan:
    """Without `pictures`, as for a draft model, any tower is left in its files."""
    contents = read_contents(location.container, problems, pictures)
    plan = _trace(contents.spec, contents.weights, contents.tower, device, budget)
    return replace(plan, contents=contents)


def _trace(
    spec: Decoder | Encoder, weights: Weights, vision: Vision | None, device: Device, budget: Budget
) -> Plan:
    if isinstance(spec, Encoder):
        return _trace_encoder(spec, weights, device, budget)
    trace, layout = Trace(device, spec.routed), spec.state
    pages, slots = dict.fromkeys(layout.paged, 1), int(bool(layout.recurrent))
    least = StateSize(pages, slots, spec.context, budget.sequences(device))
    states = States(trace, layout, least)
    step = Step(LoadedDecoder(spec, weights, Placeholders(trace), states))
    first, *others = shapes(step.decoder)
    step.launch(first)
    projections = [*weights.projections()]
    if vision:
        tower = Tower(vision, Placeholders(trace))
        trace.part = "vision "
        # No tile has more tokens, and only their number counts here.
        tower.encode(1, vision.spec.tile_tokens)
        trace.part = ""
        projections += vision.weights.projections()
    times = trace.times.copy()
    for shape in others:
        step.launch(shape)
    step.sample(others[-1]._replace(masks=True))
    weight_bytes = sum(projection.nbytes for _, projection in projections)
    work_bytes = (
        trace.nbytes - weight_bytes - sum(allocated(b.nbytes, device) for b in states.buffers)
    )
    footprint = fit(spec, weight_bytes, work_bytes, device, budget)
    return Plan(spec, weights.parameters, footprint, None, times, trace.kernels, trace.scratches)


def _trace_encoder(spec: Encoder, weights: Weights, device: Device, budget: Budget) -> Plan:
    # The folder's limit is what the model was trained for, but its positions may reach further.
    if (context := budget.max_context or spec.context) > spec.positions:
        raise InvalidExecutionPlan.LongContext(context, spec.positions)
    trace = Trace(device, spec.routed)
    encoder = LoadedEncoder(spec, weights, Placeholders(trace), context)
    first, *others = encoder.shapes()
    encoder.launch(first)
    times = trace.times.copy()
    for shape in others:
        encoder.launch(shape)
    weight_bytes = sum(projection.nbytes for _, projection in weights.projections())
    footprint = fit_encoder(weight_bytes, trace.nbytes - weight_bytes, context, device, budget)
    return Plan(spec, weights.parameters, footprint, None, times, trace.kernels, trace.scratches)
