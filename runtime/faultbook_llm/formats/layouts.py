"""The few layouts that kernels read. Every format hands its rows over in one of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidNvFp4, InvalidQuantizedGemv

from ..checkpoint.tensor import item_size, numpy_dtype

AFFINE_BITS = (2, 3, 4, 5, 6, 8)
AFFINE_GROUPS = (32, 64, 128)


@dataclass(frozen=True)
class HostMatrix:
    """Rows in host memory. Each row of `codes` is a little-endian bit stream."""

    codes: NDArray[Any]
    scales: NDArray[Any] | None = None
    biases: NDArray[Any] | None = None
    global_scale: float = 1.0


@dataclass(frozen=True)
class Layout(ABC):
    # Of the weights if they are dense, otherwise of the scales.
    dtype: str
    bits: int
    # Columns that share a scale.
    group: int

    packed = True
    has_biases = False
    has_global_scale = False

    @property
    @abstractmethod
    def defines(self) -> dict[str, object]:
        """The macros that make a kernel read this layout."""

    @abstractmethod
    def check(self, name: str, cols: int) -> None: ...

    @abstractmethod
    def decode(self, host: HostMatrix) -> NDArray[np.float64]:
        """The values that kernels must take the rows for."""

    def code_bytes(self, cols: int) -> int:
        return cols * self.bits // 8

    def scale_bytes(self, cols: int) -> int:
        """Of one row's scales, and as many again of its biases if it has any."""
        return cols // self.group * item_size(self.dtype) * self.packed

    def row_bytes(self, cols: int) -> int:
        return self.code_bytes(cols) + self.scale_bytes(cols) * (1 + self.has_biases)

    def _codes(self, host: HostMatrix) -> NDArray[np.intp]:
        stream = np.unpackbits(host.codes.view(np.uint8), axis=1, bitorder="little")
        return np.asarray(stream.reshape(len(stream), -1, self.bits) @ (1 << np.arange(self.bits)))

    def _per_column(self, per_group: NDArray[Any] | None) -> NDArray[np.float64]:
        values = np.asarray(per_group).view(numpy_dtype(self.dtype))
        return values.astype(np.float64).repeat(self.group, axis=1)


@dataclass(frozen=True)
class Dense(Layout):
    """Each code is a float."""

    bits: int = field(init=False)
    group: int = field(default=1, init=False)

    packed = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "bits", 8 * item_size(self.dtype))

    def __str__(self) -> str:
        return self.dtype

    @property
    def defines(self) -> dict[str, object]:
        return {"FORMAT": self.dtype}

    def check(self, name: str, cols: int) -> None:
        """Rows may have any length."""

    def decode(self, host: HostMatrix) -> NDArray[np.float64]:
        return self._per_column(host.codes)


@dataclass(frozen=True)
class Affine(Layout):
    """value = code * scale + bias"""

    dtype: str = field(default="BF16", kw_only=True)

    has_biases = True

    def __str__(self) -> str:
        return f"affine {self.bits}-bit, group {self.group}"

    @property
    def defines(self) -> dict[str, object]:
        return {"FORMAT": "AFFINE", "BITS": self.bits, "GROUP": self.group, "SCALES": self.dtype}

    def check(self, name: str, cols: int) -> None:
        if self.bits not in AFFINE_BITS:
            raise InvalidQuantizedGemv.Bits(name, self.bits, AFFINE_BITS)
        if self.group not in AFFINE_GROUPS:
            raise InvalidQuantizedGemv.GroupSize(name, self.group, AFFINE_GROUPS)
        if cols % self.group:
            raise InvalidQuantizedGemv.PartialGroup(name, cols, self.group)

    def decode(self, host: HostMatrix) -> NDArray[np.float64]:
        return self._codes(host) * self._per_column(host.scales) + self._per_column(host.biases)


@dataclass(frozen=True)
class Fp4(Layout):
    """value = the code as an E2M1 float * scale * global scale. Scales are finite and unsigned."""

    dtype: str = field(default="F8_E4M3", init=False)
    bits: int = field(default=4, init=False)
    group: int = field(default=16, init=False)

    has_global_scale = True

    def __str__(self) -> str:
        return "NVFP4"

    @property
    def defines(self) -> dict[str, object]:
        return {"FORMAT": "NVFP4", "BITS": self.bits, "GROUP": self.group, "SCALES": "F16"}

    def check(self, name: str, cols: int) -> None:
        if cols % self.group:
            raise InvalidNvFp4.PartialBlock(name, cols)

    def decode(self, host: HostMatrix) -> NDArray[np.float64]:
        levels = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()
        values: NDArray[np.float64] = levels[self._codes(host)]
        return values * self._per_column(host.scales) * host.global_scale
