"""Checks a checkpoint and traces its steps, before any weight is uploaded."""

import math
from collections import Counter
from dataclasses import dataclass, field

from ..checkpoint.location import Location
from ..device import Buffer, Device
from ..formats.layouts import Dense
from ..kernels.variants import KernelName
from ..ops.kv_cache import KvCache
from ..ops.trace import Operation, Trace
from .contents import Contents, read_config, read_contents
from .decoder import MAX_OUTPUTS, STEP_TOKENS, Decoder, workspace_shapes
from .memory import Budget, Footprint, fit
from .problems import Problems
from .spec import ModelSpec
from .step import Step, shapes
from .tower import Tower
from .upload import Placeholders


@dataclass(frozen=True)
class Plan:
    spec: ModelSpec
    footprint: Footprint
    # None when the plan rests on the config alone, and the sizes are estimates.
    contents: Contents | None = None
    # How often one token, or one tile of a picture, takes each operation.
    times: Counter[Operation] = field(default_factory=Counter)
    # The kernels that each can launch, in a step of any size.
    kernels: dict[Operation, list[KernelName]] = field(default_factory=dict)
    scratches: dict[str, Buffer] = field(default_factory=dict)


def plan_from_config(
    location: Location, device: Device, budget: Budget, problems: Problems
) -> Plan:
    """Whatever can be settled before the weights are downloaded."""
    config, spec, formats = read_config(location.container, problems)
    dense = Dense("F32" if "float32" in map(config.get, ("dtype", "torch_dtype")) else "BF16")
    # Some formats leave the embedding and the head dense, so this is a lower bound.
    per_weight = (formats.declared or dense).row_bytes(128) / 128
    weight_bytes = int((spec.layer_parameters + spec.table_parameters) * per_weight)
    work_bytes = 4 * sum(map(math.prod, workspace_shapes(spec, STEP_TOKENS[device.kind]).values()))
    return Plan(spec, fit(spec, weight_bytes, work_bytes, device, budget))


def plan_from_files(location: Location, device: Device, budget: Budget, problems: Problems) -> Plan:
    contents = read_contents(location.container, problems)
    spec, trace = contents.spec, Trace(device)
    cache = KvCache(trace, spec.heads, len(spec.layers), 1, MAX_OUTPUTS, spec.context)
    step = Step(Decoder(spec, contents.weights, Placeholders(trace), cache))
    first, *others = shapes(step.decoder)
    step.launch(first)
    if contents.tower:
        tower = Tower(contents.tower, Placeholders(trace))
        tower.encode()
        tower.splice(0, 1, step.decoder.hidden)
    times = trace.times.copy()
    for shape in others:
        step.launch(shape)
    step.sample(others[-1]._replace(masks=True))
    weight_bytes = sum(projection.nbytes for _, projection in contents.projections())
    work_bytes = trace.nbytes - weight_bytes - cache.nbytes
    footprint = fit(spec, weight_bytes, work_bytes, device, budget)
    kernels = {operation: list(names) for operation, names in trace.kernels.items()}
    return Plan(spec, footprint, contents, times, kernels, trace.scratches)
