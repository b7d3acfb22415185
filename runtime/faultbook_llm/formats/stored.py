"""What every format provides: matrices that lie in files, and perhaps a way to write them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from numpy.typing import NDArray

from faultbook_errors import NOTE_SETTING_FILE, InvalidQuantizedTensor, MissingCapability

from ..checkpoint.config import Config
from ..checkpoint.shards import Tensors
from ..checkpoint.tensor import Tensor
from .layouts import HostMatrix, Layout
from .rounding import Floats, Inputs

# [out, in], or [experts, out, in] for a bank.
Shape = tuple[int, ...]


@dataclass(frozen=True)
class StoredMatrix:
    """Rows in a checkpoint's files. The rows of a bank's experts follow one another."""

    name: str
    layout: Layout
    rows: int
    cols: int
    codes: Tensor
    scales: Tensor | None = None
    biases: Tensor | None = None

    def part(self, first: int, count: int) -> Self:
        return replace(
            self,
            rows=count,
            codes=self.codes.rows(first, count),
            scales=self.scales and self.scales.rows(first, count),
            biases=self.biases and self.biases.rows(first, count),
        )

    def map(self) -> HostMatrix:
        """A format whose tensors are not yet in its layout repacks them here."""
        scales, biases = (part.map_bits() if part else None for part in (self.scales, self.biases))
        return HostMatrix(self.codes.map_bits(), scales, biases)


@dataclass(frozen=True, kw_only=True)
class Repacked(StoredMatrix):
    """Rows that are no plain slices of their tensors. `read(first, count)` gathers them."""

    read: Callable[[int, int], HostMatrix]
    first: int = 0

    def part(self, first: int, count: int) -> Self:
        return replace(self, rows=count, first=self.first + first)

    def map(self) -> HostMatrix:
        return self.read(self.first, self.rows)


class Format(ABC):
    # The layout of most matrices, if the config names this format in a way of its own.
    declared: Layout | None = None

    def __init__(self, config: Config) -> None:
        self.settings = config.section("quantization_config")

    @abstractmethod
    def matrix(self, tensors: Tensors, module: str, shape: Shape) -> StoredMatrix | None:
        """Take and check the module's tensors, unless they are not of this format."""


class Encoder(ABC):
    """Writes a format as its own library would. `Conversion` gives it dense rows."""

    layout: Layout
    # The `format` in the header of the safetensors file.
    library: ClassVar[str]
    packs_tables: ClassVar[bool]
    experts_in_banks: ClassVar[bool]

    def widened(self, extra_bits: int) -> Layout:
        """The layout for a matrix that deserves more bits, if the format has one."""
        return self.layout

    @abstractmethod
    def refusal(self) -> Exception:
        """The error for a model in which no matrix can be packed."""

    @abstractmethod
    def tensors(self, shape: Shape, dtype: str, layout: Layout) -> dict[str, tuple[str, Shape]]:
        """What a dense matrix becomes: types and shapes, by the last part of each name."""

    @abstractmethod
    def start(self, fused: Iterable[Floats]) -> dict[str, NDArray[Any]]:
        """Look over matrices that engines fuse, and give the tensors that all of them share."""

    @abstractmethod
    def encode(
        self, rows: Floats, dtype: str, layout: Layout, inputs: Inputs | None
    ) -> dict[str, NDArray[Any]]: ...

    @abstractmethod
    def config(
        self, read: Callable[..., dict[str, Any]], dense: list[str], layouts: dict[str, Layout]
    ) -> dict[str, Any]:
        """The new config.json. `read(older_spellings=...)` gives the model's own."""


def flat(shape: Shape) -> tuple[int, int]:
    return math.prod(shape[:-1]), shape[-1]


def shaped(tensor: Tensor, shape: Shape, last: int) -> Tensor:
    expected = (*shape[:-1], last)
    if tensor.shape != expected:
        raise tensor.blame(InvalidQuantizedTensor(tensor.name, expected, tensor.shape))
    return tensor


def take_present(tensors: Tensors, name: str) -> Tensor | None:
    return tensors.take(name) if name in tensors else None


def unsupported(config: Config, key: str) -> MissingCapability:
    error = MissingCapability.Quantization(config.name(key), repr(config.get(key)))
    error.add_note(NOTE_SETTING_FILE.format(path=config.path))
    return error
