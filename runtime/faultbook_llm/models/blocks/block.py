"""What a block must provide, and what it is given in a step."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from ...device import Buffer
from ...kernels.arguments import Operand, Watch
from ...ops.experts import Routing
from ...ops.kv_cache import Tokens
from ...ops.library import Library
from ...ops.linear import Output, linear, operand
from ...ops.matrix import Matrix
from ...ops.rotary import Angles
from ...ops.rows import Norm, layer_norm, rms_norm
from ..config import StackConfig
from ..finder import Scope
from ..state import State, States
from ..weights import Loaded


class RmsNorm(NamedTuple):
    # Of its tensor.
    name: str
    size: int
    epsilon: float
    offset: float

    @classmethod
    def read(cls, config: StackConfig, module: str, size: int | None = None) -> "RmsNorm":
        return cls(f"{module}.weight", size or config.hidden, config.epsilon, config.norm_offset)

    def find(self, scope: Scope) -> None:
        scope.vector(self.name, self.size, offset=self.offset)

    def loaded(self, weights: Loaded) -> Norm:
        return Norm(weights.vectors[self.name], self.epsilon)

    def apply(self, library: Library, weights: Loaded, x: Buffer, out: Buffer, rows: int) -> None:
        library.begin("norm", "F32", self.size)
        rms_norm(library, self.loaded(weights), x, out, rows)


class LayerNorm(NamedTuple):
    module: str
    size: int
    epsilon: float

    def find(self, scope: Scope) -> None:
        # The first BERT checkpoints have TensorFlow's names.
        scope.vector(f"{self.module}.weight", self.size, alias=f"{self.module}.gamma")
        scope.vector(f"{self.module}.bias", self.size, alias=f"{self.module}.beta")

    def apply(self, library: Library, weights: Loaded, x: Buffer, out: Buffer, rows: int) -> None:
        library.begin("norm", "F32", self.size)
        weight, bias = (weights.vectors[f"{self.module}.{name}"] for name in ("weight", "bias"))
        layer_norm(library, Norm(weight, self.epsilon), bias, x, out, rows)


@dataclass
class Pass:
    """One step on its way through the layers."""

    library: Library
    tokens: Tokens
    states: States
    angles: Mapping[Hashable, Angles]
    hidden: Buffer
    # The rows of `hidden`: one for each token, until only those in `outputs` go on.
    count: int
    outputs: Buffer | None = None
    # The layer that it has reached, and what tells the host if that one's input is not finite.
    layer: int = 0
    watch: Watch | None = None
    # What the embedding gives each layer of its own, in families that have that.
    layer_inputs: Buffer | None = None


@dataclass(frozen=True)
class Residual:
    """A block's input (the residual stream, through `norm`), its weights and its `out`."""

    step: Pass
    weights: Loaded
    norm: Norm | None
    # The normalized rows, if the kernel before has left them ready for a GPU's product.
    ready: Operand | None
    out: Output
    # The stream after a LayerNorm. Unlike `norm`, a product cannot apply that as it goes.
    normalized: Buffer | None = None

    def rows(self, purpose: str, cols: int, each: int = 1) -> Buffer:
        return self.step.library.work(purpose, (self.step.count * each, cols))

    def operand(self, role: str, each: int = 1) -> Operand | None:
        return operand(self.weights.matrices[role][0], self.step.count * each)

    def matrices(self, role: str) -> Iterator[Matrix]:
        for w in self.weights.matrices[role]:
            self.step.library.begin(role, w.layout, w.geometry)
            yield w

    def multiply(self, w: Matrix, out: Output, routing: Routing | None = None) -> None:
        x, count = self.normalized or self.step.hidden, self.step.count
        linear(w, x, out, count, norm=self.norm, ready=self.ready, routing=routing, spread=True)

    def project(self, role: str, multiplier: float = 1.0) -> Buffer:
        """The stream's products with the role's matrices, side by side."""
        width = sum(w.rows for w in self.weights.matrices[role])
        rows, column = self.rows(role, width), 0
        for w in self.matrices(role):
            part = rows.view(column, rows.size - column)
            self.multiply(w, Output(part, multiplier=multiplier, stride=width))
            column += w.rows
        return rows

    def finish(self, role: str, x: Buffer, ready: Operand | None = None) -> None:
        """The block's last product."""
        (w,) = self.matrices(role)
        linear(w, x, self.out, self.step.count, ready=ready)


class Block(ABC):
    # The role of the first matrix that it multiplies the stream by.
    reads: ClassVar[str]

    @property
    def state(self) -> State | None:
        """What it keeps of a sequence from step to step. Only a layer's first block may."""
        return None

    @abstractmethod
    def find(self, scope: Scope) -> None: ...

    def measure(self, x: Residual) -> None:  # noqa: B027
        """Learn what it needs of its weights at load. The stream holds `ranges.probes`."""

    @abstractmethod
    def forward(self, x: Residual) -> None: ...
