"""What vision towers need beyond a decoder's operations. Each takes `x` as [rows, cols]."""

from ..device import Buffer
from ..kernels.arguments import Blend, Clip, Standardize
from .library import Library, need


def clip(
    library: Library,
    x: Buffer,
    low: Buffer | None,
    high: Buffer | None,
    out: Buffer,
    stride: int | None = None,
    gate: Buffer | None = None,
) -> None:
    """out = x within its bounds, times GELU of any `gate`. `stride` is that of out's rows."""
    rows, cols = x.shape
    stride = stride or cols
    arguments = Clip(
        x=x,
        low=low and need(low, 1),
        high=high and need(high, 1),
        gate=gate and need(gate, x.size),
        out=need(out, (rows - 1) * stride + cols),
        cols=cols,
        out_stride=stride,
    )
    library.launch(arguments, rows)


def blend(library: Library, x: Buffer, weights: Buffer, out: Buffer) -> None:
    """out[i] += weights[i] * x[i]"""
    rows, cols = x.shape
    library.launch(Blend(x=x, weights=need(weights, rows), out=need(out, x.size), cols=cols), rows)


def standardize(
    library: Library, x: Buffer, multiplier: float, bias: Buffer, scale: Buffer
) -> None:
    """x = (x * multiplier - bias) * scale"""
    rows, cols = x.shape
    need(bias, cols), need(scale, cols)
    library.launch(Standardize(x=x, bias=bias, scale=scale, cols=cols, multiplier=multiplier), rows)
