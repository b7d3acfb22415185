"""Llama, and Mistral's models, which add a window and experts."""

from dataclasses import replace

from ..blocks.attention import Attention
from ..blocks.block import Block
from ..blocks.experts import Experts
from ..blocks.layer import pre_norm
from ..blocks.mlp import GatedMlp
from ..config import FULL, SLIDING, StackConfig
from ..decoder import Decoder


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


def _windowed(config: StackConfig, mlp: Block) -> Decoder:
    config.assume(num_key_value_heads=8, max_position_embeddings=131072)
    config.skip("use_sliding_window", "sliding_window")
    kinds = config.layer_types([SLIDING] * config.layers, SLIDING)
    layers = [pre_norm(config, Attention.read(config, kind, biased=False), mlp) for kind in kinds]
    return Decoder.read(config, layers)
