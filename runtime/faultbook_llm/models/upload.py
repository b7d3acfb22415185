"""Moves weights from a checkpoint's files to a device, a slice at a time."""

from collections.abc import Callable, Sequence

from ..checkpoint.tensor import Tensor
from ..device import Buffer
from ..ops.library import Library
from ..ops.matrix import Matrix
from ..ops.rows import cast
from .weights import Projection

# The most that is mapped at once, and so the most that loading adds to the weights themselves.
SLICE_BYTES = 16 << 20


class Uploader:
    def __init__(self, library: Library, advance: Callable[[int], None]) -> None:
        self.library = library
        self._advance = advance

    def vector(self, tensors: Sequence[Tensor], offset: float = 0.0) -> Buffer:
        """The tensors end to end, as float32."""
        device = self.library.device
        stored = [device.borrow(tensor.map_bits()) for tensor in tensors]
        out, at = device.buffer(sum(part.size for part in stored)), 0
        for part, tensor in zip(stored, tensors, strict=True):
            cast(self.library, part, tensor.dtype, out.view(at, part.size), offset)
            at += part.size
        return out

    def matrix(self, source: Projection) -> Matrix:
        rows, layout = source.rows, source.layout
        matrix = Matrix(
            self.library, layout, rows, source.cols, count=source.count, gated=source.gated
        )
        row_bytes, start = layout.row_bytes(source.cols), 0
        step = max(SLICE_BYTES // row_bytes, 1)
        for part in source.parts:
            for first in range(0, part.rows, step):
                count = min(step, part.rows - first)
                matrix.fill(part.part(first, count).map(), start % rows + first, start // rows)
                self._advance(count * row_bytes)
            start += part.rows
        if source.biases:
            matrix.bias = self.vector(source.biases)
        return matrix
