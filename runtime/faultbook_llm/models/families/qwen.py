"""Qwen2, with biased Q, K and V, and Qwen3, with norms of Q and K."""

from dataclasses import replace

from faultbook_errors import UnsupportedEmbeddingSetting

from ...checkpoint.recipe import Recipe
from ..blocks.attention import Attention
from ..blocks.block import Block
from ..blocks.experts import Experts
from ..blocks.layer import pre_norm
from ..blocks.mlp import GatedMlp
from ..config import FULL, SLIDING, StackConfig
from ..decoder import Decoder
from ..encoder import Encoder


def qwen2(config: StackConfig) -> Decoder:
    mlp = GatedMlp.read(config)
    mixers = [replace(attention, qkv_bias=True) for attention in _attentions(config, qwen2=True)]
    return Decoder.read(config, [pre_norm(config, attention, mlp) for attention in mixers])


def qwen3(config: StackConfig) -> Decoder:
    config.assume(head_dim=128)
    mlp, mixers = GatedMlp.read(config), _attentions(config)
    return Decoder.read(config, [pre_norm(config, attention, mlp) for attention in mixers])


def qwen3_embedder(config: StackConfig, recipe: Recipe) -> Encoder:
    if recipe.scores:
        raise UnsupportedEmbeddingSetting("architectures", repr(config.get("architectures")))
    return Encoder.of(qwen3(config), recipe)


def qwen3_moe(config: StackConfig) -> Decoder:
    config.assume(num_key_value_heads=4, norm_topk_prob=False)
    experts = Experts.read(config, "moe_intermediate_size")
    pairs = zip(_attentions(config, late_windows=False), sparse(config, experts), strict=True)
    return Decoder.read(config, [pre_norm(config, mixer, mlp) for mixer, mlp in pairs])


def sparse(config: StackConfig, experts: Experts) -> list[Block]:
    """For each layer the experts, or a dense MLP where the config asks for one."""
    dense, step = config.items("mlp_only_layers", int), config.integer("decoder_sparse_step", 1)
    layers = range(config.layers)
    return [GatedMlp.read(config) if i in dense or (i + 1) % step else experts for i in layers]


def _attentions(
    config: StackConfig, late_windows: bool = True, *, qwen2: bool = False
) -> list[Attention]:
    config.assume(max_position_embeddings=32768, sliding_window=4096)
    config.skip("sliding_window")
    first = config.integer("max_window_layers", 28, least=0) if late_windows else 0
    usual = [SLIDING if i >= first else FULL for i in range(config.layers)]
    kinds, biased = config.layer_types(usual, SLIDING), False if qwen2 else None
    mixers = [Attention.read(config, kind, biased=biased, qk_norm=not qwen2) for kind in kinds]
    slides = config.flag("use_sliding_window")
    return mixers if slides else [replace(attention, window=None) for attention in mixers]
