"""Granite: Llama with four multipliers."""

from collections.abc import Sequence
from dataclasses import replace

from faultbook_errors import UnsupportedDecoderLayer

from ...ops.mamba import MambaHeads
from ..blocks.attention import Attention
from ..blocks.block import Block
from ..blocks.experts import Experts
from ..blocks.layer import pre_norm
from ..blocks.mamba import Mamba
from ..blocks.mlp import GatedMlp
from ..config import FULL, LINEAR, StackConfig
from ..decoder import Decoder


def dense(config: StackConfig) -> Decoder:
    return _decoder(config, replace(GatedMlp.read(config), biased=config.flag("mlp_bias")))


def moe(config: StackConfig) -> Decoder:
    return _decoder(config, Experts.read(config))


def hybrid(config: StackConfig) -> Decoder:
    """Granite 4: Mamba-2 in most layers or none, and an MLP that any experts share."""
    config.assume(shared_intermediate_size=1024)
    if (kind := config.get("position_embedding_type")) not in (None, "nope", "rope"):
        config.problems.add(UnsupportedDecoderLayer.Positions(repr(kind)))
    mlp = GatedMlp.read(config, "shared_intermediate_size")
    routed = config.integer("num_local_experts", 0, least=0)
    experts = replace(Experts.read(config), shared=mlp, shared_gate=False) if routed else None
    usual = config.items("layers_block_type", str) or [LINEAR] * config.layers
    attention = _attention(config) if kind == "rope" else replace(_attention(config), rope=None)
    kinds = config.layer_types(usual, LINEAR)
    mixers = [_mamba(config) if x == LINEAR else attention for x in kinds]
    config.skip("num_experts_per_tok")
    return _decoder(config, experts or mlp, mixers)


def _mamba(config: StackConfig) -> Block:
    config.require("hidden_act", "silu", "swish")
    count = config.integer("mamba_n_heads", 128)
    if config.get("mamba_d_head") in (None, "auto"):
        size = max(config.integer("mamba_expand", 2) * config.hidden // count, 1)
    else:
        size = config.integer("mamba_d_head")
    heads = MambaHeads(
        config.integer("mamba_n_groups", 1),
        count,
        config.integer("mamba_d_state", 256),
        size,
        config.integer("mamba_d_conv", 4, least=2),
    )
    return Mamba.read(config, heads, "mamba", ("mamba_proj_bias", "mamba_conv_bias"))


def _attention(config: StackConfig) -> Attention:
    return replace(Attention.read(config), scale=config.number("attention_multiplier", 1.0))


def _decoder(config: StackConfig, mlp: Block, mixers: Sequence[Block] = ()) -> Decoder:
    mixers = mixers or [_attention(config) for _ in config.layer_types([FULL] * config.layers)]
    multiplier = config.number("residual_multiplier", 1.0)
    return replace(
        Decoder.read(config, [pre_norm(config, mixer, mlp, multiplier) for mixer in mixers]),
        embedding_multiplier=config.number("embedding_multiplier", 1.0),
        logit_multiplier=1 / config.number("logits_scaling", 1.0),
    )
