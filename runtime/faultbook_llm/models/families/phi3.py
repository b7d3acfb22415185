"""Phi-3 and Phi-4: fused tensors, and RoPE that may be partial or long."""

from ..blocks.attention import Attention
from ..blocks.layer import pre_norm
from ..blocks.mlp import GatedMlp
from ..blocks.rope import Dialect
from ..config import SLIDING, StackConfig
from ..decoder import Decoder


def phi3(config: StackConfig) -> Decoder:
    config.assume(max_position_embeddings=4096, original_max_position_embeddings=4096)
    config.assume(rms_norm_eps=1e-5)
    # The first checkpoints had other names for long RoPE.
    dialect = Dialect(partial=True, long_names=("su", "yarn"))
    attention = Attention.read(config, SLIDING, biased=False, dialect=dialect)
    layer = pre_norm(config, attention, GatedMlp.read(config))
    return Decoder.read(config, [layer] * config.layers)
