"""Brings a checkpoint onto a device in this process."""

import os
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, cast

from faultbook_errors import NOTE_DRAFT, FaultbookError, InvalidSetting

from .._progress import progress_bar
from .._threads import in_background
from ..checkpoint.fingerprint import Fingerprint, check_unchanged, fingerprint
from ..checkpoint.location import Location, locate
from ..checkpoint.recipe import Recipe, wrong_kind
from ..device import Device, open_device
from ..engine.constraint import Constraints
from ..engine.drafts import ModelDrafter, NgramDrafter
from ..engine.engine import Engine
from ..engine.pooling import PoolingEngine
from ..models.build import build, build_encoder
from ..models.contents import Contents
from ..models.encoder import Encoder
from ..models.forward import LoadedDecoder
from ..models.memory import Budget, Footprint
from ..models.plan import Plan, plan_from_config, plan_from_files
from ..models.pooling import LoadedEncoder
from ..models.problems import Problems
from ..models.tower import Tower
from ..models.vision import Vision, VisionSpec
from ..text.processor import Processor
from ..text.tokenizer import Tokenizer, read_tokenizer
from .sharing import share

_DRAFT_PART = 1 / 8

# It is "auto", "ngram", a smaller model, or None for no draft.
Draft = str | os.PathLike[str] | None


@dataclass(frozen=True)
class LoadOptions:
    model: str | os.PathLike[str]
    device: str | Device
    threads: int | None
    budget: Budget
    progress: bool
    draft: Draft = None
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
    draft: Draft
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


class _DraftModel(NamedTuple):
    location: Location
    plan: Plan


class _Generator(NamedTuple):
    decoder: LoadedDecoder
    tower: Tower | None
    drafter: ModelDrafter | None


def start(options: LoadOptions, resources: ExitStack) -> Running:
    device, budget = options.device, options.budget
    if not isinstance(device, Device):
        device = resources.enter_context(open_device(device, threads=options.threads))
    # The draft is planned first, as the model's cache takes most of what is left.
    if small := _plan_draft(options, device):
        budget = replace(budget, reserved=small.plan.footprint.nbytes)
    beside: list[Budget] = []
    if options.beside:
        names = options.model, *options.beside
        budget, *beside = share(names, device, budget, options.progress)
    location = _fetched(options.model, device, budget, options.progress)
    container = location.container
    files = fingerprint(container)
    check_unchanged(options.files or files, files)
    # This parses a GGUF file's header, which each of the two threads would otherwise do.
    container.document("config.json")
    # The library builds a tokenizer without Python's lock, so the model can load meanwhile.
    with in_background(partial(read_tokenizer, container)) as tokenizer:
        plan = plan_from_files(location, device, budget, Problems())
        draft = _chosen_draft(options.draft, plan, small, device)
        if small:
            _check_vocabulary(small, tokenizer.result(), plan)
        loaded = _load_weights(plan, small, device, options.progress)
    contents = cast(Contents, plan.contents)
    vision = contents.vision.spec if isinstance(contents.vision, Vision) else contents.vision
    processor = Processor(container, vision, plan.footprint.state.context, tokenizer.result())
    constraints = Constraints(processor.vocabulary, plan.spec.vocab, processor.stop_ids)
    resources.callback(constraints.close)
    engine: Engine | PoolingEngine
    if isinstance(loaded, LoadedEncoder):
        engine = PoolingEngine(loaded)
    else:
        drafter = NgramDrafter() if draft == "ngram" else loaded.drafter
        engine = Engine(loaded.decoder, loaded.tower, processor.stop_ids, constraints, drafter)
    resources.callback(engine.close)
    check_unchanged(files, fingerprint(container))
    recipe = plan.spec.recipe if isinstance(plan.spec, Encoder) else None
    per_token, path = contents.weights.bytes_per_token, container.path.absolute()
    width = min((recipe and recipe.width) or plan.spec.hidden, plan.spec.hidden)
    info = ModelInfo(path, vision, plan.footprint, per_token, files, draft, recipe, width, beside)
    return Running(device, engine, processor, constraints, info)


def _plan_draft(options: LoadOptions, device: Device) -> _DraftModel | None:
    if options.draft is None or options.draft in ("auto", "ngram"):
        return None
    budget = Budget(max_sequences=options.budget.max_sequences, part=_DRAFT_PART)
    try:
        location = _fetched(options.draft, device, budget, options.progress)
        plan = plan_from_files(location, device, budget, Problems(), pictures=False)
    except FaultbookError as error:
        error.add_note(NOTE_DRAFT)
        raise
    return _DraftModel(location, plan)


def _chosen_draft(given: Draft, plan: Plan, small: _DraftModel | None, device: Device) -> Draft:
    """The result is "ngram", the path of a draft model, or None."""
    if given == "auto":
        # On a GPU a draft can change a token at a near tie, and stops steps from being queued.
        return "ngram" if device.kind == "cpu" and not isinstance(plan.spec, Encoder) else None
    for spec in plan.spec, small and small.plan.spec:
        if given and isinstance(spec, Encoder):
            raise wrong_kind(spec.recipe, "speculate")
    return small.location.container.path.absolute() if small else given


def _load_weights(
    plan: Plan, small: _DraftModel | None, device: Device, shown: bool
) -> _Generator | LoadedEncoder:
    contents = cast(Contents, plan.contents)
    size = plan.footprint.weight_bytes + (small.plan.footprint.weight_bytes if small else 0)
    with progress_bar("Loading", size, shown) as advance:
        if isinstance(plan.spec, Encoder):
            return build_encoder(plan, contents, device, advance)
        decoder, tower = build(plan, contents, device, advance)
        if not small:
            return _Generator(decoder, tower, None)
        its_contents = cast(Contents, small.plan.contents)
        its_decoder, _ = build(small.plan, its_contents, device, advance)
    cost = its_contents.weights.bytes_per_token / contents.weights.bytes_per_token
    return _Generator(decoder, tower, ModelDrafter(its_decoder, cost))


def _fetched(name: str | os.PathLike[str], device: Device, budget: Budget, shown: bool) -> Location:
    location = locate(name)
    if not location.has_weights:
        plan_from_config(location, device, budget, Problems())
        location.fetch_weights(shown)
    return location


def _check_vocabulary(small: _DraftModel, ours: Tokenizer | None, plan: Plan) -> None:
    """Sizes may differ by padding, if there are tokenizers to show that it is only that."""
    name, theirs = repr(small.location.name), read_tokenizer(small.location.container)
    sizes = plan.spec.vocab, small.plan.spec.vocab
    if not (ours and theirs):
        if sizes[0] != sizes[1]:
            raise InvalidSetting.DraftSize(name, *sizes)
        return
    for token in range(min(sizes)):
        first, second = ours.spelling(token), theirs.spelling(token)
        if first and second and first != second:
            raise InvalidSetting.DraftTokens(name, token, first, second)
