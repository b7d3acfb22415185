"""The block types of GGUF files. The kernels that pack a matrix read the blocks: see ggml.h."""

from dataclasses import dataclass

import numpy as np

from faultbook_errors import InvalidLinearWeight

from ..checkpoint.config import Config
from ..checkpoint.gguf.tensor import BLOCKS, GgufTensor
from ..checkpoint.shards import Tensors
from .layouts import Affine, Dense, HostMatrix, Iq4, Layout, MxFp4
from .stored import Format, Shape, StoredMatrix, flat

_LAYOUTS: dict[str, Layout] = {
    "Q8_0": Affine(8, 32, dtype="F16", symmetric=True),
    "Q4_0": Affine(4, 32, dtype="F16", symmetric=True),
    "Q4_1": Affine(4, 32, dtype="F16"),
    "Q5_0": Affine(5, 32, dtype="F16", symmetric=True),
    "Q5_1": Affine(5, 32, dtype="F16"),
    "Q2_K": Affine(2, 16, dtype="F16", factor_bits=4),
    "Q3_K": Affine(3, 16, dtype="F16", factor_bits=6, symmetric=True),
    "Q4_K": Affine(4, 32, dtype="F16", factor_bits=6),
    "Q5_K": Affine(5, 32, dtype="F16", factor_bits=6),
    "Q6_K": Affine(6, 16, dtype="F16", factor_bits=8, symmetric=True),
    "IQ4_NL": Iq4(),
    # Its factors have six bits, which would not fill whole words.
    "IQ4_XS": Iq4(factor_bits=8),
    "MXFP4": MxFp4(),
}


@dataclass(frozen=True)
class StoredBlocks(StoredMatrix):
    def map(self) -> HostMatrix:
        return HostMatrix(self.codes.map_bits(), blocks=self.codes.dtype)


class Ggml(Format):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        usual = str(self.settings.get("type"))
        if self.settings.get("quant_method") == "gguf" and usual in BLOCKS:
            self.declared = _LAYOUTS.get(usual) or Dense(usual)

    def matrix(self, tensors: Tensors, module: str, shape: Shape) -> StoredMatrix | None:
        name = f"{module}.weight"
        if tensors.dtype(name) not in _LAYOUTS or not isinstance(
            weight := tensors.take(name), GgufTensor
        ):
            return None
        if weight.shape != shape:
            raise weight.blame(InvalidLinearWeight(name, shape, weight.shape))
        layout = _LAYOUTS[weight.dtype]
        if weight.columns is not None:
            # Blocks cannot be taken apart, so the activations are put in their order instead.
            (stored,) = weight.order_columns(np.arange(shape[-1])[None])
            layout = layout.reordered(stored.argsort())
        return StoredBlocks(module, layout, *flat(shape), weight)
