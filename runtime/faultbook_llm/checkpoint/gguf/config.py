"""The config.json that a GGUF file's metadata stands for."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from faultbook_errors import NOTE_NOT_IN, InvalidValue, MissingTensor, UnsupportedDecoderLayer

from ..config import Config
from .tensor import GgufTensor

Json = dict[str, Any]

FULL, SLIDING = "full_attention", "sliding_attention"
# A count above this is refused later, but must not be looped over first.
_MAX_LAYERS = 1 << 16


class Source(Config):
    """The keys of the file's architecture, and what only its tensors tell."""

    def __init__(
        self,
        metadata: Config,
        tensors: Mapping[str, GgufTensor],
        floats: Callable[[str], list[float]],
    ) -> None:
        self.architecture = metadata.text("general.architecture")
        prefix = f"{self.architecture}."
        super().__init__(metadata.under(prefix).values, metadata.path, prefix)
        self.tensors, self.floats = tensors, floats

    @property
    def layers(self) -> range:
        """Without those that only predict further tokens."""
        count = self.integer("block_count") - self.integer("nextn_predict_layers", 0, least=0)
        if not 0 < count <= _MAX_LAYERS:
            raise self.invalid("block_count", InvalidValue.Range, 1, _MAX_LAYERS)
        return range(count)

    def each_layer(self, key: str, kind: type, default: list[Any] | None = None) -> list[Any]:
        """A key holds one value for all layers, or a list."""
        values, count = self.items(key, kind) or default or [], len(self.layers)
        if len(values) != 1 and len(values) < count:
            raise self.invalid(key, InvalidValue.PerLayer, kind.__name__)
        return values * count if len(values) == 1 else values[:count]

    def same(self, key: str, default: int | None = None, among: list[bool] | None = None) -> int:
        """The size that all layers, or all the chosen ones, must share."""
        sizes = self.each_layer(key, int, None if default is None else [default])
        chosen = {size for i, size in enumerate(sizes) if among is None or among[i]} or {sizes[0]}
        if len(chosen) > 1 or min(chosen) < 1:
            raise self.invalid(key, InvalidValue.SameForLayers)
        return int(chosen.pop())

    def slides(self, period: int) -> list[bool]:
        key = "attention.sliding_window_pattern"
        if isinstance(self.get(key), list):
            return self.each_layer(key, bool)
        return [(i + 1) % self.integer(key, period) > 0 for i in self.layers]

    def renamed(self, **keys: str) -> Json:
        return {ours: self.get(theirs) for ours, theirs in keys.items() if theirs in self}


def model_config(source: Source) -> Json:
    if source.architecture not in _ARCHITECTURES:
        known = ", ".join(_ARCHITECTURES)
        raise UnsupportedDecoderLayer.Architecture(str(source.path), source.architecture, known)
    if "token_embd.weight" not in source.tensors:
        error = MissingTensor("token_embd.weight")
        error.add_note(NOTE_NOT_IN.format(path=source.path))
        raise error
    config = _common(source)
    config |= _ARCHITECTURES[source.architecture](source, config)
    weights: Counter[str] = Counter()
    for tensor in source.tensors.values():
        weights[tensor.dtype] += tensor.height * tensor.width
    config["quantization_config"] = {"quant_method": "gguf", "type": weights.most_common()[0][0]}
    # The model refuses any of these that speaks of its arithmetic.
    return source.unread() | config


def _common(source: Source) -> Json:
    hidden, heads = source.integer("embedding_length"), source.same("attention.head_count")
    size = source.integer("attention.key_length", hidden // heads)
    if source.integer("attention.value_length", size) != size:
        raise source.invalid("attention.value_length", InvalidValue.AsForKeys, size)
    config = {
        "vocab_size": source.tensors["token_embd.weight"].shape[0],
        "hidden_size": hidden,
        "num_hidden_layers": len(source.layers),
        "num_attention_heads": heads,
        "head_dim": size,
        "max_position_embeddings": source.integer("context_length"),
        "rms_norm_eps": source.number("attention.layer_norm_rms_epsilon", positive=False),
        "rope_parameters": _rope(source, size),
        "tie_word_embeddings": "output.weight" not in source.tensors,
    }
    # Gemma 4 is alone in having sizes that differ among layers.
    if source.architecture != "gemma4":
        config["num_key_value_heads"] = source.same("attention.head_count_kv", heads)
        if any(source.items("feed_forward_length", int)):
            config["intermediate_size"] = source.same("feed_forward_length")
    if source.integer("expert_count", 0, least=0):
        config["num_local_experts"] = source.integer("expert_count")
        config["num_experts_per_tok"] = source.same("expert_used_count")
    source.get("expert_used_count")
    if not source.flag("attention.causal", True):
        config["is_causal"] = False
    return config | source.renamed(final_logit_softcapping="final_logit_softcapping")


def _rope(source: Source, head_size: int) -> Json:
    kind = source.text("rope.scaling.type", "linear")
    # Zero stands for no scaling.
    older = source.number("rope.scale_linear", 0.0, positive=False)
    factor = source.number("rope.scaling.factor", older, positive=False) or 1.0
    original = source.renamed(
        original_max_position_embeddings="rope.scaling.original_context_length"
    )
    rope: Json = {"rope_type": "default", "rope_theta": source.number("rope.freq_base", 10_000.0)}
    if (rotated := source.integer("rope.dimension_count", head_size)) != head_size:
        # Just over the ratio, so that rounding down gives the count back.
        rope["partial_rotary_factor"] = (rotated + 0.001) / head_size
    # llama.cpp turns Llama 3's scaling into a divisor for each frequency.
    divisors = source.floats("rope_freqs.weight")
    short = divisors or source.floats("rope_factors_short.weight")
    long = divisors or source.floats("rope_factors_long.weight")
    tabled = "rope_factors_long.weight" in source.tensors
    magnitude = source.number("rope.scaling.attn_factor", 1.0) if tabled else 1.0
    if short or long:
        rope |= original | {"rope_type": "longrope", "short_factor": short, "long_factor": long}
        rope["attention_factor"] = magnitude
    elif kind == "yarn":
        rope |= original | {"rope_type": kind, "factor": factor}
        rope |= source.renamed(
            beta_fast="rope.scaling.yarn_beta_fast",
            beta_slow="rope.scaling.yarn_beta_slow",
            truncate="rope.scaling.yarn_truncate",
        )
        # The converter writes this for a config's `attn_factor` too, and llama.cpp ignores it.
        source.get("rope.scaling.yarn_attn_factor")
    elif kind != "none" and factor != 1:
        rope |= {"rope_type": kind, "factor": factor}
    # Only Granite gives this a meaning.
    source.get("rope.scaling.finetuned")
    return rope


def _layer_types(slides: list[bool]) -> list[str]:
    return [SLIDING if sliding else FULL for sliding in slides]


def _biases(source: Source) -> Json:
    flags = {"attention_bias": "blk.0.attn_output.bias", "mlp_bias": "blk.0.ffn_down.bias"}
    return {flag: name in source.tensors for flag, name in flags.items()}


def _llama(source: Source, common: Json) -> Json:
    if "num_local_experts" in common:
        return {"model_type": "mixtral"}
    return {"model_type": "llama"} | _biases(source)


def _qwen(source: Source, common: Json) -> Json:
    return {"model_type": source.architecture} | _biases(source)


def _qwen3_moe(source: Source, common: Json) -> Json:
    size = source.same("expert_feed_forward_length")
    source.get("expert_shared_feed_forward_length")
    dense = [i for i in source.layers if f"blk.{i}.ffn_down.weight" in source.tensors]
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
    if "num_local_experts" in common:
        return config | {"model_type": "granitemoe"} | _biases(source)
    # Granite 4 with attention layers only is stored as Granite 3, with one key of its own.
    config |= source.renamed(intermediate_size="expert_shared_feed_forward_length")
    return config | {"model_type": "granite"} | _biases(source)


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
    value_heads = source.integer("ssm.time_step_rank")
    # Text has the same position in each of RoPE's sections.
    source.get("rope.dimension_sections")
    config = {
        "model_type": "qwen3_5_text",
        "layer_types": ["linear_attention" if linear else FULL for linear in recurrent],
        "linear_conv_kernel_dim": source.integer("ssm.conv_kernel"),
        "linear_key_head_dim": source.integer("ssm.state_size"),
        "linear_num_key_heads": source.integer("ssm.group_count"),
        "linear_num_value_heads": value_heads,
        "linear_value_head_dim": source.integer("ssm.inner_size") // value_heads,
    }
    if "num_local_experts" not in common:
        return config
    return config | {
        "model_type": "qwen3_5_moe_text",
        "num_experts": common["num_local_experts"],
        "moe_intermediate_size": source.same("expert_feed_forward_length"),
        "shared_expert_intermediate_size": source.same("expert_shared_feed_forward_length"),
    }


_ARCHITECTURES: dict[str, Callable[[Source, Json], Json]] = {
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
}
