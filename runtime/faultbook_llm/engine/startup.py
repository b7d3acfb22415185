"""Brings a checkpoint onto a device in this process."""

import os
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

from faultbook_errors import FaultbookError

from .._progress import progress_bar
from ..checkpoint.fingerprint import Fingerprint, check_unchanged, fingerprint
from ..checkpoint.location import locate
from ..device import Device, open_device
from ..models.build import build
from ..models.contents import Contents
from ..models.memory import Budget, Footprint
from ..models.plan import Plan, plan_from_config, plan_from_files
from ..models.problems import Problems
from ..models.vision import Vision, VisionSpec
from .engine import Engine
from .prompts.processor import Processor


@dataclass(frozen=True)
class Recipe:
    model: str | os.PathLike[str]
    device: str | Device
    threads: int | None
    budget: Budget
    progress: bool
    # The files that an earlier worker loaded, if this one takes its place.
    files: Fingerprint | None = None


class Facts(NamedTuple):
    """What loading found out. None of it needs the device, so it can go to another process."""

    path: Path
    vision: VisionSpec | FaultbookError
    footprint: Footprint
    bytes_per_token: int
    files: Fingerprint


class Started(NamedTuple):
    device: Device
    engine: Engine
    processor: Processor
    facts: Facts


def start(recipe: Recipe, resources: ExitStack) -> Started:
    device, budget = recipe.device, recipe.budget
    if not isinstance(device, Device):
        device = resources.enter_context(open_device(device, threads=recipe.threads))
    location = locate(recipe.model)
    if not location.has_weights:
        plan_from_config(location, device, budget, Problems())
        location.fetch_weights(recipe.progress)
    files = fingerprint(location.container)
    check_unchanged(recipe.files or files, files)
    plan = plan_from_files(location, device, budget, Problems())
    contents = cast(Contents, plan.contents)
    vision = contents.vision.spec if isinstance(contents.vision, Vision) else contents.vision
    processor = Processor(location.container, vision, plan.footprint.state.context)
    with progress_bar("Loading", plan.footprint.weight_bytes, recipe.progress) as advance:
        decoder, tower = build(plan, contents, device, advance)
    constraints = processor.constraints(plan.spec.vocab)
    engine = Engine(decoder, tower, processor.stop_ids, constraints, _retained(plan, device))
    resources.callback(engine.close)
    check_unchanged(files, fingerprint(location.container))
    per_token = contents.weights.bytes_per_token
    facts = Facts(location.container.path.absolute(), vision, plan.footprint, per_token, files)
    return Started(device, engine, processor, facts)


def _retained(plan: Plan, device: Device) -> int:
    """Bytes of idle, cached state. The CPU pays for a page when it is first touched."""
    room = plan.footprint
    return room.state_bytes if device.kind == "cuda" else max(48 << 20, room.weight_bytes // 8)
