"""What each GGUF architecture adds to the keys that all of them have."""

from collections.abc import Callable

from faultbook_errors import InvalidValue

from .source import FULL, LINEAR, SLIDING, Json, Source


def _layer_types(slides: list[bool]) -> list[str]:
    return [SLIDING if sliding else FULL for sliding in slides]


def _any_layer(source: Source, kind: str) -> bool:
    return any(source.has(i, kind) for i in source.layers)


def _biases(source: Source) -> Json:
    flags = {"attention_bias": "attn_output.bias", "mlp_bias": "ffn_down.bias"}
    return {flag: _any_layer(source, kind) for flag, kind in flags.items()}


def _llama(source: Source, common: Json) -> Json:
    if "num_local_experts" in common:
        return {"model_type": "mixtral"}
    # The converter drops the sliding window of Mistral 7B v0.1 and its many fine-tunes. No other
    # model has these sizes with this base and context.
    sizes = "num_hidden_layers", "hidden_size", "intermediate_size", "num_key_value_heads"
    is_mistral = [common.get(key) for key in sizes] == [32, 4096, 14336, 8]
    is_unscaled = common["rope_parameters"] == {"rope_type": "default", "rope_theta": 10_000}
    if is_mistral and is_unscaled and common["max_position_embeddings"] == 32768:
        return {"model_type": "mistral", "sliding_window": 4096}
    return {"model_type": "llama"} | _biases(source)


def _qwen(source: Source, common: Json) -> Json:
    return {"model_type": source.architecture} | _biases(source)


def _qwen3_moe(source: Source, common: Json) -> Json:
    size = source.same("expert_feed_forward_length")
    source.get("expert_shared_feed_forward_length")
    dense = [i for i in source.layers if source.has(i, "ffn_down.weight")]
    experts = {"moe_intermediate_size": size, "norm_topk_prob": True, "mlp_only_layers": dense}
    return {"model_type": "qwen3_moe"} | experts | _biases(source)


def _granite(source: Source, common: Json) -> Json:
    config = source.renamed(
        attention_multiplier="attention.scale",
        embedding_multiplier="embedding_scale",
        residual_multiplier="residual_scale",
        logits_scaling="logit_scale",
    )
    config.setdefault("attention_multiplier", common["head_dim"] ** -0.5)
    if not source.flag("rope.scaling.finetuned", True):
        config["position_embedding_type"] = "nope"
    shared = "expert_shared_feed_forward_length"
    if source.architecture == "granitehybrid" or (
        "num_local_experts" in common and shared in source
    ):
        return config | _granite_hybrid(source, common) | _biases(source)
    if "num_local_experts" in common:
        return config | {"model_type": "granitemoe"} | _biases(source)
    # Granite 4 with attention layers only is stored as Granite 3, with one key of its own.
    config |= source.renamed(intermediate_size=shared)
    return config | {"model_type": "granite"} | _biases(source)


def _granite_hybrid(source: Source, common: Json) -> Json:
    kinds = [LINEAR if source.has(i, "ssm_in.weight") else FULL for i in source.layers]
    keys = "mamba_n_heads", "mamba_d_head", "mamba_d_state", "mamba_n_groups", "mamba_d_conv"
    shared = source.spelling("expert_shared_feed_forward_length", "feed_forward_length")
    return {
        "model_type": "granitemoehybrid",
        "layer_types": kinds,
        "position_embedding_type": "rope" if source.flag("rope.scaling.finetuned", True) else None,
        "shared_intermediate_size": source.same(shared),
        "mamba_conv_bias": _any_layer(source, "ssm_conv1d.bias"),
        **(_heads(source, *keys) if LINEAR in kinds else {}),
    }


def _heads(source: Source, count: str, size: str, state: str, groups: str, taps: str) -> Json:
    """The sizes of a recurrent block, under the keys that its family has for them."""
    heads = source.integer("ssm.time_step_rank")
    return {
        count: heads,
        size: source.integer("ssm.inner_size") // heads,
        state: source.integer("ssm.state_size"),
        groups: source.integer("ssm.group_count"),
        taps: source.integer("ssm.conv_kernel"),
    }


def _sigmoid_router(source: Source) -> Json:
    # That is llama.cpp's number for a sigmoid.
    is_sigmoid = source.integer("expert_gating_func", 2, least=0) in (0, 2)
    groups = source.integer("expert_group_count", 1, least=0) or 1
    return {
        "scoring_func": "sigmoid" if is_sigmoid else "softmax",
        "moe_intermediate_size": source.same("expert_feed_forward_length"),
        "n_shared_experts": source.integer("expert_shared_count", 1),
        "norm_topk_prob": source.flag("expert_weights_norm"),
        "routed_scaling_factor": source.number("expert_weights_scale", 0.0, positive=False) or 1,
        "n_group": groups,
        "topk_group": source.integer("expert_group_used_count", 0, least=0) or groups,
    }


def _nemotron_h(source: Source, common: Json) -> Json:
    signs = {"ssm_in": LINEAR, "attn_output": FULL, "ffn_gate_inp": "moe"}
    kinds = [
        next((kind for sign, kind in signs.items() if source.has(i, f"{sign}.weight")), "mlp")
        for i in source.layers
    ]
    keys = "mamba_num_heads", "mamba_head_dim", "ssm_state_size", "n_groups", "conv_kernel"
    config = _heads(source, *keys) | {
        "model_type": "nemotron_h",
        "rope_parameters": None,
        "layer_types": kinds,
        "layer_norm_epsilon": common["rms_norm_eps"],
        "use_conv_bias": _any_layer(source, "ssm_conv1d.bias"),
        "mlp_bias": _any_layer(source, "ffn_down.bias"),
    }
    if "num_local_experts" in common:
        config["moe_shared_expert_intermediate_size"] = source.same(
            "expert_shared_feed_forward_length"
        )
        config |= _sigmoid_router(source) | source.renamed(moe_latent_size="moe_latent_size")
    return config


def _lfm2(source: Source, common: Json) -> Json:
    kinds = [FULL if source.has(i, "attn_output.weight") else "conv" for i in source.layers]
    return {
        "model_type": "lfm2",
        "layer_types": kinds,
        "norm_eps": common["rms_norm_eps"],
        "conv_L_cache": source.integer("shortconv.l_cache"),
        "block_auto_adjust_ff_dim": False,
    }


def _glm4_moe(source: Source, common: Json) -> Json:
    return _sigmoid_router(source) | {
        "model_type": "glm4_moe",
        "partial_rotary_factor": 1.0,
        "first_k_dense_replace": source.integer("leading_dense_block_count", 0, least=0),
        "attention_bias": source.has(0, "attn_q.bias") or source.has(0, "attn_qkv.bias"),
        "use_qk_norm": source.has(0, "attn_q_norm.weight"),
    }


def _mistral3(source: Source, common: Json) -> Json:
    rope = common["rope_parameters"]
    rope |= source.renamed(llama_4_scaling_beta="attention.temperature_scale")
    if shared := source.renamed(mscale_all_dim="rope.scaling.yarn_log_multiplier"):
        rope |= shared | {"mscale": 1.0}
    return {"model_type": "ministral3"}


def _phi3(source: Source, common: Json) -> Json:
    window = source.integer("attention.sliding_window", 0, least=0)
    original = source.renamed(
        original_max_position_embeddings="rope.scaling.original_context_length"
    )
    return {"model_type": "phi3", "sliding_window": window or None} | original


def _smollm3(source: Source, common: Json) -> Json:
    usual = [(i + 1) % 4 > 0 for i in source.layers]
    rotates = source.each_layer("attention.rope_pattern", bool, usual)
    return {"model_type": "smollm3", "no_rope_layers": list(map(int, rotates))} | _biases(source)


def _gpt_oss(source: Source, common: Json) -> Json:
    rope = common["rope_parameters"]
    return {
        "model_type": "gpt_oss",
        "intermediate_size": source.same("expert_feed_forward_length"),
        "sliding_window": source.integer("attention.sliding_window"),
        "layer_types": _layer_types(source.slides(2)),
        # Older files leave out what every gpt-oss model has.
        "rope_parameters": {"truncate": False} | rope if rope["rope_type"] == "yarn" else rope,
    } | _biases(source)


def _local_rope(source: Source) -> Json:
    return {"rope_type": "default", "rope_theta": source.number("rope.freq_base_swa", 10_000.0)}


def _gemma3(source: Source, common: Json) -> Json:
    window = source.integer("attention.sliding_window", 0, least=0)
    # The file lacks this scalar. llama.cpp, too, knows the one exception by its depth.
    by_width = common["hidden_size"] // common["num_attention_heads"]
    return {
        "model_type": "gemma3_text",
        "query_pre_attn_scalar": by_width if len(source.layers) == 62 else common["head_dim"],
        "sliding_window": window or None,
        "layer_types": _layer_types(source.slides(6 if window else 1)),
        "rope_parameters": {FULL: common["rope_parameters"], SLIDING: _local_rope(source)},
    }


def _gemma4(source: Source, common: Json) -> Json:
    slides, widths = source.slides(6), source.each_layer("feed_forward_length", int)
    size = source.integer("attention.key_length_swa")
    for key in "attention.value_length_swa", "rope.dimension_count_swa":
        if source.integer(key, size) != size:
            raise source.invalid(key, InvalidValue.AsForKeys, size)
    # A frequency that does not turn has an enormous divisor.
    divisors = source.floats("rope_freqs.weight") or [1.0]
    full = {
        "rope_type": "proportional",
        "rope_theta": common["rope_parameters"]["rope_theta"],
        "partial_rotary_factor": divisors.count(1.0) / len(divisors),
    }
    keys, shared = (
        "attention.head_count_kv",
        source.integer("attention.shared_kv_layers", 0, least=0),
    )
    first_full = f"blk.{slides.index(False) if False in slides else 0}"
    stores_values = any(f"{first_full}.attn_{v}.weight" in source.tensors for v in ("v", "qkv"))
    table = source.tensors.get("per_layer_token_embd.weight")
    config = {
        "model_type": "gemma4_text",
        "intermediate_size": widths[0],
        "use_double_wide_mlp": widths[-1] != widths[0],
        "head_dim": size,
        "global_head_dim": common["head_dim"],
        "num_key_value_heads": source.same(keys, among=slides),
        "num_global_key_value_heads": source.same(keys, among=[not s for s in slides]),
        "attention_k_eq_v": not stores_values,
        "num_kv_shared_layers": shared,
        "sliding_window": source.integer("attention.sliding_window"),
        "layer_types": _layer_types(slides),
        "rope_parameters": {FULL: full, SLIDING: _local_rope(source)},
        "hidden_size_per_layer_input": source.integer(
            "embedding_length_per_layer_input", 0, least=0
        ),
        "vocab_size_per_layer_input": table and table.shape[0],
        "num_local_experts": None,
        "num_experts_per_tok": None,
        "moe_intermediate_size": source.get("expert_feed_forward_length"),
    }
    if count := common.get("num_local_experts"):
        top_k = common["num_experts_per_tok"]
        config |= {"enable_moe_block": True, "num_experts": count, "top_k_experts": top_k}
    return config


def _qwen3_5(source: Source, common: Json) -> Json:
    period = source.integer("full_attention_interval", 4)
    usual = [(i + 1) % period > 0 for i in source.layers]
    recurrent = source.each_layer("attention.recurrent_layers", bool, usual)
    keys = "num_value_heads", "value_head_dim", "key_head_dim", "num_key_heads", "conv_kernel_dim"
    # Text has the same position in each of RoPE's sections.
    source.get("rope.dimension_sections")
    config = {
        "model_type": "qwen3_5_text",
        "layer_types": [LINEAR if linear else FULL for linear in recurrent],
        **_heads(source, *(f"linear_{key}" for key in keys)),
    }
    if "num_local_experts" not in common:
        return config
    return config | {
        "model_type": "qwen3_next" if source.architecture == "qwen3next" else "qwen3_5_moe_text",
        "num_experts": common["num_local_experts"],
        "moe_intermediate_size": source.same("expert_feed_forward_length"),
        "shared_expert_intermediate_size": source.same("expert_shared_feed_forward_length"),
    }


ARCHITECTURES: dict[str, Callable[[Source, Json], Json]] = {
    "llama": _llama,
    "qwen2": _qwen,
    "qwen3": _qwen,
    "qwen3moe": _qwen3_moe,
    "qwen35": _qwen3_5,
    "qwen35moe": _qwen3_5,
    "gemma3": _gemma3,
    "gemma4": _gemma4,
    "granite": _granite,
    "granitemoe": _granite,
    "phi3": _phi3,
    "smollm3": _smollm3,
    "gpt-oss": _gpt_oss,
    "granitehybrid": _granite,
    "nemotron_h": _nemotron_h,
    "nemotron_h_moe": _nemotron_h,
    "lfm2": _lfm2,
    "glm4moe": _glm4_moe,
    "qwen3next": _qwen3_5,
    "mistral3": _mistral3,
}
