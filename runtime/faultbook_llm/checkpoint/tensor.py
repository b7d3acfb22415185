"""A tensor in a file, and the element types that it can have."""

from __future__ import annotations

import math
import mmap
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import (
    NOTE_STORED_AS,
    NOTE_TENSOR_FILE,
    DTypeMismatch,
    FaultbookError,
    TruncatedCheckpoint,
)

from ..device.buffer import as_dtype
from .files import opened

# Each storage type's size, and NumPy's name for it.
DTYPES = {
    "BOOL": (1, "bool"),
    "BF16": (2, "bfloat16"),
    "F8_E4M3": (1, "float8_e4m3fn"),
    "F8_E5M2": (1, "float8_e5m2"),
    **{f"F{8 * size}": (size, f"float{8 * size}") for size in (2, 4, 8)},
    **{f"I{8 * size}": (size, f"int{8 * size}") for size in (1, 2, 4, 8)},
    **{f"U{8 * size}": (size, f"uint{8 * size}") for size in (1, 2, 4, 8)},
}
FLOATS = ("BF16", "F16", "F32")


def item_size(dtype: str) -> int:
    return DTYPES[dtype][0]


def numpy_dtype(dtype: str) -> np.dtype[Any]:
    return as_dtype(DTYPES[dtype][1])


@dataclass(frozen=True)
class Tensor:
    """Where a tensor lies. It holds no data and no open file."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    path: Path
    offset: int

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * item_size(self.dtype)

    def blame(self, error: FaultbookError) -> FaultbookError:
        error.add_note(NOTE_TENSOR_FILE.format(name=self.name, path=self.path))
        return error

    def expect(self, *dtypes: str) -> Tensor:
        if self.dtype not in dtypes:
            error = DTypeMismatch(self.name, " or ".join(", ".join(dtypes).rsplit(", ", 1)))
            error.add_note(NOTE_STORED_AS.format(dtype=self.dtype))
            raise self.blame(error)
        return self

    def rows(self, first: int, count: int) -> Tensor:
        """Some rows, counting through every axis but the last."""
        offset = self.offset + first * self.shape[-1] * item_size(self.dtype)
        return replace(self, shape=(count, self.shape[-1]), offset=offset)

    def map(self) -> NDArray[Any]:
        """A read-only array on the file's own pages, which are let go with the array."""
        return self.map_bits().view(numpy_dtype(self.dtype))

    def map_bits(self) -> NDArray[Any]:
        """The same as unsigned integers, for those who only pass the elements on."""
        bits = np.dtype(f"u{item_size(self.dtype)}")
        if not self.nbytes:
            return np.empty(self.shape, bits)
        with opened(self.path) as file:
            # Touching a mapping past the end of its file would kill the process.
            size = os.fstat(file.fileno()).st_size
            if size < self.offset + self.nbytes:
                raise TruncatedCheckpoint(str(self.path), self.offset + self.nbytes - size)
            lead = self.offset % mmap.ALLOCATIONGRANULARITY
            mapping = mmap.mmap(
                file.fileno(),
                lead + self.nbytes,
                flags=mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0),
                prot=mmap.PROT_READ,
                offset=self.offset - lead,
            )
        return np.frombuffer(mapping, bits, offset=lead).reshape(self.shape)
