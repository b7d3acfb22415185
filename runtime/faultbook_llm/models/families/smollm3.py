"""SmolLM3: Llama, with no RoPE in every fourth layer."""

from dataclasses import replace

from faultbook_errors import InvalidValue

from ..blocks.attention import Attention
from ..blocks.layer import pre_norm
from ..blocks.mlp import GatedMlp
from ..config import FULL, SLIDING, StackConfig
from ..decoder import Decoder


def smollm3(config: StackConfig) -> Decoder:
    config.assume(num_key_value_heads=4, max_position_embeddings=32768, rope_theta=2e6)
    config.assume(tie_word_embeddings=True)
    config.skip("sliding_window")
    period = config.integer("no_rope_layer_interval", 4)
    # Despite the key's name, a one marks a layer that has RoPE.
    ropes = config.items("no_rope_layers", int) or [(i + 1) % period for i in range(config.layers)]
    if len(ropes) < config.layers:
        raise config.invalid("no_rope_layers", InvalidValue.Length, config.layers)
    kinds = config.layer_types([FULL if x else SLIDING for x in ropes[: config.layers]], SLIDING)
    slides, layers = config.flag("use_sliding_window"), []
    mlp = replace(GatedMlp.read(config), biased=config.flag("mlp_bias"))
    for kind, has_rope in zip(kinds, ropes, strict=False):
        attention = Attention.read(config, kind if slides else FULL)
        layers.append(
            pre_norm(config, attention if has_rope else replace(attention, rope=None), mlp)
        )
    return Decoder.read(config, layers)
