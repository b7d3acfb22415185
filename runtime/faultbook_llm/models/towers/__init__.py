"""Each `model_type` that takes pictures, and the function that finds its tower."""

from collections.abc import Callable

from faultbook_errors import FaultbookError, InvalidVisionKernel, UnsupportedVisionContract

from ...checkpoint.config import Config
from ...checkpoint.container import Container, Folder
from ..decoder import Decoder
from ..encoder import Encoder
from ..finder import Finder
from ..vision import Vision
from . import gemma4, qwen3_5, siglip
from .source import Source

TOWERS: dict[str, Callable[[Source], Vision]] = {
    "idefics3": siglip.idefics3,
    "gemma3": siglip.gemma3,
    "gemma4": gemma4.gemma4,
    "qwen3_5": qwen3_5.qwen3_5,
    "qwen3_5_moe": qwen3_5.qwen3_5,
}


def find_vision(
    container: Container, config: Config, finder: Finder, text: Decoder | Encoder
) -> Vision | FaultbookError:
    """The tower, or the error that a picture will get. Text runs either way."""
    if not isinstance(container, Folder):
        return UnsupportedVisionContract.Gguf()
    if "vision_config" not in config or not isinstance(text, Decoder):
        return UnsupportedVisionContract.NoTower()
    if (name := str(config.get("model_type"))) not in TOWERS:
        return UnsupportedVisionContract.Family(repr(config.get("model_type")))
    try:
        return TOWERS[name](Source(container, config, finder, text))
    except (InvalidVisionKernel, UnsupportedVisionContract) as error:
        return error
    except FaultbookError as error:
        unsupported = UnsupportedVisionContract(str(error))
        unsupported.__cause__ = error
        return unsupported
