"""gpt-oss: attention sinks, a window in every other layer, and biased, clamped experts."""

from dataclasses import replace

from ...kernels.arguments import Activation
from ..blocks.attention import Attention
from ..blocks.experts import Experts
from ..blocks.layer import pre_norm
from ..config import SLIDING, StackConfig
from ..decoder import Decoder

_YARN = {"rope_type": "yarn", "factor": 32, "original_max_position_embeddings": 4096}


def gpt_oss(config: StackConfig) -> Decoder:
    config.assume(head_dim=64, num_key_value_heads=8, attention_bias=True, sliding_window=128)
    config.assume(max_position_embeddings=131072, rms_norm_eps=1e-5, rope_theta=150_000)
    if "rope_scaling" not in config:
        config.assume(rope_parameters=_YARN | {"truncate": False})
    config.require("swiglu_limit", 7)
    config.require("swiglu_alpha", 1.702)
    config.skip("sliding_window")
    experts = replace(Experts.read(config), activation=Activation.CLAMPED_SILU, biased=True)
    config.require("experts_per_token", experts.top_k)
    kinds = config.layer_types(config.every(2, SLIDING), SLIDING)
    mixers = [replace(Attention.read(config, kind), sinks=True) for kind in kinds]
    return Decoder.read(config, [pre_norm(config, attention, experts) for attention in mixers])
