"""Mamba-2, whose state is a matrix for each head, however long the sequence."""

from dataclasses import dataclass

import numpy as np

from faultbook_errors import InvalidValue

from ...ops.mamba import MambaHeads, mamba
from ...ops.recurrent import Recurrence
from ..config import StackConfig
from ..finder import Scope
from .block import Block, Residual, RmsNorm

_NO_LIMIT = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Mamba(Block):
    hidden: int
    heads: MambaHeads
    module: str
    norm: RmsNorm
    biased: bool
    convolution_bias: bool
    # The least time step, and the greatest.
    step_limits: tuple[float, float]

    reads = "mamba_input"
    watches = True

    @classmethod
    def read(
        cls, config: StackConfig, heads: MambaHeads, module: str, biases: tuple[str, str]
    ) -> "Mamba":
        """`biases` are the keys that give the projections and the convolution theirs."""
        with config.problems.collect():
            heads.check()
        norm = RmsNorm.read(config, f"{module}.norm", heads.width)
        flags = config.flag(biases[0]), config.flag(biases[1], True)
        return cls(config.hidden, heads, module, norm, *flags, _step_limits(config))

    def __str__(self) -> str:
        return str(self.heads)

    @property
    def state(self) -> Recurrence:
        return self.heads.state

    def find(self, scope: Scope) -> None:
        heads, at = self.heads, self.module
        rows = heads.width + heads.channels + heads.values
        scope.projection("mamba_input", {f"{at}.in_proj": rows}, self.hidden, self.biased)
        scope.projection("output", {f"{at}.out_proj": self.hidden}, heads.width, self.biased)
        scope.vector(f"{at}.conv1d.weight", heads.channels, 1, heads.taps)
        if self.convolution_bias:
            scope.vector(f"{at}.conv1d.bias", heads.channels)
        for name in "A_log", "dt_bias", "D":
            scope.vector(f"{at}.{name}", heads.values)
        self.norm.find(scope)

    def forward(self, x: Residual) -> None:
        step, vectors, at = x.step, x.weights.vectors, self.module
        projected, out = x.project("mamba_input"), x.rows("attended", self.heads.width)
        ready = x.operand("output")
        step.library.begin("selective scan", "F32 state", self)
        mamba(
            step.library,
            self.heads,
            step.states.recurrent[step.layer],
            step.tokens,
            projected,
            out,
            convolution=vectors[f"{at}.conv1d.weight"],
            bias=vectors.get(f"{at}.conv1d.bias"),
            a_log=vectors[f"{at}.A_log"],
            dt_bias=vectors[f"{at}.dt_bias"],
            skip=vectors[f"{at}.D"],
            step_limits=self.step_limits,
            norm=self.norm.loaded(x.weights),
            watch=step.watch,
            next=ready,
        )
        x.finish("output", out, ready)


def _step_limits(config: StackConfig) -> tuple[float, float]:
    key = config.spelling("mamba_dt_limit", "time_step_limit")
    match config.get(key):
        case None:
            return 0.0, _NO_LIMIT
        # transformers 5 spells infinity as an object, and some tools write it as a null.
        case [int() | float() as least, {"__float__": "Infinity"} | None] if 0 <= least < _NO_LIMIT:
            return least, _NO_LIMIT
        case [int() | float() as least, int() | float() as most] if 0 <= least <= most:
            return min(least, _NO_LIMIT), min(most, _NO_LIMIT)
    raise config.invalid(key, InvalidValue.Bounds)
