"""MXFP4: E2M1 codes, two in a byte, and a power of two for each 32."""

from dataclasses import dataclass, replace

import numpy as np

from faultbook_errors import DamagedTensor, InvalidQuantizedTensor

from ..checkpoint.shards import Tensors
from .layouts import HostMatrix, MxFp4
from .stored import Format, Shape, StoredMatrix, flat, shaped


@dataclass(frozen=True)
class StoredMxFp4(StoredMatrix):
    def map(self) -> HostMatrix:
        host = super().map()
        if self.scales and np.asarray(host.scales).max() == 0xFF:
            raise DamagedTensor.NotNumber(self.scales.name, str(self.scales.path))
        return host


class Microscaled(Format):
    """As gpt-oss stores its experts, and as compressed-tensors stores any matrix."""

    def matrix(self, tensors: Tensors, module: str, shape: Shape) -> StoredMatrix | None:
        *rows, cols = shape
        if f"{module}_blocks" in tensors:
            codes, scales = (tensors.take(f"{module}_{part}") for part in ("blocks", "scales"))
            if codes.shape != (blocks := (*rows, cols // 32, 16)):
                raise codes.blame(InvalidQuantizedTensor(codes.name, blocks, codes.shape))
            codes = replace(codes, shape=(*rows, cols // 2))
        elif (
            tensors.dtype(f"{module}.weight_packed")
            == tensors.dtype(f"{module}.weight_scale")
            == "U8"
        ):
            codes, scales = (
                tensors.take(f"{module}.weight_{part}") for part in ("packed", "scale")
            )
        else:
            return None
        MxFp4().check(module, cols)
        shaped(codes.expect("U8"), shape, cols // 2)
        shaped(scales.expect("U8"), shape, cols // 32)
        return StoredMxFp4(module, MxFp4(), *flat(shape), codes, scales)
