"""compressed-tensors' integers: `weight_packed` in 32-bit words, or `weight` in signed bytes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidQuantizedTensor

from ..checkpoint.shards import Tensors
from .bits import unpack
from .integers import Integers
from .layouts import HostMatrix
from .scales import Grid
from .schemes import block_size
from .stored import Format, Repacked, Shape, StoredMatrix, flat, shaped, take_present


class CompressedIntegers(Format):
    def matrix(self, tensors: Tensors, module: str, shape: Shape) -> StoredMatrix | None:
        name, (*bank, rows, cols) = f"{module}.weight", shape
        packed = tensors.dtype(f"{name}_packed") == "I32"
        ours = self.settings.get("quant_method") == "compressed-tensors"
        if not (ours and (packed or tensors.dtype(name) == "I8")):
            return None
        codes = tensors.take(f"{name}_packed" if packed else name)
        bits = max(round(32 * (0, *codes.shape)[-1] / cols), 1) if packed else 8
        shaped(codes, shape, -(-cols * bits // 32) if packed else cols)
        grid = Grid.of(tensors.take(f"{name}_scale"), shape, block_size(self.settings))
        zeros, order = (take_present(tensors, f"{name}_{x}") for x in ("zero_point", "g_idx"))
        if zeros:
            in_words = (*bank, -(-rows * bits // 32), grid.across)
            expected = grid.tensor.shape if zeros.expect("I8", "I32").dtype == "I8" else in_words
            if zeros.shape != expected:
                raise zeros.blame(InvalidQuantizedTensor(zeros.name, expected, zeros.shape))
        integers = Integers.of(
            module, bits, cols, grid.width, grid.tensor, symmetric=not zeros, groups=order
        )
        for unused in f"{name}_shape", f"{module}.input_zero_point":
            take_present(tensors, unused)

        def zero_points(first: int, count: int) -> NDArray[Any] | None:
            if zeros is None:
                return None
            if zeros.dtype == "I8":
                return grid.of_rows(zeros.map(), first, count).astype(np.int16) + (1 << bits - 1)
            # These are packed down each column.
            points = unpack(zeros.map_bits().swapaxes(-1, -2), bits)[..., :rows].swapaxes(-1, -2)
            return points.reshape(-1, grid.across)[first : first + count]

        def read(first: int, count: int) -> HostMatrix:
            stored = codes.rows(first, count).map_bits().view(np.uint8)
            unsigned = np.ascontiguousarray(
                stored[:, : cols * bits // 8] if packed else stored ^ 128
            )
            scales = grid.of_rows(grid.tensor.map(), first, count)
            return integers.host(unsigned, scales, zero_points(first, count))

        return Repacked(module, integers.layout, *flat(shape), codes, read=read)
