"""A decoder's weights, by role, as they lie in a checkpoint's files."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ..checkpoint.tensor import Tensor
from ..formats.layouts import Layout
from ..formats.stored import StoredMatrix
from .spec import ModelSpec


@dataclass(frozen=True)
class Projection:
    """What becomes one matrix or bank on the device: its parts' rows, one after another."""

    parts: tuple[StoredMatrix, ...]
    biases: tuple[Tensor, ...] = ()
    count: int = 1
    gated: bool = False

    @property
    def layout(self) -> Layout:
        return self.parts[0].layout

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts) // self.count

    @property
    def cols(self) -> int:
        return self.parts[0].cols

    @property
    def nbytes(self) -> int:
        return self.count * self.rows * self.layout.row_bytes(self.cols)


@dataclass
class LayerWeights:
    # By role: qkv, output, router, gate_up and down. The first and gate_up have several
    # projections where their parts are stored in different ways and cannot be fused.
    projections: dict[str, list[Projection]] = field(default_factory=dict)
    # By role: attention, mlp, after_attention, after_mlp, q and k.
    norms: dict[str, Tensor] = field(default_factory=dict)

    @property
    def expert_block(self) -> str:
        """The module that holds the router and the experts."""
        return block_of(self.projections["router"][0].parts[0].name)


def block_of(router: str) -> str:
    return router.removesuffix(".layer").rpartition(".")[0]


@dataclass(frozen=True)
class Weights:
    embedding: Projection
    layers: list[LayerWeights]
    norm: Tensor
    # None when the embedding serves as the head.
    head: Projection | None

    def projections(self) -> Iterator[tuple[str, Projection]]:
        yield "embedding", self.embedding
        for layer in self.layers:
            yield from ((role, p) for role, some in layer.projections.items() for p in some)
        if self.head:
            yield "head", self.head

    def bytes_per_token(self, spec: ModelSpec) -> int:
        """What decoding one token must read: the chosen experts, and the head but no embedding."""
        chosen = spec.experts.top_k if spec.experts else 1
        layers = (p for role, p in self.projections() if role not in ("embedding", "head"))
        read = sum(p.nbytes // p.count * min(chosen, p.count) for p in layers)
        return read + (self.head or self.embedding).nbytes
