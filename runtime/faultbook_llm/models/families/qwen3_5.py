"""Qwen3-Next and Qwen3.5: gated delta layers, with gated attention in every fourth."""

from collections.abc import Sequence
from dataclasses import replace

from ..blocks.attention import Attention, read_heads
from ..blocks.block import Block
from ..blocks.delta import GatedDelta
from ..blocks.experts import Experts
from ..blocks.layer import pre_norm
from ..blocks.mlp import GatedMlp
from ..blocks.rope import Dialect
from ..config import LINEAR, StackConfig
from ..decoder import Decoder
from .qwen import sparse


def dense(config: StackConfig) -> Decoder:
    config.assume(num_key_value_heads=4)
    return _decoder(config, [GatedMlp.read(config)] * config.layers)


def moe(config: StackConfig) -> Decoder:
    config.require("mlp_only_layers", [])
    config.require("norm_topk_prob", True)
    config.require("decoder_sparse_step", 1)
    return qwen3_next(config)


def qwen3_next(config: StackConfig) -> Decoder:
    config.assume(num_key_value_heads=2)
    shared = GatedMlp.read(config, "shared_expert_intermediate_size")
    experts = Experts.read(config, "moe_intermediate_size")
    experts = replace(experts, shared=replace(shared, module="mlp.shared_expert"))
    return _decoder(config, sparse(config, experts))


def _decoder(config: StackConfig, mlps: Sequence[Block]) -> Decoder:
    config.assume(head_dim=256, max_position_embeddings=32768, partial_rotary_factor=0.25)
    config.norm_offset = 1.0
    config.require("attn_output_gate", True)
    config.require("output_gate_type", "silu", "swish")
    # The tower reads these, as text has the same position on all three axes.
    dialect = Dialect(partial=True, ignored=("mrope_section", "mrope_interleaved"))
    heads = replace(read_heads(config), gated=True)
    attention = Attention.read(config, qk_norm=True, dialect=dialect, heads=heads)
    delta, period = GatedDelta.read(config), config.integer("full_attention_interval", 4)
    kinds = config.layer_types(config.every(period, LINEAR), LINEAR)
    pairs = zip((delta if kind == LINEAR else attention for kind in kinds), mlps, strict=True)
    return Decoder.read(config, [pre_norm(config, mixer, mlp) for mixer, mlp in pairs])
