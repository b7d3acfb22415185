"""From a folder or a hub name to a Model."""

import os
import sys
from contextlib import ExitStack
from typing import cast

from .._progress import progress_bar
from ..checkpoint.location import locate
from ..device import Device, open_device
from ..models.contents import Contents
from ..models.memory import Budget, Footprint
from ..models.plan import build, plan_from_config, plan_from_files
from ..models.problems import Problems
from ..models.vision import Vision
from .engine import Engine
from .model import Model
from .vocabulary import Vocabulary


def load(
    model: str | os.PathLike[str],
    device: str | Device = "auto",
    *,
    threads: int | None = None,
    max_context: int | None = None,
    kv_memory: int | None = None,
    progress: bool | None = None,
) -> Model:
    """Load a checkpoint folder, or a model from the Hugging Face hub.

    `max_context` (tokens) and `kv_memory` (bytes) default to what fits. A device that is passed
    open stays open when the model is closed. Progress is shown on a terminal by default.
    """
    budget = Budget(max_context, kv_memory)
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    with ExitStack() as resources:
        if not isinstance(device, Device):
            device = resources.enter_context(open_device(device, threads=threads))
        location = locate(model)
        if not location.has_weights:
            plan_from_config(location, device, budget, Problems())
            location.fetch_weights(progress)
        plan = plan_from_files(location, device, budget, Problems())
        contents = cast(Contents, plan.contents)
        vision = contents.vision.spec if isinstance(contents.vision, Vision) else contents.vision
        vocabulary = Vocabulary(location.folder, vision, plan.footprint.context)
        with progress_bar("Loading", plan.footprint.weight_bytes, progress) as advance:
            decoder, tower = build(plan, contents, device, advance)
        engine = Engine(
            decoder, tower, vocabulary.stop_ids, _retained_pages(plan.footprint, device)
        )
        resources.callback(engine.close)
        per_token = contents.weights.bytes_per_token(plan.spec)
        return Model(device, engine, vocabulary, per_token, resources.pop_all())


def _retained_pages(footprint: Footprint, device: Device) -> int:
    """The CPU pays for a page when it is first touched, so it keeps few idle ones cached."""
    if device.kind == "cuda":
        return footprint.pages
    return max(48 << 20, footprint.weight_bytes // 8) // footprint.page_bytes
