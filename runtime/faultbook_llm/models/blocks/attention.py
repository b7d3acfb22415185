"""Grouped-query attention, whose state is the keys and values of the tokens in its window."""

from dataclasses import dataclass, replace

from ...device import Buffer
from ...kernels.arguments import Operand
from ...ops.attention import attention
from ...ops.kv_cache import Heads
from ...ops.ranges import cache_scales
from ...ops.rotary import rotate_and_store
from ..config import FULL, SLIDING, StackConfig
from ..finder import Scope
from ..state import Pages
from .block import Block, Residual, RmsNorm
from .rope import LLAMA, Dialect, Rope

_SINKS = "self_attn.sinks"


def read_heads(config: StackConfig) -> Heads:
    queries = config.integer("num_attention_heads")
    keys = config.integer("num_key_value_heads", queries)
    return Heads(queries, keys, config.integer("head_dim", config.hidden // queries))


@dataclass(frozen=True)
class Attention(Block):
    """Projects queries, keys and values, attends over the cache, and projects the result."""

    hidden: int
    heads: Heads
    rope: Rope | None
    window: int | None
    scale: float
    qkv_bias: bool
    output_bias: bool
    q_norm: RmsNorm | None = None
    k_norm: RmsNorm | None = None
    # Whether the values go through a norm without weights.
    v_norm: bool = False
    # Whether each head has a learned logit that takes a share of the softmax, as in gpt-oss.
    sinks: bool = False
    # Ministral 3 scales queries up with their position. These are the rate of that growth, and
    # the number of positions that share one scale.
    growth: tuple[float, int] = (0.0, 1)
    # The earlier layer whose keys and values it reads, if it has none of its own.
    source: int | None = None
    # Whether it stays causal even within a span that attends both ways.
    always_causal: bool = False
    # The checkpoint's names for the query, key, value and output projections. If the first three
    # are fused, there are only two names.
    modules: tuple[str, ...] = tuple(f"self_attn.{x}_proj" for x in "qkvo")

    reads = "qkv"
    watches = True

    @classmethod
    def read(
        cls,
        config: StackConfig,
        kind: str = FULL,
        *,
        biased: bool | None = None,
        qk_norm: bool = False,
        dialect: Dialect = LLAMA,
        heads: Heads | None = None,
    ) -> "Attention":
        """`kind` is the layer's type. Unless `biased` is given, `attention_bias` says."""
        heads = heads or read_heads(config)
        rope, window = None, config.optional("sliding_window") if kind == SLIDING else None
        with config.problems.collect():
            heads.check()
            rope = Rope.read(config, heads.size, kind, dialect)
        if not rope:
            # These are accounted for, and must not be reported again as keys that nothing reads.
            config.skip("rope_")
        biased = config.flag("attention_bias") if biased is None else biased
        q, k = (
            RmsNorm.read(config, f"self_attn.{x}_norm", heads.size) if qk_norm else None
            for x in "qk"
        )
        return cls(config.hidden, heads, rope, window, heads.size**-0.5, biased, biased, q, k)

    @classmethod
    def plain(cls, hidden: int, count: int, modules: tuple[str, ...]) -> "Attention":
        """As in the first transformers: `count` heads with biases, and no RoPE."""
        heads = Heads(count, count, hidden // count)
        heads.check()
        return cls(hidden, heads, None, None, heads.size**-0.5, True, True, modules=modules)

    def __str__(self) -> str:
        return f"{self.heads}, window {self.window}" if self.window else str(self.heads)

    def sharing(self, source: int) -> "Attention":
        """A copy that reads the keys and values of layer `source`, and projects none itself."""
        return replace(self, heads=replace(self.heads, projected=0), k_norm=None, source=source)

    @property
    def state(self) -> Pages | None:
        return Pages(self.heads, self.window) if self.source is None else None

    def find(self, scope: Scope) -> None:
        heads = self.heads
        width, keys = heads.queries * heads.size, heads.keys * heads.size
        query, *key_and_value, output = self.modules
        if not key_and_value:
            rows = {query: heads.qkv_width}
        elif scope.has("self_attn.qkv_proj"):
            rows = {"self_attn.qkv_proj": heads.qkv_width}
        else:
            # A gated head's projection gives its gate beside its query.
            rows = {query: 2 * width if heads.gated else width}
            rows |= dict.fromkeys(key_and_value[: heads.projected], keys)
        scope.projection("qkv", rows, self.hidden, self.qkv_bias)
        scope.projection("output", {output: self.hidden}, width, self.output_bias)
        for norm in filter(None, (self.q_norm, self.k_norm)):
            norm.find(scope)
        if self.sinks:
            scope.vector(_SINKS, heads.queries)
        if self.source is not None:
            # Published checkpoints keep these, though the layer never uses them.
            scope.discard("self_attn.k_proj.", "self_attn.v_proj.", "self_attn.k_norm.")

    def measure(self, x: Residual) -> None:
        """Choose the scales that keep this layer's keys and values within float16's range."""
        if self.source is None:
            k_norm = self.k_norm and self.k_norm.loaded(x.weights)
            cached = x.step.states.cached
            qkv = self.project(x).read()
            scales = cache_scales(self.heads, qkv, self.hidden, k_norm, self.v_norm)
            cached[x.step.layer] = replace(cached[x.step.layer], scales=scales)

    def forward(self, x: Residual) -> None:
        ready = x.operand("output")
        x.finish("output", self.attend(x, self.project(x), ready), ready)

    def project(self, x: Residual) -> Buffer:
        return x.project("qkv")

    def attend(self, x: Residual, qkv: Buffer, ready: Operand | None) -> Buffer:
        """Apply RoPE, store the step's keys and values, and give each head's result."""
        step = x.step
        cached = step.states.cached[step.layer if self.source is None else self.source]
        cached = replace(cached, heads=self.heads)
        step.library.begin("attention", "F16 pages", self)
        rotate_and_store(
            cached,
            step.tokens,
            qkv,
            step.angles.get(self.rope),
            self.q_norm and self.q_norm.loaded(x.weights),
            self.k_norm and self.k_norm.loaded(x.weights),
            v_norm=self.v_norm,
            watch=step.watch,
            growth=self.growth,
        )
        out = x.rows("attended", self.heads.queries * self.heads.size)
        tokens = replace(step.tokens, horizons=None) if self.always_causal else step.tokens
        attention(cached, tokens, qkv, out, self.scale, x.weights.vectors.get(_SINKS), ready)
        return out
