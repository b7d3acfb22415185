"""Qwen3-Next: the layers that Qwen3.5 took over, with experts in most or all of them."""

from dataclasses import replace

from ..blocks.attention import Attention, read_heads
from ..blocks.delta import GatedDelta
from ..blocks.experts import Experts
from ..blocks.layer import pre_norm
from ..blocks.mlp import GatedMlp
from ..blocks.rope import Dialect
from ..config import LINEAR, StackConfig
from ..decoder import Decoder


def qwen3_next(config: StackConfig) -> Decoder:
    config.assume(num_key_value_heads=2, head_dim=256, max_position_embeddings=32768)
    config.assume(partial_rotary_factor=0.25)
    config.norm_offset = 1.0
    heads = replace(read_heads(config), gated=True)
    attention = Attention.read(config, qk_norm=True, dialect=Dialect(partial=True), heads=heads)
    delta, period = GatedDelta.read(config), config.integer("full_attention_interval", 4)
    shared = GatedMlp.read(config, "shared_expert_intermediate_size")
    experts = Experts.read(config, "moe_intermediate_size")
    experts = replace(experts, shared=replace(shared, module="mlp.shared_expert"))
    dense, step = config.items("mlp_only_layers", int), config.integer("decoder_sparse_step", 1)
    layers = []
    for i, kind in enumerate(config.layer_types(config.every(period, LINEAR), LINEAR)):
        mlp = GatedMlp.read(config) if i in dense or (i + 1) % step else experts
        layers.append(pre_norm(config, delta if kind == LINEAR else attention, mlp))
    return Decoder.read(config, layers)
