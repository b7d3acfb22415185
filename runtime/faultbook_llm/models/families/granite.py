"""Granite: Llama with four multipliers."""

from dataclasses import replace

from faultbook_errors import UnsupportedDecoderLayer

from ..blocks.attention import Attention
from ..blocks.block import Block
from ..blocks.experts import Experts
from ..blocks.layer import pre_norm
from ..blocks.mlp import GatedMlp
from ..config import FULL, StackConfig
from ..decoder import Decoder


def dense(config: StackConfig) -> Decoder:
    return _decoder(config, replace(GatedMlp.read(config), biased=config.flag("mlp_bias")))


def moe(config: StackConfig) -> Decoder:
    return _decoder(config, Experts.read(config))


def hybrid(config: StackConfig) -> Decoder:
    """Granite 4. Its Mamba layers are refused."""
    config.assume(shared_intermediate_size=1024)
    if (kind := config.get("position_embedding_type")) != "rope":
        config.problems.add(UnsupportedDecoderLayer.Positions(repr(kind)))
    return _decoder(config, GatedMlp.read(config, "shared_intermediate_size"), "mamba")


def _decoder(config: StackConfig, mlp: Block, usual: str = FULL) -> Decoder:
    attention = replace(Attention.read(config), scale=config.number("attention_multiplier", 1.0))
    layer = pre_norm(config, attention, mlp, config.number("residual_multiplier", 1.0))
    kinds = config.layer_types([usual] * config.layers, "attention")
    return replace(
        Decoder.read(config, [layer] * len(kinds)),
        embedding_multiplier=config.number("embedding_multiplier", 1.0),
        logit_multiplier=1 / config.number("logits_scaling", 1.0),
    )
