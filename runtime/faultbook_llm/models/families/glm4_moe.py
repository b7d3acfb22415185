"""GLM-4.5 and later: a sigmoid router, with shared experts, after a few dense layers."""

from dataclasses import replace

from ..blocks.attention import Attention
from ..blocks.experts import Experts
from ..blocks.layer import pre_norm
from ..blocks.mlp import GatedMlp
from ..blocks.rope import Dialect
from ..config import StackConfig
from ..decoder import Decoder


def glm4_moe(config: StackConfig) -> Decoder:
    config.assume(num_key_value_heads=8, max_position_embeddings=131072, rms_norm_eps=1e-5)
    config.assume(partial_rotary_factor=0.5)
    qk_norm, dialect = config.flag("use_qk_norm"), Dialect(partial=True)
    attention = replace(Attention.read(config, qk_norm=qk_norm, dialect=dialect), output_bias=False)
    one = GatedMlp.read(config, "moe_intermediate_size")
    inner = one.inner * config.integer("n_shared_experts", 1)
    experts = Experts.read_sigmoid(config, replace(one, inner=inner, module="mlp.shared_experts"))
    dense = config.integer("first_k_dense_replace", 1, least=0)
    mlps = [GatedMlp.read(config) if i < dense else experts for i in range(config.layers)]
    decoder = Decoder.read(config, [pre_norm(config, attention, mlp) for mlp in mlps])
    spare = config.spelling("num_mtp_layers", "num_nextn_predict_layers")
    return replace(decoder, predicting_layers=config.integer(spare, 1, least=0))
