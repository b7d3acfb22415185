"""The config.json that a GGUF file's metadata stands for."""

from collections import Counter

from faultbook_errors import NOTE_NOT_IN, InvalidValue, MissingTensor, UnsupportedDecoderLayer

from .architectures import ARCHITECTURES
from .source import Json, Source


def model_config(source: Source) -> Json:
    if source.architecture not in ARCHITECTURES:
        known = ", ".join(ARCHITECTURES)
        raise UnsupportedDecoderLayer.Architecture(str(source.path), source.architecture, known)
    if "token_embd.weight" not in source.tensors:
        error = MissingTensor("token_embd.weight")
        error.add_note(NOTE_NOT_IN.format(path=source.path))
        raise error
    config = _common(source)
    config |= ARCHITECTURES[source.architecture](source, config)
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
    epsilon = "attention.layer_norm_rms_epsilon"
    if source.architecture.startswith("nemotron_h"):
        epsilon = source.spelling("attention.layer_norm_epsilon", epsilon)
    config = {
        "vocab_size": source.tensors["token_embd.weight"].shape[0],
        "hidden_size": hidden,
        "num_hidden_layers": len(source.layers),
        "num_attention_heads": heads,
        "head_dim": size,
        "max_position_embeddings": source.integer("context_length"),
        "rms_norm_eps": source.number(epsilon, positive=False),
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
