"""Checks a checkpoint and lowers it to kernels, before any weight is uploaded."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..checkpoint.location import Location
from ..device import Device
from ..formats.layouts import Dense
from ..ops import attention, embedding, experts, linear, rotary, rows, sampling, vision
from ..ops.library import KernelName
from ..ops.matrix import storage_defines
from .contents import Contents, read_config, read_contents
from .memory import Budget, Footprint, fit
from .problems import Problems
from .spec import ModelSpec


class Step(NamedTuple):
    operation: str
    storage: str
    geometry: str
    kernels: tuple[KernelName, ...]


@dataclass(frozen=True)
class Plan:
    spec: ModelSpec
    footprint: Footprint
    # Each distinct step, and how often the model takes it.
    steps: Counter[Step]
    # None when the plan rests on the config alone, and the weights' size is an estimate.
    contents: Contents | None


def plan_from_config(
    location: Location, device: Device, budget: Budget, problems: Problems
) -> Plan:
    """Whatever can be settled before the weights are downloaded."""
    config, spec, formats = read_config(location.folder, problems)
    dense = Dense("F32" if "float32" in map(config.get, ("dtype", "torch_dtype")) else "BF16")
    # Some formats leave the embedding and the head dense, so this is a lower bound.
    per_weight = (formats.declared or dense).row_bytes(128) / 128
    weight_bytes = int((spec.layer_parameters + spec.table_parameters) * per_weight)
    return Plan(spec, fit(spec, weight_bytes, device, budget), Counter(), None)


def plan_from_files(location: Location, device: Device, budget: Budget, problems: Problems) -> Plan:
    contents = read_contents(location.folder, problems)
    weight_bytes = sum(projection.nbytes for _, projection in contents.projections())
    footprint = fit(contents.spec, weight_bytes, device, budget, contents.tower)
    steps = Counter(_lower(contents, device))
    return Plan(contents.spec, footprint, steps, contents)


def _lower(contents: Contents, device: Device) -> Iterator[Step]:
    def step(operation: str, layout: object, geometry: object, *kernels: KernelName) -> Step:
        return Step(operation, str(layout), str(geometry), kernels)

    spec, weights = contents.spec, contents.weights
    tied = [] if weights.head else [("head", weights.embedding)]
    for role, matrix in (*contents.projections(), *tied):
        kernels = list(
            dict.fromkeys(filter(None, linear.kernels(device, matrix.layout, matrix.cols)))
        )
        if "embedding" in role:
            defines = storage_defines(device.kind == "cuda", matrix.layout, matrix.cols)
            kernels = [embedding.kernel(defines)]
        shape = f"{matrix.count} x " * (matrix.count > 1) + f"{matrix.rows} x {matrix.cols}"
        yield step(role, matrix.layout, shape, *kernels)
    for layer in spec.layers:
        rope = f"{layer.rope.kind}, base {layer.rope.theta:g}"
        yield step("rotary", "F16 pages", rope, rotary.ANGLES, rotary.ROTATE_AND_STORE)
        seen = f"{spec.heads}, window {layer.window}" if layer.window else spec.heads
        yield step("attention", "F16 pages", seen, *attention.kernels(device, spec.heads))
        if spec.post_norms:
            yield from [step("post_norm", "F32", spec.hidden, rows.RMS_NORM)] * 2
        if layer.routed and spec.experts:
            choice = f"{spec.experts.top_k} of {spec.experts.count}"
            yield step("routing", "F32", choice, experts.ROUTE, experts.GROUP, experts.COMBINE)
    yield step("sampling", "F32", spec.vocab, rows.GATHER, sampling.SAMPLE)
    if contents.tower:
        tower, layers = contents.tower.spec, len(contents.tower.layers)
        yield step("vision tiles", "F32", f"{tower.side} x {tower.side}", vision.CUT_PATCHES)
        yield from [step("vision norm", "F32", tower.hidden, vision.LAYER_NORM)] * (2 * layers + 1)
        both_ways = attention.kernels(device, tower.heads)
        yield from [step("vision attention", "F16 pages", tower.heads, *both_ways)] * layers
