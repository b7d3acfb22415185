"""The feed-forward blocks."""

from dataclasses import dataclass

from ...device import Buffer
from ...kernels.arguments import Activation, Epilogue, Operand
from ...ops.experts import Routing
from ...ops.linear import Output
from ..config import StackConfig
from ..finder import Scope
from .block import Block, Residual


@dataclass(frozen=True)
class Mlp(Block):
    hidden: int
    inner: int
    activation: Activation
    # The modules, which both have a bias.
    up: str
    down: str

    reads = "up"

    def find(self, scope: Scope) -> None:
        scope.projection("up", {self.up: self.inner}, self.hidden, biased=True)
        scope.projection("down", {self.down: self.hidden}, self.inner, biased=True)

    def forward(self, x: Residual) -> None:
        (w,), inner, ready = x.matrices("up"), x.rows("inner", self.inner), x.operand("down")
        x.multiply(w, Output(inner, Epilogue.ACTIVATE, self.activation, next=ready, passing=True))
        x.finish("down", inner, ready)


@dataclass(frozen=True)
class GatedMlp(Block):
    hidden: int
    inner: int
    activation: Activation
    biased: bool = False
    module: str = "mlp"

    reads = "gate_up"

    @classmethod
    def read(
        cls, config: StackConfig, size: str = "intermediate_size", activation: str = "hidden_act"
    ) -> "GatedMlp":
        return cls(config.hidden, config.integer(size), config.activation(activation))

    def find(self, scope: Scope) -> None:
        rows = {f"{self.module}.{name}_proj": self.inner for name in ("gate", "up")}
        down = scope.first(f"{self.module}.down_proj", "shared_mlp.output_linear")
        if scope.has(both := scope.first(f"{self.module}.gate_up_proj", "shared_mlp.input_linear")):
            rows = {both: 2 * self.inner}
        scope.projection("gate_up", rows, self.hidden, self.biased, gated=True)
        scope.projection("down", {down: self.hidden}, self.inner, self.biased)

    def forward(self, x: Residual) -> None:
        x.finish("down", *gated(x, "gate_up", "down", self.activation))


def gated(
    x: Residual, role: str, down: str, activation: Activation, routing: Routing | None = None
) -> tuple[Buffer, Operand | None]:
    """The input of `down`. Gate and up are one matrix, unless they are stored in different ways."""
    each = routing.top_k if routing else 1
    inner, ready = x.rows("inner", x.weights.matrices[down][0].cols, each), x.operand(down, each)
    for w, epilogue in zip(x.matrices(role), (Epilogue.STORE, Epilogue.GATE), strict=False):
        x.multiply(w, Output(inner, epilogue, activation, next=ready, passing=w.gated), routing)
    return inner, ready
