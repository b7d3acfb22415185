"""Finds out which format each matrix of a checkpoint is in."""

from faultbook_errors import InvalidLinearWeight

from ..checkpoint.config import Config
from ..checkpoint.container import Container
from ..checkpoint.shards import Tensors
from ..checkpoint.tensor import FLOATS
from .compressed import CompressedIntegers
from .fp8 import Float8
from .ggml import Ggml
from .gptq import Awq, Gptq
from .layouts import Dense, Layout
from .mlx import Mlx
from .mxfp4 import Microscaled
from .nvfp4 import NvFp4
from .schemes import declared_layout
from .stored import Format, StoredMatrix, flat, unsupported

# The first to recognize a matrix takes it, so those with the more particular tensors come first.
FORMATS: tuple[type[Format], ...] = (
    Ggml,
    Gptq,
    Awq,
    CompressedIntegers,
    Float8,
    Microscaled,
    Mlx,
    NvFp4,
)
_ENDINGS = ("", ".weight", ".weight_packed", ".qweight", "_blocks")


class Formats:
    """A config names a format. The tensors then say which matrices it applies to."""

    def __init__(self, config: Config, container: Container) -> None:
        self._formats = [kind(config) for kind in FORMATS]
        own = next((f.declared for f in self._formats if f.declared), None)
        self.declared: Layout | None = own or declared_layout(config, container)
        settings = config.section("quantization_config")
        if settings.values and not self.declared:
            raise unsupported(settings, "quant_method")

    def has(self, tensors: Tensors, module: str) -> bool:
        """Whether the module is there, in any format."""
        return any(module + end in tensors for end in _ENDINGS)

    def matrix(self, tensors: Tensors, module: str, *shape: int) -> StoredMatrix:
        for candidate in self._formats:
            if matrix := candidate.matrix(tensors, module, shape):
                return matrix
        # transformers keeps a bank as a bare parameter.
        weight = tensors.take(module if module in tensors else f"{module}.weight")
        if weight.expect(*FLOATS).shape != shape:
            raise weight.blame(InvalidLinearWeight(weight.name, shape, weight.shape))
        return StoredMatrix(module, Dense(weight.dtype), *flat(shape), weight)
