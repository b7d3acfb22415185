"""The supported families. Each says how it differs from Llama, by config key and tensor name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Family:
    # What transformers assumes for a key that the config leaves out.
    defaults: Mapping[str, object] = field(default_factory=dict)
    activation_key: str = "hidden_act"
    # Projections that always have a bias, and those that a config flag gives one.
    biased: tuple[str, ...] = ()
    bias_flags: tuple[str, ...] = ("attention_bias",)
    qk_norm: bool = False
    # Gemma's ways: a norm after each branch too, norm weights stored as their difference from
    # one, embeddings scaled by the root of their width, and a key for the attention scale.
    gemma: bool = False
    # Granite's four multipliers.
    multipliers: bool = False
    # Granite 4's ways: other names for the MLP and its width, and a choice of Mamba layers.
    hybrid: bool = False
    # Which layers `sliding_window` applies to, where the config has no `layer_types`.
    windows: Literal["none", "all", "late", "pattern"] = "none"
    # Whether `use_sliding_window` must be set as well.
    window_switch: bool = False
    # Whether the MLPs are routed experts, and the key for their width.
    expert_size_key: str | None = None


FAMILIES = {
    "llama": Family(bias_flags=("attention_bias", "mlp_bias")),
    "mistral": Family(
        {"num_key_value_heads": 8, "max_position_embeddings": 131072, "sliding_window": 4096},
        bias_flags=(),
        windows="all",
    ),
    "qwen2": Family(
        {"max_position_embeddings": 32768, "sliding_window": 4096, "max_window_layers": 28},
        biased=("qkv",),
        bias_flags=(),
        windows="late",
        window_switch=True,
    ),
    "qwen3": Family(
        {
            "head_dim": 128,
            "max_position_embeddings": 32768,
            "sliding_window": 4096,
            "max_window_layers": 28,
        },
        qk_norm=True,
        windows="late",
        window_switch=True,
    ),
    "gemma3_text": Family(
        {
            "vocab_size": 262208,
            "num_attention_heads": 8,
            "num_key_value_heads": 4,
            "head_dim": 256,
            "hidden_activation": "gelu_pytorch_tanh",
            "max_position_embeddings": 131072,
            "tie_word_embeddings": True,
            "query_pre_attn_scalar": 256,
            "sliding_window": 4096,
            "rope_theta": 1e6,
        },
        activation_key="hidden_activation",
        qk_norm=True,
        gemma=True,
        windows="pattern",
    ),
    "mixtral": Family(
        {
            "num_key_value_heads": 8,
            "max_position_embeddings": 131072,
            "rms_norm_eps": 1e-5,
            "rope_theta": 1e6,
        },
        bias_flags=(),
        windows="all",
        expert_size_key="intermediate_size",
    ),
    "qwen3_moe": Family(
        {
            "num_key_value_heads": 4,
            "max_position_embeddings": 32768,
            "sliding_window": 4096,
            "norm_topk_prob": False,
            "decoder_sparse_step": 1,
        },
        qk_norm=True,
        windows="all",
        window_switch=True,
        expert_size_key="moe_intermediate_size",
    ),
    "granite": Family(multipliers=True, bias_flags=("attention_bias", "mlp_bias")),
    "granitemoehybrid": Family({"shared_intermediate_size": 1024}, multipliers=True, hybrid=True),
    "granitemoe": Family(multipliers=True, expert_size_key="intermediate_size"),
}
