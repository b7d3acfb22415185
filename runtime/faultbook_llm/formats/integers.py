"""What AWQ, GPTQ and compressed-tensors share: value = (code - zero point) * scale."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import DamagedTensor, InvalidQuantizedTensor

from ..checkpoint.tensor import FLOATS, Tensor, numpy_dtype
from .bits import Bytes, pack, unpack
from .layouts import Affine, HostMatrix
from .scales import device_group, spread


@dataclass(frozen=True)
class Integers:
    layout: Affine
    cols: int
    # The columns that share a stored scale.
    width: int

    @classmethod
    def of(
        cls,
        name: str,
        bits: int,
        cols: int,
        width: int,
        scales: Tensor,
        *,
        symmetric: bool = False,
        groups: Tensor | None = None,
    ) -> Self:
        """`groups` gives the group of each column, in a matrix quantized in activation order."""
        dtype = scales.expect(*FLOATS).dtype
        # A bias is a product, whose rounding must stay far below the step between two codes.
        if not symmetric and (dtype != "F16" or bits > 4):
            dtype = "F32"
        layout = Affine(bits, device_group(name, cols, width), dtype=dtype, symmetric=symmetric)
        layout.check(name, cols)
        if groups:
            if groups.expect("I32", "I64").shape != (cols,):
                raise groups.blame(InvalidQuantizedTensor(groups.name, (cols,), groups.shape))
            order = np.argsort(numbers := groups.map(), kind="stable")
            if not np.array_equal(numbers[order], np.arange(cols) // width):
                raise DamagedTensor.Groups(groups.name, str(groups.path), width)
            layout = layout.reordered(order)
        return cls(layout, cols, width)

    def host(self, codes: Bytes, scales: NDArray[Any], zeros: NDArray[Any] | None) -> HostMatrix:
        """From rows of unsigned codes as bit streams, and their stored scales and zero points."""
        layout, dtype = self.layout, numpy_dtype(self.layout.dtype)
        if layout.order:
            order = np.frombuffer(layout.order, np.int32)
            codes = pack(unpack(codes, layout.bits).take(order, axis=1), layout.bits)

        def per_group(values: NDArray[Any]) -> NDArray[Any]:
            return spread(values.astype(dtype), self.width, self.cols, layout.group)

        biases = None if zeros is None else per_group(-scales.astype(np.float32) * zeros)
        return HostMatrix(codes, per_group(scales), biases)
