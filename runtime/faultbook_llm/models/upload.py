"""Moves weights from a checkpoint's files to a device, a slice at a time."""

import math
from collections.abc import Callable, Sequence

from ..checkpoint.tensor import Tensor
from ..device import Buffer
from ..ops.library import Library
from ..ops.matrix import Matrix
from ..ops.rows import cast
from .weights import Loaded, Projection, Stored

# The most that is mapped at once, and so the most that loading adds to the weights themselves.
SLICE_BYTES = 16 << 20


class Placeholders:
    """Gives weights that take no memory, for a trace."""

    def __init__(self, library: Library) -> None:
        self.library = library

    def vector(self, tensors: Sequence[Tensor], offset: float = 0.0) -> Buffer:
        return self.library.device.buffer(sum(math.prod(tensor.shape) for tensor in tensors))

    def matrix(self, source: Projection) -> Matrix:
        layout, rows, cols = source.layout, source.rows, source.cols
        matrix = Matrix(self.library, layout, rows, cols, count=source.count, gated=source.gated)
        matrix.name = source.name
        if source.biases:
            matrix.bias = self.vector(source.biases)
        return matrix

    def load(self, stored: Stored) -> Loaded:
        return Loaded(
            {role: list(map(self.matrix, some)) for role, some in stored.projections.items()},
            {name: self.vector([v.tensor], v.offset) for name, v in stored.vectors.items()},
        )


class Uploader(Placeholders):
    def __init__(self, library: Library, advance: Callable[[int], None]) -> None:
        super().__init__(library)
        self._advance = advance

    def vector(self, tensors: Sequence[Tensor], offset: float = 0.0) -> Buffer:
        """The tensors end to end, as float32."""
        out, at = super().vector(tensors), 0
        for tensor in tensors:
            part = self.library.device.borrow(tensor.map_bits())
            cast(self.library, part, tensor.dtype, out.view(at, part.size), offset)
            at += part.size
        return out

    def matrix(self, source: Projection) -> Matrix:
        matrix, rows = super().matrix(source), source.rows
        row_bytes, start = source.layout.row_bytes(source.cols), 0
        step = max(SLICE_BYTES // row_bytes, 1)
        for part in source.parts:
            for first in range(0, part.rows, step):
                count = min(step, part.rows - first)
                matrix.fill(part.part(first, count).map(), start % rows + first, start // rows)
                self._advance(count * row_bytes)
            start += part.rows
        return matrix
