"""Llama, and Mistral's models, which add a window and experts."""

from dataclasses import replace

from ..blocks.attention import Attention
from ..blocks.block import Block
from ..blocks.experts import Experts
from ..blocks.layer import pre_norm
from ..blocks.mlp import GatedMlp
from ..blocks.rope import Dialect
from ..config import FULL, SLIDING, StackConfig
from ..decoder import Decoder

_GROWTH, _ORIGINAL = "llama_4_scaling_beta", "original_max_position_embeddings"
_MINISTRAL_ROPE = {"rope_type": "yarn", "rope_theta": 1e6, "factor": 16.0, "attention_factor": 1.0}


def llama(config: StackConfig) -> Decoder:
    mlp = replace(GatedMlp.read(config), biased=config.flag("mlp_bias"))
    layer = pre_norm(config, Attention.read(config), mlp)
    return Decoder.read(config, [layer for _ in config.layer_types(config.every(1, FULL))])


def mistral(config: StackConfig) -> Decoder:
    config.assume(sliding_window=4096)
    return _windowed(config, GatedMlp.read(config))


def mixtral(config: StackConfig) -> Decoder:
    config.assume(rms_norm_eps=1e-5, rope_theta=1e6)
    return _windowed(config, Experts.read(config))


def ministral3(config: StackConfig) -> Decoder:
    """Its queries grow with each original context that comes before them."""
    config.assume(num_key_value_heads=8, head_dim=128, max_position_embeddings=262144)
    config.assume(rms_norm_eps=1e-5)
    if (key := config.spelling("rope_scaling", "rope_parameters")) not in config:
        config.values = {**config.values, key: _MINISTRAL_ROPE | {_GROWTH: 0.1, _ORIGINAL: 16384}}
    rope, dialect = config.section(key), Dialect(ignored=(_GROWTH, "max_position_embeddings"))
    attention = Attention.read(config, SLIDING, biased=False, dialect=dialect)
    if growth := rope.number(_GROWTH, 0.0, positive=False):
        attention = replace(attention, growth=(growth, rope.integer(_ORIGINAL)))
    layer = pre_norm(config, attention, GatedMlp.read(config))
    return Decoder.read(config, [layer for _ in config.layer_types([FULL] * config.layers)])


def _windowed(config: StackConfig, mlp: Block) -> Decoder:
    config.assume(num_key_value_heads=8, max_position_embeddings=131072)
    config.skip("use_sliding_window", "sliding_window")
    kinds = config.layer_types([SLIDING] * config.layers, SLIDING)
    layers = [pre_norm(config, Attention.read(config, kind, biased=False), mlp) for kind in kinds]
    return Decoder.read(config, layers)
