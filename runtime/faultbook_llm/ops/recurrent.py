"""What recurrent blocks share: their state, their short convolution, and a scan over heads."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from faultbook_errors import InvalidPagedKv, MissingCapability

from ..device import Buffer
from ..kernels.arguments import (
    CONVOLVED_CHANNELS,
    CONVOLVED_TOKENS,
    Convolve,
    Operand,
    RecurrentState,
    Watch,
)
from ..kernels.variants import Defines
from .kv_cache import Tokens
from .library import THREADS, Library, ceil_div, name_of, need

_PROMPTS_AT_ONCE = 4


class Recurrence(NamedTuple):
    """A layer's state for one sequence: its heads' matrices, then its convolution's last inputs."""

    channels: int
    taps: int
    matrices: int = 0

    @property
    def size(self) -> int:
        return self.matrices + (self.taps - 1) * self.channels


@dataclass(frozen=True)
class RecurrentLayer:
    """One layer's share of `slots`, each of whose rows is one state of all the layers."""

    slots: Buffer
    offset: int
    state: Recurrence

    def argument(self, tokens: Tokens, offset: int = 0) -> RecurrentState:
        return RecurrentState(
            data=self.slots.view(self.offset + offset, self.state.size - offset),
            positions=need(tokens.positions, tokens.count),
            sequences=need(tokens.sequences, tokens.count),
            inputs=tokens.inputs,  # type: ignore[arg-type]  # The launch refuses None.
            slot_stride=self.slots.shape[1],
            tokens=tokens.count,
        )


@dataclass(frozen=True)
class ScanHeads:
    """Each head of values has a matrix as its state, and shares its keys with some others."""

    keys: int
    values: int
    key_size: int
    value_size: int
    taps: int

    name: ClassVar[str]
    # A GPU keeps a row of a head's state in the registers of eight lanes.
    max_size: ClassVar[int]

    def __str__(self) -> str:
        return f"{self.values} {self.name} heads of {self.key_size} x {self.value_size}"

    def check(self) -> None:
        if self.values % self.keys:
            raise InvalidPagedKv.UnevenHeads(self.values, self.keys)
        if max(self.key_size, self.value_size) > self.max_size:
            raise MissingCapability.HeadSize(str(self), self.max_size)

    @property
    def defines(self) -> Defines:
        return ("KEY", self.key_size), ("VALUE", self.value_size)

    @property
    def width(self) -> int:
        return self.values * self.value_size

    @property
    def key_width(self) -> int:
        return self.keys * self.key_size

    @property
    def channels(self) -> int:
        return 2 * self.key_width + self.width

    @property
    def state(self) -> Recurrence:
        return Recurrence(self.channels, self.taps, self.width * self.key_size)

    def scan(self, library: Library, tokens: Tokens, arguments: object) -> None:
        """Launch a kernel that takes the heads' states through the tokens."""
        grid: tuple[int, ...] = tokens.count, self.values
        if library.cuda:
            runs = min(tokens.count, tokens.decoding + _PROMPTS_AT_ONCE)
            grid = runs, self.values, ceil_div(self.value_size, 8)
        library.launch(arguments, grid, name_of(type(arguments), self.defines), threads=64)


def from_column(rows: Buffer, column: int) -> Buffer:
    return rows.view(column, rows.size - column)


def convolve(
    library: Library,
    layer: RecurrentLayer,
    tokens: Tokens,
    rows: Buffer,
    weight: Buffer,
    bias: Buffer | None = None,
    *,
    column: int = 0,
    gates: tuple[int, int] | None = None,
    watch: Watch | None = None,
    next: Operand | None = None,
) -> Buffer:
    """Convolve the channels that start at `column` of the rows, and apply SiLU.

    With `gates`, there is no SiLU. The channels that start at its two columns then multiply the
    input and the result.
    """
    (channels, taps, matrices), count, stride = layer.state, tokens.count, rows.shape[1]
    need(rows, (count - 1) * stride + max((column, *(gates or ()))) + channels)
    out = library.work("convolved", (count, channels))
    arguments = Convolve(
        state=layer.argument(tokens, matrices),
        watch=watch,
        x=from_column(rows, column),
        by=gates and from_column(rows, gates[0]),
        gate=gates and from_column(rows, gates[1]),
        weight=need(weight, channels * taps),
        bias=bias and need(bias, channels),
        out=out,
        next=next,
        x_stride=stride,
        channels=channels,
        taps=taps,
    )
    tasks = ceil_div(count, CONVOLVED_TOKENS) * ceil_div(channels, CONVOLVED_CHANNELS)
    library.launch(arguments, (count, ceil_div(channels, 4 * THREADS)) if library.cuda else tasks)
    return out
