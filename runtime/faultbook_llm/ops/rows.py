"""Element-wise operations on rows of activations."""

from dataclasses import dataclass

import numpy as np

from faultbook_errors import InvalidDecoderKernel, InvalidTensorConversion, UnsupportedDType

from ..checkpoint.tensor import FLOATS, item_size
from ..device import Buffer
from ..kernels.arguments import (
    CAST_ROW,
    Cast,
    Gather,
    LayerNorm,
    Multiply,
    Operand,
    Pool,
    RmsNorm,
    SoftCap,
    Type,
)
from .library import THREADS, Library, ceil_div, need


def check_epsilon(epsilon: float) -> None:
    if not 0 < np.float32(epsilon) < np.inf:
        raise InvalidDecoderKernel.Epsilon(epsilon)


@dataclass(frozen=True)
class Norm:
    weight: Buffer
    epsilon: float

    def __post_init__(self) -> None:
        check_epsilon(self.epsilon)

    def weight_for(self, cols: int) -> Buffer:
        if self.weight.size != cols:
            raise InvalidDecoderKernel.NormWidth(self.weight.size, cols)
        return self.weight


def rms_norm(
    library: Library,
    norm: Norm,
    x: Buffer,
    out: Buffer,
    tokens: int,
    *,
    accumulate: bool = False,
    scale: Buffer | None = None,
    next: Operand | None = None,
) -> None:
    cols = norm.weight.size
    arguments = RmsNorm(
        x=need(x, tokens * cols),
        weight=norm.weight,
        out=need(out, tokens * cols),
        next=next,
        scale=scale and need(scale, 1),
        cols=cols,
        accumulate=accumulate,
        epsilon=norm.epsilon,
    )
    library.launch(arguments, tokens)


def layer_norm(
    library: Library, norm: Norm, bias: Buffer, x: Buffer, out: Buffer, tokens: int
) -> None:
    """`out` may be `x`."""
    cols = norm.weight.size
    need(bias, cols), need(x, tokens * cols), need(out, tokens * cols)
    arguments = LayerNorm(
        x=x, weight=norm.weight, bias=bias, out=out, cols=cols, epsilon=norm.epsilon
    )
    library.launch(arguments, tokens)


def pool(library: Library, x: Buffer, spans: Buffer, out: Buffer, count: int) -> None:
    """out[i] = the mean of x[spans[i, 0] : spans[i, 1]], which the host must have checked."""
    cols = x.shape[-1]
    need(spans, 2 * count), need(out, count * cols)
    library.launch(Pool(x=x, spans=spans, out=out, cols=cols), count)


def multiply(
    library: Library, x: Buffer, by: Buffer, column: int, rows: Buffer | None, next: Operand | None
) -> None:
    """x[i] *= by[rows[i], column:]. The row numbers must have been checked on the host."""
    (count, cols), stride = x.shape, by.shape[1]
    need(by, (0 if rows else count - 1) * stride + column + cols)
    part, rows = by.view(column, by.size - column), rows and need(rows, count)
    arguments = Multiply(x=x, by=part, rows=rows, next=next, cols=cols, by_stride=stride)
    library.launch(arguments, (count, ceil_div(cols, 4 * THREADS)) if library.cuda else count)


def soft_cap(library: Library, x: Buffer, count: int, cap: float) -> None:
    library.launch(SoftCap(x=need(x, count), count=count, cap=cap), ceil_div(count, CAST_ROW))


def gather(library: Library, x: Buffer, rows: Buffer, out: Buffer, count: int) -> None:
    """out[i] = x[rows[i]]. The row numbers must have been checked on the host."""
    cols = x.shape[-1]
    need(x, cols), need(rows, count), need(out, count * cols)
    library.launch(Gather(x=x, rows=rows, out=out, cols=cols), count)


def cast(library: Library, source: Buffer, dtype: str, out: Buffer, offset: float = 0.0) -> None:
    """out = float32(source) + offset, where the source's bits are BF16, F16 or F32."""
    if dtype not in FLOATS or source.dtype.itemsize != item_size(dtype):
        raise UnsupportedDType.InElements(dtype, str(source.dtype))
    if source.size != out.size:
        raise InvalidTensorConversion(source.size, out.size)
    arguments = Cast(source=source, out=out, type=Type[dtype], count=source.size, offset=offset)
    library.launch(arguments, ceil_div(source.size, CAST_ROW))
