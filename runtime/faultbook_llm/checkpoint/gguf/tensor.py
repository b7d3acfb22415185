"""A tensor in a GGUF file, whose rows may be blocks of quantized weights."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import NOTE_TENSOR_FILE, FaultbookError

from ..tensor import FLOATS, Tensor, item_size, numpy_dtype

# fmt: off
TYPE_NAMES = {
    0: "F32", 1: "F16", 2: "Q4_0", 3: "Q4_1", 6: "Q5_0", 7: "Q5_1", 8: "Q8_0", 9: "Q8_1",
    10: "Q2_K", 11: "Q3_K", 12: "Q4_K", 13: "Q5_K", 14: "Q6_K", 15: "Q8_K", 16: "IQ2_XXS",
    17: "IQ2_XS", 18: "IQ3_XXS", 19: "IQ1_S", 20: "IQ4_NL", 21: "IQ3_S", 22: "IQ2_S",
    23: "IQ4_XS", 24: "I8", 25: "I16", 26: "I32", 27: "I64", 28: "F64", 29: "IQ1_M", 30: "BF16",
    34: "TQ1_0", 35: "TQ2_0", 39: "MXFP4", 40: "NVFP4", 41: "Q1_0", 42: "Q2_0", 43: "F8_E4M3",
}
# The weights and the bytes in one block of each supported type.
BLOCKS = {
    "F32": (1, 4), "F16": (1, 2), "BF16": (1, 2),
    "Q8_0": (32, 34), "Q4_0": (32, 18), "Q4_1": (32, 20), "Q5_0": (32, 22), "Q5_1": (32, 24),
    "Q2_K": (256, 84), "Q3_K": (256, 110), "Q4_K": (256, 144), "Q5_K": (256, 176),
    "Q6_K": (256, 210), "IQ4_NL": (32, 18), "IQ4_XS": (256, 136), "MXFP4": (32, 17),
}
# fmt: on

Index = NDArray[np.intp]


@dataclass(frozen=True)
class GgufTensor(Tensor):
    """It undoes the converter's changes as it is mapped. A vector's rows are its elements."""

    stored_name: str
    # The elements in a stored row.
    width: int
    # Which stored row each row is.
    index: Index | None = field(default=None, compare=False)
    # The same for equal runs of columns.
    columns: Index | None = field(default=None, compare=False)
    convert: Callable[[NDArray[np.float32]], NDArray[Any]] | None = None

    @property
    def height(self) -> int:
        return math.prod(self.shape) // self.width

    @property
    def nbytes(self) -> int:
        return self.height * self._row_bytes

    @property
    def _row_bytes(self) -> int:
        weights, size = BLOCKS[self.dtype]
        return self.width // weights * size

    def blame(self, error: FaultbookError) -> FaultbookError:
        error.add_note(NOTE_TENSOR_FILE.format(name=self.stored_name, path=self.path))
        return error

    def select(self, rows: Index) -> GgufTensor:
        index = rows if self.index is None else self.index[rows]
        return replace(self, shape=(len(rows), self.width)[: len(self.shape)], index=index)

    def rows(self, first: int, count: int) -> GgufTensor:
        shape = count, self.width
        if self.index is None:
            return replace(self, shape=shape, offset=self.offset + first * self._row_bytes)
        return replace(self, shape=shape, index=self.index[first : first + count])

    def map_bits(self) -> NDArray[Any]:
        """Quantized rows come as bytes, with their columns still in the stored order."""
        if self.index is None:
            rows = self._stored(0, self.height)
        else:
            first, last = int(self.index.min()), int(self.index.max())
            rows = self._stored(first, last + 1 - first)[self.index - first]
        if self.dtype not in FLOATS:
            return rows
        rows = self.order_columns(rows)
        if self.convert:
            dtype = numpy_dtype(self.dtype)
            # A damaged value becomes NaN, which the first step reports.
            with np.errstate(all="ignore"):
                rows = self.convert(rows.view(dtype).astype(np.float32)).astype(dtype)
        return rows.view(f"u{item_size(self.dtype)}").reshape(self.shape)

    def order_columns(self, rows: NDArray[Any]) -> NDArray[Any]:
        if self.columns is None:
            return rows
        runs = rows.reshape(len(rows), len(self.columns), -1)
        return runs.take(self.columns, axis=1).reshape(rows.shape)

    def _stored(self, first: int, count: int) -> NDArray[np.uint8]:
        offset = self.offset + first * self._row_bytes
        return Tensor(self.name, "U8", (count, self._row_bytes), self.path, offset).map_bits()
