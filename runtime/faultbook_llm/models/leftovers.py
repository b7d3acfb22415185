"""Refuses the config keys and tensors that no block took, unless they would change nothing."""

import re

from faultbook_errors import UnsupportedDecoderLayer, UnusedTensor

from ..checkpoint.tensor import Tensor
from .blocks.attention import Attention
from .blocks.experts import Experts
from .config import StackConfig
from .decoder import Decoder
from .encoder import Encoder
from .problems import Problems

# Configs carry many keys that mean nothing to the model. A key that was not read is refused if
# its name speaks of the arithmetic and its value is not a neutral one.
_ARITHMETIC = re.compile(
    r"alibi|bias|bidirectional|causal|chunk|clamp|clip|expert|layer_types|limit|logit|lora_rank"
    r"|moe|multiplier|norm|parallel_|position_embedding_type|residual|rope|rotary|scal|sink"
    r"|softcap|window|per_layer_config"
)
_HARMLESS = re.compile(
    r"^(_|output_|router_|mamba_|time_step_)|loss|dropout|^chunk_size_feed|^max_window_layers$|logits_to_keep$"
)
_NEUTRAL_AT_ONE = re.compile(r"(factor|multiplier|scale|scaling|pct)$")
# Rotary tables are recomputed, and the scales of activations and of the K/V cache go unused
# because neither is quantized here. Multi-token prediction layers change no logit.
_HARMLESS_TENSOR = re.compile(
    r"rotary_emb\w*\.(inv_freq|cos_cached|sin_cached)$"
    r"|\.(input|input_global|[qkv]|kv|prob)_scale$|\.[qkv]_zero_point$"
    r"|^mtp\."
)


def refuse_unused(spec: Decoder | Encoder, tensors: list[Tensor], problems: Problems) -> None:
    experts = spec.blocks(Experts)
    for tensor in tensors:
        with problems.collect():
            for block in experts:
                block.refuse_beyond(tensor)
            if not _HARMLESS_TENSOR.search(tensor.name):
                raise tensor.blame(UnusedTensor(tensor.name))


def is_suspect(key: str) -> bool:
    return bool(_ARITHMETIC.search(key)) and not _HARMLESS.search(key)


def refuse_unread(config: StackConfig, spec: Decoder | Encoder) -> None:
    for key, value in config.unread().items():
        if is_suspect(key) and not _changes_nothing(key, value, spec):
            config.problems.add(UnsupportedDecoderLayer.Setting(config.name(key), repr(value)))


def _changes_nothing(key: str, value: object, spec: Decoder | Encoder) -> bool:
    """Whether a key left over from another architecture only says what this model does anyway."""
    if key in ("is_causal", "scale_attn_weights"):
        return value is True
    if key == "position_embedding_type":
        return value in ("rope", "rotary")
    if _NEUTRAL_AT_ONE.search(key):
        return value == 1
    if not value:
        return True
    if re.fullmatch(r"(sliding_|attention_)?window(_size)?|attention_chunk_size", key):
        return isinstance(value, int | float) and value >= spec.context
    epsilon = spec.norm and spec.norm.epsilon
    return all(_implies(block, key, value, epsilon) for block in spec.blocks(Attention))


def _implies(attention: Attention, key: str, value: object, epsilon: float | None) -> bool:
    implied = {
        r"(rope|rotary_emb|rotary)_base": attention.rope and attention.rope.theta,
        r"(rotary|rotary_emb|rope)_dim": attention.heads.size,
        r"(layer_?|rms_)?norm_eps(ilon)?": epsilon,
        r"(rope|rotary|rotary_emb)_(ratio|fraction|percent(age)?)": 1,
        r"(use_)?(rms_?norm|rope)": True,
        r"normalization_function": "rmsnorm",
        r"(use_)?qk_(layer)?norm": bool(attention.q_norm),
        r"(add_|use_)?qkv_bias": attention.qkv_bias,
    }
    return any(re.fullmatch(name, key) and value == same for name, same in implied.items())
