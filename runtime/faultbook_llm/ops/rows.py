"""Element-wise operations on rows of activations."""

from dataclasses import dataclass

import numpy as np

from faultbook_errors import InvalidDecoderKernel, InvalidTensorConversion, UnsupportedDType

from ..checkpoint.tensor import FLOATS, item_size
from ..device import Buffer
from .library import KernelName, Library, ceil_div, need

RMS_NORM = KernelName("rows", "rms_norm")
GATHER = KernelName("rows", "gather")
_CAST_ROW = 4096


def check_epsilon(epsilon: float) -> None:
    if not 0 < np.float32(epsilon) < np.inf:
        raise InvalidDecoderKernel(f"a norm's epsilon must be above zero, but is {epsilon}")


@dataclass(frozen=True)
class Norm:
    weight: Buffer
    epsilon: float

    def __post_init__(self) -> None:
        check_epsilon(self.epsilon)

    def weight_for(self, cols: int) -> Buffer:
        if self.weight.size != cols:
            raise InvalidDecoderKernel(f"a norm has {self.weight.size} weights for {cols} columns")
        return need(self.weight, cols)


def rms_norm(
    library: Library, norm: Norm, x: Buffer, out: Buffer, tokens: int, *, accumulate: bool = False
) -> None:
    cols = norm.weight.size
    operands = need(x, tokens * cols), norm.weight_for(cols), need(out, tokens * cols).allocate()
    library.launch(RMS_NORM, (*operands, cols, accumulate, norm.epsilon), tokens)


def gather(library: Library, x: Buffer, rows: Buffer, out: Buffer, count: int) -> None:
    """out[i] = x[rows[i]]. The row numbers must have been checked on the host."""
    cols = x.shape[-1]
    operands = need(x, cols), need(rows, count, np.int32), need(out, count * cols).allocate()
    library.launch(GATHER, (*operands, cols), count)


def cast(library: Library, source: Buffer, dtype: str, out: Buffer, offset: float = 0.0) -> None:
    """out = float32(source) + offset, where the source's bits are BF16, F16 or F32."""
    if dtype not in FLOATS or source.dtype.itemsize != item_size(dtype):
        raise UnsupportedDType(f"{dtype} in elements of {source.dtype}")
    if source.size != out.size:
        raise InvalidTensorConversion(source.size, out.size)
    arguments = source, need(out, source.size).allocate(), source.size, offset
    name = KernelName("rows", f"cast_{dtype.lower()}")
    library.launch(name, arguments, ceil_div(source.size, _CAST_ROW))
