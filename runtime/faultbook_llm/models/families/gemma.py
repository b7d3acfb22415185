"""Gemma: a norm on both sides of each branch, and windows in most layers."""

from dataclasses import replace

from faultbook_errors import InvalidValue, UnsupportedDecoderLayer

from ..blocks.attention import Attention, read_heads
from ..blocks.block import Block, RmsNorm
from ..blocks.experts import Experts
from ..blocks.layer import Branch, Layer, Parallel
from ..blocks.layer_input import LayerInput
from ..blocks.mlp import GatedMlp
from ..blocks.rope import Dialect
from ..config import FULL, SLIDING, StackConfig
from ..decoder import Decoder

_ROPES = {
    SLIDING: {"rope_theta": 1e4},
    FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6},
}
_KEYS = "num_key_value_heads"
_BEFORE, _AFTER = "pre_feedforward_layernorm", "post_feedforward_layernorm"


def gemma3(config: StackConfig) -> Decoder:
    config.assume(vocab_size=262208, query_pre_attn_scalar=256, sliding_window=4096, rope_theta=1e6)
    config.norm_offset = 1.0
    dialect = Dialect(local_theta=config.number("rope_local_base_freq", 1e4))
    kinds = _kinds(config, config.integer("sliding_window_pattern", 6))
    scale = config.number("query_pre_attn_scalar") ** -0.5
    mlp = Branch.read(config, _BEFORE, _mlp(config), _AFTER)
    mixers = [Attention.read(config, kind, qk_norm=True, dialect=dialect) for kind in kinds]
    return _decoder(config, [(_attending(config, replace(a, scale=scale)), mlp) for a in mixers])


def gemma4(config: StackConfig) -> Decoder:
    config.assume(vocab_size=262144, sliding_window=512, hidden_size_per_layer_input=256)
    config.assume(rope_parameters=_ROPES)
    # With "vision", text is still causal.
    config.require("use_bidirectional_attention", "vision", False)
    kinds = [*_kinds(config, 6)[:-1], FULL]
    own = config.layers - config.integer("num_kv_shared_layers", 0, least=0)
    sources = {kind: index for index, kind in enumerate(kinds[: max(own, 0)])}
    if set(kinds) - set(sources):
        raise config.invalid("num_kv_shared_layers", InvalidValue.SharedLayers)
    wide, last = config.flag("use_double_wide_mlp"), []
    if config.integer("hidden_size_per_layer_input", least=0):
        last = [Branch.read(config, None, LayerInput.read(config), "post_per_layer_input_norm")]
    layers = []
    for index, kind in enumerate(kinds):
        attention = _gemma4_attention(config, index if index < own else sources[kind], kind)
        mlp = _mlp(config)
        if index >= own:
            attention = attention.sharing(sources[kind])
            mlp = replace(mlp, inner=mlp.inner * (1 + wide))
        branches = [_attending(config, attention), _feeding(config, mlp), *last]
        layers.append((*branches[:-1], replace(branches[-1], scalar="layer_scalar")))
    cap = "final_logit_softcapping"
    return replace(
        _decoder(config, layers), logit_cap=config.number(cap) if cap in config else None
    )


def gemma4_unified(config: StackConfig) -> Decoder:
    config.assume(sliding_window=1024, max_position_embeddings=262144)
    config.assume(hidden_size_per_layer_input=0)
    return gemma4(config)


def _gemma4_attention(config: StackConfig, index: int, kind: str) -> Attention:
    heads, same = read_heads(config), config.flag("attention_k_eq_v") and kind == FULL
    size = config.integer("global_head_dim", 512)
    keys = config.integer("num_global_key_value_heads", heads.keys)
    if "per_layer_config" in config:
        # The layers' numbers are padded with zeros.
        every = config.section("per_layer_config")
        own = every.section(
            next((k for k in every.values if k.lstrip("0") == f"{index or ''}"), "")
        )
        size, keys = own.integer("head_dim", heads.size), own.integer(_KEYS, heads.keys)
        heads = replace(heads, size=size, keys=keys)
        for key, value in own.unread().items():
            config.problems.add(UnsupportedDecoderLayer.Setting(own.name(key), repr(value)))
    elif kind == FULL:
        heads = replace(heads, size=size, keys=keys if same else heads.keys)
    heads = replace(heads, projected=1 if same else 2)
    attention = Attention.read(config, kind, qk_norm=True, heads=heads)
    return replace(attention, scale=1.0, v_norm=True, always_causal=kind == FULL)


def _feeding(config: StackConfig, mlp: Block) -> Branch:
    if not config.flag("enable_moe_block"):
        config.skip("num_experts", "top_k_experts", "moe_inter", "expert_inter")
        return Branch.read(config, _BEFORE, mlp, _AFTER)
    experts = Experts.read(config, "moe_intermediate_size", "top_k_experts", "hidden_activation")
    router_norm = RmsNorm("router.scale", config.hidden, config.epsilon, offset=0.0)
    both = (
        Branch.read(config, _BEFORE, mlp, f"{_AFTER}_1"),
        Branch.read(
            config, f"{_BEFORE}_2", replace(experts, router_norm=router_norm), f"{_AFTER}_2"
        ),
    )
    return Branch.read(config, None, Parallel(both), _AFTER)


def _kinds(config: StackConfig, period: int) -> list[str]:
    config.assume(num_attention_heads=8, num_key_value_heads=4, head_dim=256)
    config.assume(max_position_embeddings=131072, tie_word_embeddings=True)
    config.assume(hidden_activation="gelu_pytorch_tanh")
    config.skip("use_sliding_window", "sliding_window")
    return config.layer_types(config.every(period, SLIDING), SLIDING)


def _mlp(config: StackConfig) -> GatedMlp:
    return GatedMlp.read(config, activation="hidden_activation")


def _attending(config: StackConfig, attention: Attention) -> Branch:
    return Branch.read(config, "input_layernorm", attention, "post_attention_layernorm")


def _decoder(config: StackConfig, layers: list[Layer]) -> Decoder:
    return replace(Decoder.read(config, layers), embedding_multiplier=config.hidden**0.5)
