"""Stored rows that are read in another arrangement."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..checkpoint.tensor import Tensor
from .layouts import HostMatrix
from .stored import StoredMatrix


@dataclass(frozen=True, kw_only=True)
class Transposed(StoredMatrix):
    """Columns of a dense matrix, from `first` on."""

    whole: StoredMatrix
    first: int = 0

    @classmethod
    def of(cls, whole: StoredMatrix) -> StoredMatrix:
        return cls(whole.name, whole.layout, whole.cols, whole.rows, whole.codes, whole=whole)

    def part(self, first: int, count: int) -> Self:
        return replace(self, rows=count, first=self.first + first)

    def map(self) -> HostMatrix:
        return HostMatrix(self.whole.map().codes[:, self.first : self.first + self.rows].T.copy())


@dataclass(frozen=True, kw_only=True)
class EveryOtherRow(StoredMatrix):
    whole: StoredMatrix
    odd: int

    @classmethod
    def of(cls, whole: StoredMatrix, odd: int) -> StoredMatrix:
        rows = whole.rows // 2
        return cls(whole.name, whole.layout, rows, whole.cols, whole.codes, whole=whole, odd=odd)

    def part(self, first: int, count: int) -> Self:
        return replace(self, rows=count, whole=self.whole.part(2 * first, 2 * count))

    def map(self) -> HostMatrix:
        host = self.whole.map()
        arrays = {name: value for name, value in vars(host).items() if np.ndim(value)}
        taken: dict[str, Any] = {name: a[self.odd :: 2].copy() for name, a in arrays.items()}
        return replace(host, **taken)


@dataclass(frozen=True, kw_only=True)
class EveryOtherColumn(Tensor):
    whole: Tensor
    odd: int

    @classmethod
    def of(cls, whole: Tensor, odd: int) -> Tensor:
        shape = *whole.shape[:-1], whole.shape[-1] // 2
        return cls(whole.name, whole.dtype, shape, whole.path, whole.offset, whole=whole, odd=odd)

    def map_bits(self) -> NDArray[Any]:
        return self.whole.map_bits()[..., self.odd :: 2].copy()
