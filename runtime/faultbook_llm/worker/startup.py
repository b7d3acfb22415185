"""Brings a checkpoint onto a device in this process."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, cast

from faultbook_errors import NOTE_DRAFT, FaultbookError, InvalidSetting, UnsupportedVisionContract

from .._progress import progress_bar
from ..checkpoint.fingerprint import Fingerprint, check_unchanged, fingerprint
from ..checkpoint.location import Location, locate
from ..checkpoint.recipe import Recipe, wrong_kind
from ..device import Device, open_device
from ..engine.constraint import Constraints
from ..engine.drafts import Drafter, ModelDrafter, NgramDrafter
from ..engine.engine import Engine
from ..engine.pooling import PoolingEngine
from ..models.build import build, build_encoder
from ..models.contents import Contents
from ..models.encoder import Encoder
from ..models.memory import Budget, Footprint
from ..models.plan import Plan, plan_from_config, plan_from_files
from ..models.problems import Problems
from ..models.vision import Vision, VisionSpec
from ..text.processor import Processor
from .sharing import share

_DRAFT_PART = 1 / 8


@dataclass(frozen=True)
class LoadOptions:
    model: str | os.PathLike[str]
    device: str | Device
    threads: int | None
    budget: Budget
    progress: bool
    draft: str | os.PathLike[str] | None = None
    # The files that an earlier worker loaded, if this one takes its place.
    files: Fingerprint | None = None
    # Models that other workers will load onto the same device, within the same budget.
    beside: tuple[str, ...] = ()
    # A folder through which such workers take turns on the CPU.
    turns: str | None = None


class ModelInfo(NamedTuple):
    """What loading found out. None of it needs the device, so it can go to another process."""

    path: Path
    vision: VisionSpec | FaultbookError
    footprint: Footprint
    bytes_per_token: int
    files: Fingerprint
    draft: str | os.PathLike[str] | None
    # For an encoder: how it treats a text, and the numbers in its result.
    recipe: Recipe | None
    width: int
    # The budget of each model beside it.
    beside: list[Budget]


class Running(NamedTuple):
    device: Device
    engine: Engine | PoolingEngine
    processor: Processor
    constraints: Constraints
    info: ModelInfo


def start(options: LoadOptions, resources: ExitStack) -> Running:
    device, budget = options.device, options.budget
    if not isinstance(device, Device):
        device = resources.enter_context(open_device(device, threads=options.threads))
    small = None
    if options.draft is not None and options.draft not in ("auto", "ngram"):
        # It goes first, as the model's cache takes most of what is left.
        its_budget = Budget(max_sequences=budget.max_sequences, part=_DRAFT_PART)
        try:
            its_location = _fetched(options.draft, device, its_budget, options.progress)
            small = plan_from_files(its_location, device, its_budget, Problems(), pictures=False)
        except FaultbookError as error:
            error.add_note(NOTE_DRAFT)
            raise
        budget = replace(budget, reserved=small.footprint.nbytes)
    beside: list[Budget] = []
    if options.beside:
        names = options.model, *options.beside
        budget, *beside = share(names, device, budget, options.progress)
    location = _fetched(options.model, device, budget, options.progress)
    files = fingerprint(location.container)
    check_unchanged(options.files or files, files)
    plan = plan_from_files(location, device, budget, Problems())
    contents = cast(Contents, plan.contents)
    vision = contents.vision.spec if isinstance(contents.vision, Vision) else contents.vision
    processor = Processor(location.container, vision, plan.footprint.state.context)
    recipe, draft = plan.spec.recipe if isinstance(plan.spec, Encoder) else None, options.draft
    if draft == "auto":
        # On a GPU a draft can change a token at a near tie, and stops steps from being queued.
        draft = "ngram" if device.kind == "cpu" and not recipe else None
    drafter: Drafter | None = NgramDrafter() if draft == "ngram" else None
    for spec in (p.spec for p in (plan, small) if p and draft):
        if isinstance(spec, Encoder):
            raise wrong_kind(spec.recipe, "speculate")
    if small:
        _check_vocabulary(its_location, small, processor, plan)
    size = sum(p.footprint.weight_bytes for p in (plan, small) if p)
    constraints = Constraints(processor.vocabulary, plan.spec.vocab, processor.stop_ids)
    resources.callback(constraints.close)
    engine: Engine | PoolingEngine
    with progress_bar("Loading", size, options.progress) as advance:
        if recipe:
            engine = PoolingEngine(build_encoder(plan, contents, device, advance))
        else:
            decoder, tower = build(plan, contents, device, advance)
            if small and small.contents:
                cost = small.contents.weights.bytes_per_token / contents.weights.bytes_per_token
                its_decoder, _ = build(small, small.contents, device, advance)
                drafter = ModelDrafter(its_decoder, cost)
            engine = Engine(decoder, tower, processor.stop_ids, constraints, drafter)
    resources.callback(engine.close)
    check_unchanged(files, fingerprint(location.container))
    per_token = contents.weights.bytes_per_token
    draft = its_location.container.path.absolute() if small else draft
    path = location.container.path.absolute()
    width = min((recipe and recipe.width) or plan.spec.hidden, plan.spec.hidden)
    info = ModelInfo(path, vision, plan.footprint, per_token, files, draft, recipe, width, beside)
    return Running(device, engine, processor, constraints, info)


def _fetched(name: str | os.PathLike[str], device: Device, budget: Budget, shown: bool) -> Location:
    location = locate(name)
    if not location.has_weights:
        plan_from_config(location, device, budget, Problems())
        location.fetch_weights(shown)
    return location


def _check_vocabulary(location: Location, small: Plan, processor: Processor, plan: Plan) -> None:
    """Sizes may differ by padding, if there are tokenizers to show that it is only that."""
    ours = processor.tokenizer
    theirs = Processor(location.container, UnsupportedVisionContract.NoTower(), 0).tokenizer
    sizes = plan.spec.vocab, small.spec.vocab
    if not (ours and theirs):
        if sizes[0] != sizes[1]:
            raise InvalidSetting.DraftSize(repr(location.name), *sizes)
        return
    for token in range(min(sizes)):
        first, second = ours.spelling(token), theirs.spelling(token)
        if first and second and first != second:
            raise InvalidSetting.DraftTokens(repr(location.name), token, first, second)
