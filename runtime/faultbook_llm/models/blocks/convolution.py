"""LFM2's short convolution between two gates, whose state is its last few inputs."""

from dataclasses import dataclass

from ...ops.recurrent import Recurrence, convolve
from ..config import StackConfig
from ..finder import Scope
from .block import Block, Residual

_WEIGHT, _BIAS = "conv.conv.weight", "conv.conv.bias"


@dataclass(frozen=True)
class GatedConvolution(Block):
    hidden: int
    taps: int
    biased: bool

    reads = "convolution_input"
    watches = True

    @classmethod
    def read(cls, config: StackConfig) -> "GatedConvolution":
        taps = config.integer("conv_L_cache", 3, least=2)
        return cls(config.hidden, taps, config.flag("conv_bias"))

    def __str__(self) -> str:
        return f"{self.hidden} channels, {self.taps} taps"

    @property
    def state(self) -> Recurrence:
        return Recurrence(self.hidden, self.taps)

    def find(self, scope: Scope) -> None:
        hidden = self.hidden
        scope.projection("convolution_input", {"conv.in_proj": 3 * hidden}, hidden, self.biased)
        scope.projection("output", {"conv.out_proj": hidden}, hidden, self.biased)
        scope.vector(_WEIGHT, hidden, 1, self.taps)
        if self.biased:
            scope.vector(_BIAS, hidden)

    def forward(self, x: Residual) -> None:
        step, vectors = x.step, x.weights.vectors
        projected, ready = x.project("convolution_input"), x.operand("output")
        step.library.begin("convolution", "F32 state", self)
        out = convolve(
            step.library,
            step.states.recurrent[step.layer],
            step.tokens,
            projected,
            vectors[_WEIGHT],
            vectors.get(_BIAS),
            column=2 * self.hidden,
            gates=(0, self.hidden),
            watch=step.watch,
            next=ready,
        )
        x.finish("output", out, ready)
