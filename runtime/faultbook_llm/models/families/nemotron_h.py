"""Nemotron-H: each layer is one branch, of Mamba-2, attention, an MLP or experts."""

from dataclasses import replace

from faultbook_errors import UnsupportedDecoderLayer

from ...kernels.arguments import Activation
from ...ops.mamba import MambaHeads
from ..blocks.attention import Attention
from ..blocks.block import Block
from ..blocks.experts import Experts
from ..blocks.layer import Branch
from ..blocks.mamba import Mamba
from ..blocks.mlp import Mlp
from ..config import FULL, LINEAR, StackConfig
from ..decoder import Decoder

_LETTERS = {"M": LINEAR, "*": FULL, "-": "mlp", "E": "moe"}


def nemotron_h(config: StackConfig) -> Decoder:
    config.assume(num_key_value_heads=8, max_position_embeddings=4096, layer_norm_epsilon=1e-5)
    config.assume(head_dim=config.integer("attention_head_dim", 128))
    config.epsilon_key = "layer_norm_epsilon"
    config.require("mlp_hidden_act", "relu2")
    # These say how it is trained or scheduled.
    config.skip("rescale_prenorm", "residual_in_fp32", "chunk_size", "moe_shared_expert_overlap")
    # These belong to a kind of layer that it may lack.
    config.skip("mlp_bias", "moe_inter", "moe_shared_expert_inter", "moe_latent", "n_routed")
    config.skip("n_shared", "num_experts_per_tok", "routed_scaling", "norm_topk", "use_conv_bias")
    kinds = config.items("layers_block_type", str) or config.items("layer_types", str)
    kinds = kinds or [_LETTERS.get(x, x) for x in config.text("hybrid_override_pattern")]
    config.assume(num_hidden_layers=len(kinds))
    kinds = config.layer_types(kinds, *_BLOCKS)
    blocks = {kind: _BLOCKS.get(kind, _attention)(config) for kind in dict.fromkeys(kinds)}
    layers = [(Branch.read(config, "norm", blocks[kind]),) for kind in kinds]
    return replace(Decoder.read(config, layers, "norm_f"), embedding="embeddings")


def _attention(config: StackConfig) -> Block:
    modules = tuple(f"mixer.{x}_proj" for x in "qkvo")
    return replace(Attention.read(config, biased=False), rope=None, modules=modules)


def _mamba(config: StackConfig) -> Block:
    config.require("mamba_hidden_act", "silu", "swish")
    heads = MambaHeads(
        config.integer(config.spelling("mamba_n_groups", "n_groups"), 8),
        config.integer("mamba_num_heads", 128),
        config.integer("ssm_state_size", 128),
        config.integer("mamba_head_dim", 64),
        config.integer(config.spelling("mamba_d_conv", "conv_kernel"), 4, least=2),
    )
    biases = "use_bias", config.spelling("mamba_conv_bias", "use_conv_bias")
    return Mamba.read(config, heads, "mixer", biases)


def _mlp(config: StackConfig, size: str = "intermediate_size", module: str = "mixer") -> Mlp:
    up, down, biased = f"{module}.up_proj", f"{module}.down_proj", config.flag("mlp_bias")
    return Mlp(config.hidden, config.integer(size), Activation.SQUARED_RELU, up, down, biased)


def _experts(config: StackConfig) -> Block:
    shared = _mlp(config, "moe_shared_expert_intermediate_size", "mixer.shared_experts")
    latent = config.optional("moe_latent_size")
    if latent and shared.biased:
        config.problems.add(UnsupportedDecoderLayer.Setting(config.name("mlp_bias"), "True"))
    experts = Experts.read_sigmoid(config, shared)
    return replace(experts, activation=shared.activation, gated=False, latent=latent)


_BLOCKS = {LINEAR: _mamba, "mlp": _mlp, "moe": _experts}
