"""What a checkpoint holds, whatever device it may go to."""

from collections.abc import Iterator
from dataclasses import dataclass

from faultbook_errors import (
    FaultbookError,
    MissingTensor,
    UnsupportedDecoderLayer,
    UnsupportedVisionContract,
)

from .._names import suggest
from ..checkpoint.config import Config
from ..checkpoint.container import Container
from ..checkpoint.recipe import has_recipe, read_recipe
from ..checkpoint.shards import Tensors
from ..formats.recognize import Formats
from .config import StackConfig
from .decoder import Decoder
from .encoder import Encoder
from .families import ENCODERS, FAMILIES
from .finder import Finder, Scope
from .leftovers import refuse_unread, refuse_unused
from .problems import Problems
from .towers import find_vision
from .vision import Vision
from .weights import Projection, Stored, Weights


@dataclass(frozen=True)
class Contents:
    config: Config
    spec: Decoder | Encoder
    tensors: Tensors
    weights: Weights
    # The tower, or why the model takes no pictures.
    vision: Vision | FaultbookError

    @property
    def tower(self) -> Vision | None:
        return self.vision if isinstance(self.vision, Vision) else None

    def projections(self) -> Iterator[tuple[str, Projection]]:
        yield from self.weights.projections()
        if self.tower:
            yield from ((f"vision {role}", p) for role, p in self.tower.weights.projections())


def read_config(
    container: Container, problems: Problems
) -> tuple[Config, Decoder | Encoder, Formats]:
    config = container.document("config.json")
    with problems.collect():
        formats = Formats(config, container)
    with problems.collect():
        spec = _describe(StackConfig(config, problems), container)
    problems.stop()
    return config, spec, formats


def _describe(config: StackConfig, container: Container) -> Decoder | Encoder:
    name = config.text("model_type")
    encodes = has_recipe(container) or (name in ENCODERS and name not in FAMILIES)
    if name not in (ENCODERS if encodes else FAMILIES):
        known = ENCODERS if encodes else FAMILIES | ENCODERS
        raise UnsupportedDecoderLayer.Family(name, ", ".join(known))
    spec = ENCODERS[name](config, read_recipe(container)) if encodes else FAMILIES[name](config)
    refuse_unread(config, spec)
    return spec


def read_contents(container: Container, problems: Problems, pictures: bool = True) -> Contents:
    config, spec, formats = read_config(container, problems)
    tensors = container.tensors()
    finder = Finder(tensors, formats)
    names = (tensor.name.partition(f"{spec.embedding}.") for tensor in tensors)
    prefix = min((before for before, found, _ in names if found), key=len, default="model.")
    weights = spec.find(Scope(finder, Stored(prefix), problems))
    # Only now is it known which tensors nothing wanted. A few suggestions are enough.
    for missing in [error for error in problems if isinstance(error, MissingTensor)][:3]:
        suggest(missing, missing.name, [tensor.name for tensor in tensors.left()[:2000]])
    problems.stop()
    vision: Vision | FaultbookError = UnsupportedVisionContract.NoTower()
    if pictures:
        vision = find_vision(container, config, finder, spec)
    if isinstance(vision, Vision) and isinstance(spec, Decoder):
        spec = vision.spec.fit(spec)
    # What is left of an unsupported tower lies outside the decoder's prefix.
    towered, discarded = "vision_config" in config or "audio_config" in config, (*finder.discarded,)
    unused = [t for t in tensors.left() if t.name.startswith(prefix) or not towered]
    refuse_unused(spec, [t for t in unused if not t.name.startswith(discarded)], problems)
    problems.stop()
    return Contents(config, spec, tensors, weights, vision)
