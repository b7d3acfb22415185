"""The ways in which a matrix can be stored, and a matrix that is stored in one of them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidNvFp4, InvalidQuantizedGemv

from .tensor import Tensor, item_size

AFFINE_BITS = (2, 3, 4, 5, 6, 8)
AFFINE_GROUPS = (32, 64, 128)


@dataclass(frozen=True)
class Storage:
    kind: Literal["dense", "affine", "nvfp4"]
    # Of the weights if they are dense, otherwise of the scales.
    dtype: str
    bits: int
    group: int

    @classmethod
    def dense(cls, dtype: str) -> Storage:
        return cls("dense", dtype, 8 * item_size(dtype), 1)

    @classmethod
    def affine(cls, bits: int, group: int, dtype: str = "BF16") -> Storage:
        return cls("affine", dtype, bits, group)

    @classmethod
    def nvfp4(cls) -> Storage:
        return cls("nvfp4", "F8_E4M3", 4, 16)

    def __str__(self) -> str:
        if self.kind == "affine":
            return f"affine {self.bits}-bit, group {self.group}"
        return "NVFP4" if self.kind == "nvfp4" else self.dtype

    def check(self, name: str, cols: int) -> None:
        if self.kind == "nvfp4" and cols % 16:
            raise InvalidNvFp4(f"{name} has {cols} columns, which do not make blocks of 16")
        if self.kind != "affine":
            return
        if self.bits not in AFFINE_BITS:
            raise InvalidQuantizedGemv(f"{name} has {self.bits} bits, not one of {AFFINE_BITS}")
        if self.group not in AFFINE_GROUPS:
            raise InvalidQuantizedGemv(f"{name} has groups of {self.group}, not {AFFINE_GROUPS}")
        if cols % self.group:
            raise InvalidQuantizedGemv(f"{name} has {cols} columns, not groups of {self.group}")

    def code_bytes(self, cols: int) -> int:
        return cols * self.bits // 8

    def scale_bytes(self, cols: int) -> int:
        """Of one row's scales. An affine row has as many bytes of biases again."""
        return 0 if self.kind == "dense" else cols // self.group * item_size(self.dtype)

    def row_bytes(self, cols: int) -> int:
        return self.code_bytes(cols) + self.scale_bytes(cols) * (2 if self.kind == "affine" else 1)


@dataclass(frozen=True)
class HostMatrix:
    """Rows in host memory, in a checkpoint's layout."""

    codes: NDArray[Any]
    scales: NDArray[Any] | None = None
    biases: NDArray[Any] | None = None
    global_scale: float = 1.0


@dataclass(frozen=True)
class StoredMatrix:
    """Rows in a checkpoint's files. The rows of a bank's experts follow one another."""

    name: str
    storage: Storage
    rows: int
    cols: int
    codes: Tensor
    scales: Tensor | None = None
    biases: Tensor | None = None
    global_scale: Tensor | None = None
    # compressed-tensors divides by the global scale, where ModelOpt multiplies.
    divides: bool = False

    def part(self, first: int, count: int) -> StoredMatrix:
        return replace(
            self,
            rows=count,
            codes=self.codes.rows(first, count),
            scales=self.scales and self.scales.rows(first, count),
            biases=self.biases and self.biases.rows(first, count),
        )

    def map(self) -> HostMatrix:
        scales = self.scales.map_bits() if self.scales else None
        # The kernels read a block scale as an unsigned, finite number.
        if self.storage.kind == "nvfp4" and self.scales and scales is not None:  # noqa: SIM102
            if scales.view(np.uint8).max(initial=0) >= 0x7F:
                raise self.scales.blame(InvalidNvFp4(f"{self.name} has a negative or NaN scale"))
        biases = self.biases.map_bits() if self.biases else None
        return HostMatrix(self.codes.map_bits(), scales, biases, self._global_scale())

    def _global_scale(self) -> float:
        if self.global_scale is None:
            return 1.0
        value = float(self.global_scale.map().reshape(-1)[0])
        if not (0 < value < np.inf or (value == 0 and not self.divides)):
            raise self.global_scale.blame(InvalidNvFp4(f"{self.name} has global scale {value}"))
        return 1 / value if self.divides else value
