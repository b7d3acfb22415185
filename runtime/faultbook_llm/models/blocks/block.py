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
    weight_name: str
    size: int
    epsilon: float
    # This is added to each stored weight. Gemma stores its weights less one.
    offset: float

    @classmethod
    def read(cls, config: StackConfig, module: str, size: int | None = None) -> "RmsNorm":
        return cls(f"{module}.weight", size or config.hidden, config.epsilon, config.norm_offset)

    def find(self, scope: Scope) -> None:
        scope.vector(self.weight_name, self.size, offset=self.offset)

    def loaded(self, weights: Loaded) -> Norm:
        return Norm(weights.vectors[self.weight_name], self.epsilon)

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
    # How many rows `hidden` has. Each token has one, until only those in `outputs` go on.
    count: int
    outputs: Buffer | None = None
    layer: int = 0
    # Kernels use this to tell the host that the layer's input is not finite.
    watch: Watch | None = None
    # In some families, the embedding gives each layer an input of its own.
    layer_inputs: Buffer | None = None


@dataclass(frozen=True)
class Residual:
    """What a block works with: the residual stream, its weights, and where its result goes.

    The block reads the stream through `norm`. A *role*, such as "qkv", names some of its matrices.
    """

    step: Pass
    weights: Loaded
    norm: Norm | None
    # The normalized rows, if the kernel before has left them ready for a GPU's product.
    ready: Operand | None
    out: Output
    # The stream after a LayerNorm. Unlike `norm`, a product cannot apply that as it goes.
    normalized: Buffer | None = None

    def rows(self, purpose: str, cols: int, each: int = 1) -> Buffer:
        """A scratch buffer with `each` rows for each token."""
        return self.step.library.work(purpose, (self.step.count * each, cols))

    def operand(self, role: str, each: int = 1) -> Operand | None:
        """Where a kernel can leave its result in the form that the role's GPU product reads."""
        return operand(self.weights.matrices[role][0], self.step.count * each)

    def matrices(self, role: str) -> Iterator[Matrix]:
        """The role's matrices. Each starts an entry in the plan as it is taken."""
        for w in self.weights.matrices[role]:
            self.step.library.begin(role, w.layout, w.geometry)
            yield w

    def multiply(self, w: Matrix, out: Output, routing: Routing | None = None) -> None:
        """Multiply the normalized stream by one matrix."""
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
        """Multiply `x` by the role's one matrix, to give the block's result."""
        (w,) = self.matrices(role)
        linear(w, x, self.out, self.step.count, ready=ready)


class Block(ABC):
    """A part of a layer, such as attention or an MLP. It holds settings, and no weights."""

    # The role of the first matrix that it multiplies the stream by.
    reads: ClassVar[str]
    # Whether its kernels report an input that is not finite, through `Pass.watch`.
    watches: ClassVar[bool] = False

    @property
    def state(self) -> State | None:
        """What it keeps of a sequence from step to step. Only a layer's first block may."""
        return None

    @abstractmethod
    def find(self, scope: Scope) -> None:
        """Name the tensors that it needs from the checkpoint, with their shapes."""

    def measure(self, x: Residual) -> None:  # noqa: B027
        """Learn what it needs of its weights at load. The stream holds `ranges.probes`."""

    @abstractmethod
    def forward(self, x: Residual) -> None:
        """Queue its kernels for one step."""
