"""What a checkpoint holds, whatever device it may go to."""

from collections.abc import Iterator
from dataclasses import dataclass

from faultbook_errors import FaultbookError

from ..checkpoint.config import Config
from ..checkpoint.container import Container
from ..checkpoint.shards import Tensors
from ..formats.recognize import Formats
from .describe import describe
from .finder import Finder, find_weights, refuse_unused
from .problems import Problems
from .spec import ModelSpec
from .vision import Vision, find_vision
from .weights import Projection, Weights


@dataclass(frozen=True)
class Contents:
    config: Config
    spec: ModelSpec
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
            yield from ((f"vision {role}", p) for role, p in self.tower.projections())


def read_config(container: Container, problems: Problems) -> tuple[Config, ModelSpec, Formats]:
    config = container.document("config.json")
    with problems.collect():
        formats = Formats(config, container)
    return config, describe(config, problems), formats


def read_contents(container: Container, problems: Problems) -> Contents:
    config, spec, formats = read_config(container, problems)
    tensors = container.tensors()
    finder = Finder(tensors, formats)
    weights, prefix = find_weights(spec, finder, problems)
    vision = find_vision(config, finder, spec.hidden)
    # What is left of an unsupported tower lies outside the decoder's prefix.
    towered = "vision_config" in config
    unused = [t for t in tensors.left() if t.name.startswith(prefix) or not towered]
    refuse_unused(spec, unused, problems)
    problems.stop()
    return Contents(config, spec, tensors, weights, vision)
