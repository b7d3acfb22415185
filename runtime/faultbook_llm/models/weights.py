"""A stack's weights, by role: as they lie in a checkpoint's files, and on a device."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ..checkpoint.tensor import Tensor
from ..device import Buffer
from ..formats.layouts import Layout
from ..formats.stored import StoredMatrix
from ..ops.matrix import Matrix


@dataclass(frozen=True)
class Projection:
    """What becomes one matrix or bank on the device: its parts' rows, one after another."""

    parts: tuple[StoredMatrix, ...]
    biases: tuple[Tensor, ...] = ()
    count: int = 1
    gated: bool = False
    # How many of a bank's matrices one token reads.
    chosen: int = 1
    # The checkpoint's own matrices, if the parts take their rows in another order.
    sources: tuple[StoredMatrix, ...] = ()

    @property
    def name(self) -> str:
        return self.parts[0].name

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


class Vector(NamedTuple):
    tensor: Tensor
    # Added to each element.
    offset: float = 0.0


@dataclass
class Stored:
    """The weights of one layer, or those outside the layers."""

    # What their names start with.
    prefix: str
    # A role has several projections where its parts are stored in different ways.
    projections: dict[str, list[Projection]] = field(default_factory=dict)
    # Each is under its name, without the prefix.
    vectors: dict[str, Vector] = field(default_factory=dict)


class Loaded(NamedTuple):
    """The same on a device."""

    matrices: dict[str, list[Matrix]]
    vectors: dict[str, Buffer]


@dataclass(frozen=True)
class Weights:
    # There is no head if the embedding serves as one.
    outer: Stored
    layers: list[Stored]

    def projections(self) -> Iterator[tuple[str, Projection]]:
        for stored in (self.outer, *self.layers):
            yield from ((role, p) for role, some in stored.projections.items() for p in some)

    @property
    def parameters(self) -> int:
        return sum(p.count * p.rows * p.cols for _, p in self.projections())

    @property
    def bytes_per_token(self) -> int:
        """What decoding one token must read: the chosen experts, and the head but no embedding."""
        read = [p for role, p in self.projections() if not role.endswith("embedding")]
        tied = [] if "head" in self.outer.projections else self.outer.projections["embedding"]
        return sum(p.nbytes // p.count * p.chosen for p in read + tied)
