"""LFM2: short gated convolutions, with attention in some layers."""

from dataclasses import replace

from ..blocks.attention import Attention
from ..blocks.block import RmsNorm
from ..blocks.convolution import GatedConvolution
from ..blocks.layer import Branch
from ..blocks.mlp import GatedMlp
from ..config import FULL, StackConfig
from ..decoder import Decoder

_MODULES = tuple(f"self_attn.{x}_proj" for x in ("q", "k", "v", "out"))


def lfm2(config: StackConfig) -> Decoder:
    config.assume(num_key_value_heads=8, max_position_embeddings=128000, rope_theta=1e6)
    config.assume(norm_eps=1e-5, tie_word_embeddings=True, block_ffn_dim_multiplier=1.0)
    config.epsilon_key = "norm_eps"
    # These say how it was trained, or repeat other keys.
    config.skip("block_")
    attention = Attention.read(config, biased=False)
    q, k = (RmsNorm.read(config, f"self_attn.{x}_layernorm", attention.heads.size) for x in "qk")
    attention = replace(attention, q_norm=q, k_norm=k, modules=_MODULES)
    convolution, every = GatedConvolution.read(config), range(config.layers)
    full = config.items("full_attn_idxs", int) if "full_attn_idxs" in config else every
    kinds = config.layer_types([FULL if i in full else "conv" for i in every], "conv")
    mixers = [convolution if kind == "conv" else attention for kind in kinds]
    mlp = Branch.read(config, "ffn_norm", _mlp(config))
    layers = [(Branch.read(config, "operator_norm", mixer), mlp) for mixer in mixers]
    tied = config.flag(config.spelling("tie_embedding", "tie_word_embeddings"))
    return replace(Decoder.read(config, layers, "embedding_norm"), tied=tied)


def _mlp(config: StackConfig) -> GatedMlp:
    mlp = GatedMlp.read(config, config.spelling("block_ff_dim", "intermediate_size"))
    inner = mlp.inner
    if config.flag("block_auto_adjust_ff_dim", True):
        inner = 2 * inner // 3
        if "block_ffn_dim_multiplier" in config:
            inner = int(inner * config.number("block_ffn_dim_multiplier"))
            inner += -inner % config.integer("block_multiple_of", 256)
    return replace(mlp, inner=inner, module="feed_forward", names=("w1", "w3", "w2"))
