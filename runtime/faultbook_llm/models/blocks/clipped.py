"""The blocks of Gemma 4's tower, in which each product may have bounds on its input and output."""

from dataclasses import dataclass
from typing import cast

from ...device import Buffer
from ...ops.linear import Output, linear
from ...ops.rows import Norm, rms_norm
from ...ops.vision import clip
from ..finder import Scope
from .attention import Attention
from .block import Block, Residual

_BOUNDS = ("input_min", "input_max", "output_min", "output_max")


def _find(scope: Scope, module: str, rows: int, cols: int, clipped: bool) -> None:
    scope.projection(module, {f"{module}.linear": rows}, cols)
    for bound in _BOUNDS if clipped else ():
        scope.vector(f"{module}.{bound}")


def _normalized(x: Residual) -> Buffer:
    """The bounds apply after the norm, so it cannot be left to the products."""
    norm = cast(Norm, x.norm)
    rows = x.rows("normalized", norm.weight.size)
    x.step.library.begin("norm", "F32", norm.weight.size)
    rms_norm(x.step.library, norm, x.step.hidden, rows, x.step.count)
    return rows


def _multiply(
    x: Residual,
    module: str,
    rows: Buffer,
    out: Buffer,
    stride: int | None = None,
    gate: Buffer | None = None,
) -> None:
    library, (w,) = x.step.library, x.matrices(module)
    least, most, low, high = (x.weights.vectors.get(f"{module}.{bound}") for bound in _BOUNDS)
    if least:
        clip(library, rows, least, most, rows := x.rows("clipped", w.cols))
    product = x.rows("unclipped", w.rows)
    linear(w, rows, Output(product), x.step.count)
    clip(library, product, low, high, out, stride, gate)


@dataclass(frozen=True)
class ClippedAttention(Attention):
    """It must have a norm on both sides."""

    clipped: bool = False

    reads = "self_attn.q_proj"

    @property
    def _widths(self) -> dict[str, int]:
        counts = self.heads.queries, self.heads.keys, self.heads.keys
        return {m: n * self.heads.size for m, n in zip(self.modules, counts, strict=False)}

    def find(self, scope: Scope) -> None:
        for module, width in self._widths.items():
            _find(scope, module, width, self.hidden, self.clipped)
        _find(scope, self.modules[-1], self.hidden, self._widths[self.reads], self.clipped)
        for norm in filter(None, (self.q_norm, self.k_norm)):
            norm.find(scope)

    def project(self, x: Residual) -> Buffer:
        rows, qkv, column = _normalized(x), x.rows("qkv", self.heads.qkv_width), 0
        for module, width in self._widths.items():
            _multiply(x, module, rows, qkv.view(column, qkv.size - column), self.heads.qkv_width)
            column += width
        return qkv

    def forward(self, x: Residual) -> None:
        _multiply(x, self.modules[-1], self.attend(x, self.project(x), None), x.out.buffer)


@dataclass(frozen=True)
class ClippedMlp(Block):
    """Gated by GELU. It must have a norm on both sides."""

    hidden: int
    inner: int
    clipped: bool

    reads = "mlp.gate_proj"

    def find(self, scope: Scope) -> None:
        _find(scope, "mlp.gate_proj", self.inner, self.hidden, self.clipped)
        _find(scope, "mlp.up_proj", self.inner, self.hidden, self.clipped)
        _find(scope, "mlp.down_proj", self.hidden, self.inner, self.clipped)

    def forward(self, x: Residual) -> None:
        rows, inner = _normalized(x), x.rows("inner", self.inner)
        _multiply(x, "mlp.gate_proj", rows, inner)
        _multiply(x, "mlp.up_proj", rows, inner, gate=inner)
        _multiply(x, "mlp.down_proj", inner, x.out.buffer)
