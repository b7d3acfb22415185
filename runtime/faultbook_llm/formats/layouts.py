"""The few layouts that kernels read. Every format hands its rows over in one of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faultbook_errors import InvalidNvFp4, InvalidQuantizedGemv

from ..checkpoint.tensor import item_size, numpy_dtype

AFFINE_BITS = (2, 3, 4, 5, 6, 8)
GROUPS = (16, 32, 64, 128)
# MLX reads only these sizes of group, so `quantize` writes no others.
AFFINE_GROUPS = GROUPS[1:]
# The columns that share a scale, where each group has only a factor of its own.
FACTORED_COLS = 256


@dataclass(frozen=True)
class HostMatrix:
    """Rows in host memory. Arrays are C-contiguous, and only their bytes count, not their types.

    `codes` is [rows, cols * bits / 8] bytes. Each row is one little-endian bit stream, so with four
    bits the even column is in the low nibble. `scales` and `biases` are [rows, cols / group]
    elements of the layout's `dtype`, where it has them. `global_scale` is one number, or one for
    each row, and counts only where the layout `has_global_scale`.

    If `blocks` names a GGUF type, `codes` is rows of such blocks instead, with their scales inside.
    """

    codes: NDArray[Any]
    scales: NDArray[Any] | None = None
    biases: NDArray[Any] | None = None
    global_scale: float | NDArray[np.float32] = 1.0
    blocks: str = ""


@dataclass(frozen=True)
class Layout(ABC):
    # This is the type of the weights if they are dense, and otherwise that of the scales.
    dtype: str
    bits: int
    # Columns that share a scale.
    group: int
    # See `reordered`. It is here so that only matrices that share it compare equal, and are fused.
    order: bytes = field(default=b"", kw_only=True, repr=False)
    # If not zero, a group's scale is an integer of so many bits times a scale that FACTORED_COLS
    # columns share, and its bias likewise. The integers are signed if there are no biases.
    factor_bits: int = field(default=0, kw_only=True)

    packed = True
    has_global_scale = False

    @property
    def has_scales(self) -> bool:
        return self.packed

    @property
    def has_biases(self) -> bool:
        return False

    @property
    @abstractmethod
    def code_type(self) -> str:
        """What kernels call the codes: a `Type` of kernels/arguments.py."""

    @abstractmethod
    def _values(self, host: HostMatrix) -> NDArray[np.float64]: ...

    def reordered(self, columns: ArrayLike) -> Self:
        """The layout whose stored column j is the matrix's column `columns[j]`, a permutation.

        GPTQ's activation order is `argsort(g_idx, kind="stable")`, which brings groups together.
        """
        order = np.asarray(columns, np.int32)
        return replace(self, order=order.tobytes() if np.any(np.diff(order) != 1) else b"")

    def check(self, name: str, cols: int) -> None:
        if self.has_scales and self.group not in GROUPS:
            raise InvalidQuantizedGemv.GroupSize(name, self.group, GROUPS)
        if cols % self.group:
            raise InvalidQuantizedGemv.PartialGroup(name, cols, self.group)

    def decode(self, host: HostMatrix) -> NDArray[np.float64]:
        """The matrix that kernels must take the rows for."""
        values = self._values(host)
        if self.has_global_scale:
            values *= np.reshape(host.global_scale, (-1, 1))
        return values[:, np.frombuffer(self.order, np.int32).argsort()] if self.order else values

    def code_bytes(self, cols: int) -> int:
        return cols * self.bits // 8

    def scale_bytes(self, cols: int) -> int:
        """Of one row's scales, and as many again of its biases if it has any."""
        groups, size = cols // self.group, item_size(self.dtype)
        if self.factor_bits:
            return groups * self.factor_bits // 8 + cols // FACTORED_COLS * size
        return groups * size * self.has_scales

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
    def code_type(self) -> str:
        return self.dtype

    def _values(self, host: HostMatrix) -> NDArray[np.float64]:
        return self._per_column(host.codes)


@dataclass(frozen=True)
class Affine(Layout):
    """value = code * scale + bias, or if `symmetric`, (code - 2^(bits - 1)) * scale with no biases.

    Codes are unsigned. Scales may be negative, and are BF16, F16 or F32.
    """

    dtype: str = field(default="BF16", kw_only=True)
    symmetric: bool = field(default=False, kw_only=True)

    def __str__(self) -> str:
        kind = "symmetric" if self.symmetric else "affine"
        factors = f", {self.factor_bits}-bit scales" if self.factor_bits else ""
        reordered = ", reordered" if self.order else ""
        return f"{kind} {self.bits}-bit, group {self.group}{factors}{reordered}"

    @property
    def has_biases(self) -> bool:
        return not self.symmetric

    @property
    def code_type(self) -> str:
        return "AFFINE"

    def check(self, name: str, cols: int) -> None:
        if self.bits not in AFFINE_BITS:
            raise InvalidQuantizedGemv.Bits(name, self.bits, AFFINE_BITS)
        super().check(name, cols)

    def _values(self, host: HostMatrix) -> NDArray[np.float64]:
        if self.symmetric:
            return (self._codes(host) - (1 << self.bits - 1)) * self._per_column(host.scales)
        return self._codes(host) * self._per_column(host.scales) + self._per_column(host.biases)


@dataclass(frozen=True)
class Table(Layout):
    """value = levels[code] * scale, with four bits for a code"""

    bits: int = field(default=4, init=False)

    name: ClassVar[str]
    levels: ClassVar[tuple[float, ...]]

    def __str__(self) -> str:
        return self.name

    @property
    def code_type(self) -> str:
        return "E2M1" if self.levels == _E2M1 else self.name

    def _values(self, host: HostMatrix) -> NDArray[np.float64]:
        levels: NDArray[np.float64] = np.array(self.levels, np.float64)[self._codes(host)]
        return levels * self._per_column(host.scales)


_E2M1 = tuple(sign * size for sign in (1.0, -1.0) for size in (0, 0.5, 1, 1.5, 2, 3, 4, 6))


@dataclass(frozen=True)
class Fp4(Table):
    """NVFP4: E2M1 codes, finite and unsigned E4M3 scales, and a global scale."""

    dtype: str = field(default="F8_E4M3", init=False)
    group: int = field(default=16, init=False)

    name, levels = "NVFP4", _E2M1
    has_global_scale = True

    def check(self, name: str, cols: int) -> None:
        if cols % self.group:
            raise InvalidNvFp4.PartialBlock(name, cols)


@dataclass(frozen=True)
class MxFp4(Table):
    """E2M1 codes, and E8M0 scales: a byte b below 255 is 2^(b - 127). Kernels take 0 for zero."""

    dtype: str = field(default="U8", init=False)
    group: int = field(default=32, init=False)

    name, levels = "MXFP4", _E2M1

    def _per_column(self, per_group: NDArray[Any] | None) -> NDArray[np.float64]:
        return np.exp2(super()._per_column(per_group) - 127)


@dataclass(frozen=True)
class Iq4(Table):
    """The levels of GGUF's IQ4_NL and IQ4_XS, and F16 scales of either sign."""

    dtype: str = field(default="F16", init=False)
    group: int = field(default=32, init=False)

    name = "IQ4"
    levels = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)


@dataclass(frozen=True)
class Fp8(Layout):
    """value = the code as a finite E4M3 float * scale * global scale

    `Fp8()` has no `scales`: a tensor's or a row's is the global scale. `Fp8(128)`, or another of
    GROUPS, has F32 scales for each row, so a format repeats those of a block for all its rows.
    """

    dtype: str = field(default="F32", init=False)
    bits: int = field(default=8, init=False)
    group: int = 1

    has_global_scale = True

    def __str__(self) -> str:
        return "FP8" + f", group {self.group}" * self.has_scales

    @property
    def has_scales(self) -> bool:
        return self.group != 1

    @property
    def code_type(self) -> str:
        return "FP8"

    def _values(self, host: HostMatrix) -> NDArray[np.float64]:
        values = host.codes.view(numpy_dtype("F8_E4M3")).astype(np.float64)
        return values * self._per_column(host.scales) if self.has_scales else values
