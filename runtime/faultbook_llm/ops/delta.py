"""The recurrent part of a gated delta layer: a short convolution, and then the delta rule."""

from dataclasses import dataclass

from faultbook_errors import InvalidPagedKv, MissingCapability

from ..device import Buffer
from ..kernels.arguments import Convolve, DeltaRule, Operand, RecurrentState, Watch
from ..kernels.variants import Defines
from .kv_cache import Tokens
from .library import THREADS, Library, ceil_div, name_of, need
from .rows import Norm

# A GPU keeps a row of a head's state in the registers of eight lanes.
MAX_SIZE = 128
_PROMPTS_AT_ONCE = 4


@dataclass(frozen=True)
class DeltaHeads:
    keys: int
    values: int
    key_size: int
    value_size: int
    taps: int

    def __str__(self) -> str:
        return f"{self.values} delta heads of {self.key_size} x {self.value_size}"

    def check(self) -> None:
        if self.values % self.keys:
            raise InvalidPagedKv.UnevenHeads(self.values, self.keys)
        if max(self.key_size, self.value_size) > MAX_SIZE:
            raise MissingCapability.HeadSize(str(self), MAX_SIZE)

    @property
    def defines(self) -> Defines:
        return ("KEY", self.key_size), ("VALUE", self.value_size)

    @property
    def width(self) -> int:
        return self.values * self.value_size

    @property
    def channels(self) -> int:
        return 2 * self.keys * self.key_size + self.width

    @property
    def state_size(self) -> int:
        return self.width * self.key_size + (self.taps - 1) * self.channels


@dataclass(frozen=True)
class RecurrentLayer:
    """One layer's share of `slots`, each of whose rows is one state of all the layers."""

    slots: Buffer
    offset: int
    heads: DeltaHeads

    def argument(self, tokens: Tokens, offset: int) -> RecurrentState:
        return RecurrentState(
            data=self.slots.view(self.offset + offset, self.heads.state_size - offset),
            positions=need(tokens.positions, tokens.count),
            sequences=need(tokens.sequences, tokens.count),
            inputs=tokens.inputs,  # type: ignore[arg-type]  # The launch refuses None.
            slot_stride=self.slots.shape[1],
            tokens=tokens.count,
        )


def gated_delta(
    library: Library,
    layer: RecurrentLayer,
    tokens: Tokens,
    x: Buffer,
    out: Buffer,
    *,
    convolution: Buffer,
    a_log: Buffer,
    dt_bias: Buffer,
    norm: Norm,
    watch: Watch | None = None,
    next: Operand | None = None,
) -> None:
    """A row of x is the channels of queries, keys and values, and then DeltaRule's `gates`."""
    heads, count = layer.heads, tokens.count
    stride = heads.channels + heads.width + 2 * heads.values
    convolved = library.work("convolved", (count, heads.channels))
    convolve = Convolve(
        state=layer.argument(tokens, heads.width * heads.key_size),
        watch=watch,
        x=need(x, count * stride),
        weight=need(convolution, heads.channels * heads.taps),
        out=convolved,
        x_stride=stride,
        channels=heads.channels,
        taps=heads.taps,
    )
    grid = (count, ceil_div(heads.channels, THREADS)) if library.cuda else count
    library.launch(convolve, grid, name_of(Convolve, heads.defines))
    rule = DeltaRule(
        state=layer.argument(tokens, 0),
        qkv=convolved,
        gates=x.view(heads.channels, x.size - heads.channels),
        a_log=need(a_log, heads.values),
        dt_bias=need(dt_bias, heads.values),
        norm=norm.weight_for(heads.value_size),
        out=need(out, count * heads.width),
        next=next,
        singles=tokens.singles,
        gates_stride=stride,
        key_heads=heads.keys,
        value_heads=heads.values,
        epsilon=norm.epsilon,
    )
    name = name_of(DeltaRule, heads.defines)
    if not library.cuda:
        library.launch(rule, (count, heads.values), name)
        return
    runs = min(count, tokens.singles + _PROMPTS_AT_ONCE)
    library.launch(rule, (runs, heads.values, ceil_div(heads.value_size, 8)), name, threads=64)
    library.launch(rule, (count, ceil_div(heads.values, 4)), name._replace(entry="gated_norm"))
