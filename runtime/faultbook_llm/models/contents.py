"""What a checkpoint holds, whatever device it may go to."""

from dataclasses import dataclass
from pathlib import Path

from ..checkpoint.config import Config
from ..checkpoint.layouts import Quantization
from ..checkpoint.shards import Tensors
from .describe import describe
from .problems import Problems
from .spec import ModelSpec
from .weights import Finder, Weights, find_weights, refuse_unused


@dataclass(frozen=True)
class Contents:
    config: Config
    spec: ModelSpec
    tensors: Tensors
    weights: Weights


def read_config(folder: Path, problems: Problems) -> tuple[Config, ModelSpec, Quantization]:
    config = Config.read(folder / "config.json")
    with problems.collect():
        quantization = Quantization(config, folder)
    return config, describe(config, problems), quantization


def read_contents(folder: Path, problems: Problems) -> Contents:
    config, spec, quantization = read_config(folder, problems)
    tensors = Tensors(folder)
    weights, prefix = find_weights(spec, Finder(tensors, quantization), problems)
    # A vision tower lies outside the decoder's prefix, and does not take part in text.
    towered = "vision_config" in config
    unused = [t for t in tensors.left() if t.name.startswith(prefix) or not towered]
    refuse_unused(spec, unused, problems)
    problems.stop()
    return Contents(config, spec, tensors, weights)
