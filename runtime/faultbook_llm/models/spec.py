"""A decoder's shape and arithmetic, free of any family's spelling."""

from dataclasses import dataclass

from ..kernels.arguments import Activation
from ..ops.kv_cache import Heads
from .rope import Rope


@dataclass(frozen=True)
class Experts:
    count: int
    top_k: int
    size: int
    # Whether the chosen experts' weights are rescaled to sum to one.
    normalize: bool


@dataclass(frozen=True)
class LayerSpec:
    rope: Rope
    window: int | None
    routed: bool


@dataclass(frozen=True)
class ModelSpec:
    family: str
    vocab: int
    hidden: int
    inner: int
    heads: Heads
    layers: tuple[LayerSpec, ...]
    experts: Experts | None
    context: int
    activation: Activation
    epsilon: float
    tied: bool
    # Any of "qkv", "o" and "mlp".
    biased: frozenset[str]
    qk_norm: bool
    post_norms: bool
    norm_offset: float
    attention_scale: float
    embedding_multiplier: float
    residual_multiplier: float
    logit_multiplier: float

    @property
    def table_parameters(self) -> int:
        return self.vocab * self.hidden * (1 if self.tied else 2)

    @property
    def layer_parameters(self) -> int:
        routed = self.experts.count * self.experts.size if self.experts else 0
        attention = self.heads.qkv_width + self.heads.queries * self.heads.size
        mlps = sum(3 * (routed if layer.routed else self.inner) for layer in self.layers)
        return self.hidden * (attention * len(self.layers) + mlps)
