"""Reads a config into a ModelSpec, refusing by name whatever it cannot honour."""

import re

from faultbook_errors import InvalidRouter, UnsupportedDecoderLayer, UnsupportedGatedActivation

from ..checkpoint.config import Config
from ..kernels.arguments import Activation
from ..ops import experts as expert_ops
from ..ops import rows
from ..ops.kv_cache import Heads
from .families import FAMILIES, Family
from .problems import Problems
from .rope import read_rope
from .spec import Experts, LayerSpec, ModelSpec

MAX_LAYERS = 4096
FULL, SLIDING = "full_attention", "sliding_attention"

ACTIVATIONS = {
    "silu": Activation.SILU,
    "swish": Activation.SILU,
    "gelu": Activation.GELU,
    "gelu_new": Activation.GELU_TANH,
    "gelu_fast": Activation.GELU_TANH,
    "gelu_pytorch_tanh": Activation.GELU_TANH,
}

# Configs carry many keys that mean nothing to the model. A key that was not read is refused if
# its name speaks of the arithmetic and its value is not a neutral one.
_ARITHMETIC = re.compile(
    r"alibi|bias|bidirectional|causal|chunk|clamp|clip|expert|layer_types|limit|logit|lora_rank"
    r"|moe|multiplier|norm|parallel_|position_embedding_type|residual|rope|rotary|scal|sink"
    r"|softcap|window"
)
_HARMLESS = re.compile(
    r"^(_|output_|router_|mamba_|time_step_)|loss|dropout|^chunk_size_feed|^max_window_layers$|logits_to_keep$"
)
_NEUTRAL_AT_ONE = re.compile(r"(factor|multiplier|scale|scaling|pct)$")


def describe(whole: Config, problems: Problems) -> ModelSpec:
    config = whole.section("text_config") if "text_config" in whole else whole
    name = config.text("model_type")
    if name not in FAMILIES:
        problems.add(UnsupportedDecoderLayer.Family(name, ", ".join(FAMILIES)))
        problems.stop()
    family = FAMILIES[name]
    config.values = {**family.defaults, **config.values}

    if family.hybrid and (kind := config.get("position_embedding_type")) != "rope":
        problems.add(UnsupportedDecoderLayer.Positions(repr(kind)))

    hidden, queries = config.integer("hidden_size"), config.integer("num_attention_heads")
    keys = config.integer("num_key_value_heads", queries)
    heads = Heads(queries, keys, config.integer("head_dim", hidden // queries))
    with problems.collect():
        heads.check()
    epsilon = config.number("rms_norm_eps", 1e-6, positive=False)
    with problems.collect():
        rows.check_epsilon(epsilon)
    activation = config.text(family.activation_key, "silu")
    if activation not in ACTIVATIONS:
        problems.add(UnsupportedGatedActivation(activation))
    experts = _experts(config, family, problems)
    layers = _layers(config, family, heads, problems)

    def multiplier(key: str, usual: float = 1.0) -> float:
        return config.number(key, 1.0) if family.multipliers else usual

    scale = (config.number("query_pre_attn_scalar") if family.gemma else heads.size) ** -0.5
    inner_key = "shared_intermediate_size" if family.hybrid else "intermediate_size"
    spec = ModelSpec(
        family=name,
        vocab=config.integer("vocab_size"),
        hidden=hidden,
        inner=0 if all(layer.routed for layer in layers) else config.integer(inner_key),
        heads=heads,
        layers=layers,
        experts=experts,
        context=max(
            [config.integer("max_position_embeddings", 2048), *(x.rope.context for x in layers)]
        ),
        activation=ACTIVATIONS.get(activation, Activation.SILU),
        epsilon=epsilon,
        tied=config.flag("tie_word_embeddings") or whole.flag("tie_word_embeddings"),
        biased=_biased(config, family),
        qk_norm=family.qk_norm,
        post_norms=family.gemma,
        norm_offset=float(family.gemma),
        attention_scale=multiplier("attention_multiplier", scale),
        embedding_multiplier=multiplier("embedding_multiplier", hidden ** (0.5 * family.gemma)),
        residual_multiplier=multiplier("residual_multiplier"),
        logit_multiplier=1 / multiplier("logits_scaling"),
    )
    _refuse_unread(config, spec, problems)
    problems.stop()
    return spec


def _biased(config: Config, family: Family) -> frozenset[str]:
    by_flag = {"attention_bias": ("qkv", "o"), "mlp_bias": ("mlp",)}
    flagged = [part for flag in family.bias_flags if config.flag(flag) for part in by_flag[flag]]
    return frozenset([*family.biased, *flagged])


def _experts(config: Config, family: Family, problems: Problems) -> Experts | None:
    if family.expert_size_key is None:
        return None
    keys = [key for key in ("num_local_experts", "num_experts") if key in config]
    counts = [config.integer(key, least=0) for key in keys or ["num_local_experts"]]
    experts = Experts(
        counts[0],
        config.integer("num_experts_per_tok", least=0),
        config.integer(family.expert_size_key),
        config.flag("norm_topk_prob", True),
    )
    with problems.collect():
        if len(set(counts)) > 1:
            raise InvalidRouter.TwoCounts(counts[0], counts[1])
        expert_ops.check(experts.count, experts.top_k)
    return experts


def _layer_types(config: Config, family: Family, count: int) -> list[str]:
    if family.windows == "late":
        first = config.integer("max_window_layers", least=0)
        usual = [SLIDING if i >= first else FULL for i in range(count)]
    elif family.windows == "pattern":
        period = config.integer("sliding_window_pattern", 6)
        usual = [SLIDING if (i + 1) % period else FULL for i in range(count)]
    else:
        usual = [SLIDING if family.windows == "all" else FULL] * count
    given = config.items("layer_types", str)
    if family.hybrid:
        given = [FULL if kind == "attention" else kind for kind in given or ["mamba"] * count]
    if given and len(given) != count:
        raise config.invalid("layer_types", f"a list of {count} layer types")
    for kind in given:
        if kind != FULL and (kind != SLIDING or family.windows == "none"):
            raise UnsupportedDecoderLayer.LayerType(kind)
    return given or usual


def _layers(
    config: Config, family: Family, heads: Heads, problems: Problems
) -> tuple[LayerSpec, ...]:
    count = config.integer("num_hidden_layers")
    if count > MAX_LAYERS:
        raise config.invalid("num_hidden_layers", f"at most {MAX_LAYERS}")
    window = None
    if family.windows != "none" and "sliding_window" in config:  # noqa: SIM102
        if not family.window_switch or config.flag("use_sliding_window"):
            window = config.integer("sliding_window")
    config.get("use_sliding_window")
    dense = set(config.items("mlp_only_layers", int))
    step = config.integer("decoder_sparse_step", 1)
    with problems.collect():
        types = _layer_types(config, family, count)
        heads.check()
        ropes = {t: read_rope(config, heads.size, t, local_base=family.gemma) for t in set(types)}
        return tuple(
            LayerSpec(
                ropes[kind],
                window if kind == SLIDING else None,
                routed=bool(family.expert_size_key) and i not in dense and (i + 1) % step == 0,
            )
            for i, kind in enumerate(types)
        )
    # These are accounted for, and must not be reported again as keys that nothing reads.
    for key in list(config.values):
        if key.startswith("rope_"):
            config.get(key)
    return ()


def _refuse_unread(config: Config, spec: ModelSpec, problems: Problems) -> None:
    for key, value in config.unread().items():
        suspect = _ARITHMETIC.search(key) and not _HARMLESS.search(key)
        if suspect and not _changes_nothing(key, value, spec):
            problems.add(UnsupportedDecoderLayer.Setting(config.name(key), repr(value)))


def _changes_nothing(key: str, value: object, spec: ModelSpec) -> bool:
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
    if re.fullmatch(r"(rope|rotary_emb|rotary)_base", key):
        return all(value == layer.rope.theta for layer in spec.layers)
    implied = {
        r"(rotary|rotary_emb|rope)_dim": spec.heads.size,
        r"(layer_?|rms_)?norm_eps(ilon)?": spec.epsilon,
        r"(rope|rotary|rotary_emb)_(ratio|fraction|percent(age)?)": 1,
        r"(use_)?(rms_?norm|rope)": True,
        r"normalization_function": "rmsnorm",
        r"(use_)?qk_(layer)?norm": spec.qk_norm,
        r"(add_|use_)?qkv_bias": "qkv" in spec.biased,
    }
    return any(re.fullmatch(name, key) and value == same for name, same in implied.items())
