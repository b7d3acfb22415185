"""Finds weights among a checkpoint's tensors and checks their shapes, without reading them."""

from dataclasses import dataclass, replace
from pathlib import Path

from faultbook_errors import InvalidLinearWeight

from ..checkpoint.shards import Tensors
from ..checkpoint.tensor import FLOATS, Tensor
from ..formats.layouts import Dense, Layout
from ..formats.recognize import Formats
from ..formats.stored import StoredMatrix, flat
from .problems import Problems
from .weights import Projection, Stored, Vector


class Finder:
    """Takes tensors by their whole names."""

    def __init__(self, tensors: Tensors, formats: Formats) -> None:
        self.tensors = tensors
        self._formats = formats
        # What the names of tensors start with that may be left over.
        self.discarded: set[str] = set()

    def has(self, module: str) -> bool:
        return self._formats.has(self.tensors, module)

    def holds(self, name: str) -> bool:
        return name in self.tensors

    def matrix(self, module: str, *shape: int) -> StoredMatrix:
        return self._formats.matrix(self.tensors, module, *shape)

    def vector(self, name: str, *shape: int) -> Tensor:
        tensor = self.tensors.take(name).expect(*FLOATS)
        if tensor.shape != shape:
            raise tensor.blame(InvalidLinearWeight(name, shape, tensor.shape))
        return tensor

    def fused(
        self, rows: dict[str, int], cols: int, *, biased: bool = False, gated: bool = False
    ) -> list[Projection]:
        """One projection for all the modules if they are stored alike, or else one for each."""
        parts = tuple(self.matrix(module, count, cols) for module, count in rows.items())
        biases = tuple(self.vector(f"{m}.bias", count) for m, count in rows.items() if biased)
        if len({part.layout for part in parts}) == 1:
            return [Projection(parts, biases, gated=gated)]
        return [Projection((part,), biases[i : i + 1]) for i, part in enumerate(parts)]


class Estimate(Finder):
    """Finds whatever is asked for, so that a model can be planned before it is downloaded."""

    def __init__(self, dense: Dense, declared: Layout | None) -> None:
        self._dense, self._usual = dense, declared or dense
        self.discarded = set()

    def has(self, module: str) -> bool:
        return False

    def holds(self, name: str) -> bool:
        return False

    def matrix(self, module: str, *shape: int) -> StoredMatrix:
        # Some formats leave the embedding and the head dense, so this gives a lower bound.
        layout = self._dense if shape[-1] % self._usual.group else self._usual
        return StoredMatrix(module, layout, *flat(shape), self.vector(module, *shape))

    def vector(self, name: str, *shape: int) -> Tensor:
        return Tensor(name, self._dense.dtype, shape, Path(), 0)


@dataclass(frozen=True)
class Scope:
    """Where a block looks for its tensors, and puts them. Its names come after the prefix."""

    finder: Finder
    found: Stored
    problems: Problems

    def within(self, prefix: str) -> "Scope":
        return replace(self, found=Stored(self.name(prefix)))

    def root(self) -> "Scope":
        """For tensors whose names lack the prefix. Their matrices join this scope's."""
        return replace(self, found=Stored("", self.found.projections))

    def name(self, module: str) -> str:
        return self.found.prefix + module

    def has(self, module: str) -> bool:
        return self.finder.has(self.name(module))

    def first(self, *modules: str) -> str:
        return next(filter(self.has, modules), modules[0])

    def projection(
        self, role: str, rows: dict[str, int], cols: int, biased: bool = False, gated: bool = False
    ) -> None:
        """`rows` gives the modules whose rows follow one another, and how many each has."""
        with self.problems.collect():
            named = {self.name(module): count for module, count in rows.items()}
            found = self.finder.fused(named, cols, biased=biased, gated=gated)
            self.found.projections[role] = found

    def vector(self, name: str, *shape: int, offset: float = 0.0, alias: str = "") -> None:
        stored = self.name(alias if alias and self.finder.holds(self.name(alias)) else name)
        with self.problems.collect():
            self.found.vectors[name] = Vector(self.finder.vector(stored, *shape), offset)

    def discard(self, *prefixes: str) -> None:
        self.finder.discarded.update(map(self.name, prefixes))
