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
    """down(activation(up(x)))"""

    hidden: int
    inner: int
    activation: Activation
    # The checkpoint's names for the two projections.
    up: str
    down: str
    biased: bool = True

    reads = "up"

    def find(self, scope: Scope) -> None:
        scope.projection("up", {self.up: self.inner}, self.hidden, self.biased)
        scope.projection("down", {self.down: self.hidden}, self.inner, self.biased)

    def forward(self, x: Residual) -> None:
        x.finish("down", *activated(x, "up", "down", self.activation))


@dataclass(frozen=True)
class GatedMlp(Block):
    """down(activation(gate(x)) * up(x))"""

    hidden: int
    inner: int
    activation: Activation
    biased: bool = False
    module: str = "mlp"
    names: tuple[str, str, str] = ("gate_proj", "up_proj", "down_proj")

    reads = "gate_up"

    @classmethod
    def read(
        cls, config: StackConfig, size: str = "intermediate_size", activation: str = "hidden_act"
    ) -> "GatedMlp":
        return cls(config.hidden, config.integer(size), config.activation(activation))

    def find(self, scope: Scope) -> None:
        gate, up, down = (f"{self.module}.{name}" for name in self.names)
        rows = {gate: self.inner, up: self.inner}
        # Some families store the gate and up as one tensor, and Granite 4 has names of its own.
        fused = scope.first(f"{self.module}.gate_up_proj", "shared_mlp.input_linear")
        down = scope.first(down, "shared_mlp.output_linear")
        if scope.has(fused):
            rows = {fused: 2 * self.inner}
        scope.projection("gate_up", rows, self.hidden, self.biased, gated=True)
        scope.projection("down", {down: self.hidden}, self.inner, self.biased)

    def forward(self, x: Residual) -> None:
        x.finish("down", *activated(x, "gate_up", "down", self.activation))


def activated(
    x: Residual, role: str, down: str, activation: Activation, routing: Routing | None = None
) -> tuple[Buffer, Operand | None]:
    """The first half of an MLP. Gives the rows that `down` multiplies, and a GPU's copy of them."""
    each = routing.top_k if routing else 1
    inner, ready = x.rows("inner", x.weights.matrices[down][0].cols, each), x.operand(down, each)
    first, *others = x.weights.matrices[role]
    if others:
        # A gate that is stored in another format than up is a matrix of its own, and comes first.
        epilogues = [Epilogue.STORE, Epilogue.GATE]
    else:
        epilogues = [Epilogue.STORE if first.gated else Epilogue.ACTIVATE]
    for w, epilogue in zip(x.matrices(role), epilogues, strict=True):
        x.multiply(w, Output(inner, epilogue, activation, next=ready, passing=not others), routing)
    return inner, ready
