"""Gives GGUF tensors their names in transformers, and undoes what llama.cpp's converter did."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from faultbook_errors import InvalidGguf

from .source import FULL, LINEAR, Json
from .tensor import GgufTensor, Index

_OUTSIDE_LAYERS = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "per_layer_token_embd": "model.embed_tokens_per_layer",
    "per_layer_model_proj": "model.per_layer_model_projection",
    "per_layer_proj_norm": "model.per_layer_projection_norm",
}
_OWN_OUTSIDE_LAYERS = {
    "nemotron_h": {"token_embd": "model.embeddings", "output_norm": "model.norm_f"},
    "lfm2": {"token_embd_norm": "model.embedding_norm"},
}
# A key with no ending stands for both `.weight` and `.bias`.
_IN_LAYERS = {
    "attn_norm": "input_layernorm",
    "attn_output": "self_attn.o_proj",
    **{f"attn_{x}": f"self_attn.{x}_proj" for x in "qkv"},
    **{f"attn_{x}_norm": f"self_attn.{x}_norm" for x in "qk"},
    "attn_sinks.weight": "self_attn.sinks",
    "post_attention_norm": "post_attention_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate_inp": "mlp.gate",
    **{f"ffn_{x}": f"mlp.{x}_proj" for x in ("gate", "up", "down")},
    "ffn_gate_inp_shexp": "mlp.shared_expert_gate",
}
_GEMMA = {"ffn_norm": "pre_feedforward_layernorm", "post_ffw_norm": "post_feedforward_layernorm"}
_GATED_DELTA = {
    "attn_qkv": "linear_attn.in_proj_qkv",
    "attn_gate": "linear_attn.in_proj_z",
    "ssm_alpha": "linear_attn.in_proj_a",
    "ssm_beta": "linear_attn.in_proj_b",
    "ssm_in": "linear_attn.in_proj_qkvz",
    "ssm_ba": "linear_attn.in_proj_ba",
}
_SCAN = {"ssm_a": "A_log", "ssm_dt.bias": "dt_bias", "ssm_d": "D", "ssm_in": "in_proj"}
_SCAN |= {"ssm_conv1d": "conv1d", "ssm_norm": "norm", "ssm_out": "out_proj"}


def _banks(block: str) -> dict[str, str]:
    return {f"ffn_{x}_exps": f"{block}switch_mlp.{x}_proj" for x in ("gate", "up", "down")}


def _scan(module: str) -> dict[str, str]:
    return {kind: f"{module}.{name}" for kind, name in _SCAN.items()}


def _shared(module: str) -> dict[str, str]:
    return {f"ffn_{x}_shexp": f"{module}.{x}_proj" for x in ("gate", "up", "down")}


_BY_FAMILY = {
    "granitemoehybrid": _scan("mamba") | _shared("mlp"),
    "nemotron_h": {
        **_scan("mixer"),
        **_banks("mixer."),
        **_shared("mixer.shared_experts"),
        **{f"attn_{x}": f"mixer.{x[0]}_proj" for x in ("q", "k", "v", "output")},
        **{f"ffn_{x}": f"mixer.{x}_proj" for x in ("up", "down")},
        "attn_norm": "norm",
        "ffn_gate_inp": "mixer.gate",
        "exp_probs_b.bias": "mixer.gate.e_score_correction_bias",
        "ffn_latent_down": "mixer.fc1_latent_proj",
        "ffn_latent_up": "mixer.fc2_latent_proj",
    },
    "lfm2": {
        **{f"shortconv.{x}": f"conv.{x}" for x in ("conv", "in_proj", "out_proj")},
        **{f"ffn_{x}": f"feed_forward.w{i}" for i, x in enumerate(("gate", "down", "up"), 1)},
        **{f"attn_{x}_norm": f"self_attn.{x}_layernorm" for x in "qk"},
        "attn_output": "self_attn.out_proj",
        "attn_norm": "operator_norm",
        "ffn_norm": "ffn_norm",
    },
    "glm4_moe": {
        **_shared("mlp.shared_experts"),
        "exp_probs_b.bias": "mlp.gate.e_score_correction_bias",
    },
    "mixtral": {"ffn_gate_inp": "block_sparse_moe.gate", **_banks("block_sparse_moe.")},
    "granitemoe": {"ffn_gate_inp": "block_sparse_moe.router.layer", **_banks("block_sparse_moe.")},
    "gpt_oss": {"ffn_gate_inp": "mlp.router"},
    "phi3": {"ffn_up": "mlp.gate_up_proj"},
    "gemma3_text": _GEMMA,
    "gemma4_text": {
        **_GEMMA,
        **_banks(""),
        "ffn_gate_inp": "router.proj",
        "ffn_gate_inp.scale": "router.scale",
        "ffn_down_exps.scale": "router.per_expert_scale",
        "pre_ffw_norm_2": "pre_feedforward_layernorm_2",
        "post_ffw_norm_1": "post_feedforward_layernorm_1",
        "post_ffw_norm_2": "post_feedforward_layernorm_2",
        "layer_output_scale.weight": "layer_scalar",
        "inp_gate": "per_layer_input_gate",
        "proj": "per_layer_projection",
        "post_norm": "post_per_layer_input_norm",
    },
}
# llama.cpp rotates neighbouring pairs in these, where transformers pairs a head's two halves.
_INTERLEAVED = (
    "llama",
    "mixtral",
    "granite",
    "granitemoe",
    "granitemoehybrid",
    "smollm3",
    "ministral3",
)
_NORMS_PLUS_ONE = ("gemma3_text", "qwen3_5_text", "qwen3_5_moe_text", "qwen3_next")
# These went into the config.
_ROPE_TABLES = ("rope_freqs.weight", "rope_factors_long.weight", "rope_factors_short.weight")
_NAME = re.compile(r"(?:blk\.(\d{1,9})\.)?(.*?)(\.weight|\.bias|)", re.DOTALL)


def restore(stored: Iterable[GgufTensor], config: Json, blocks: int) -> Iterator[GgufTensor]:
    """An unknown tensor keeps its name, and is then refused as unused."""
    outside = _OUTSIDE_LAYERS | _OWN_OUTSIDE_LAYERS.get(config["model_type"], {})
    for tensor in stored:
        number, kind, ending = _NAME.fullmatch(tensor.name).groups()  # type: ignore[union-attr]
        if number is None:
            if tensor.name not in _ROPE_TABLES:
                name = outside.get(kind, kind) + ending
                yield _restore_norm(replace(tensor, name=name), kind, config)
        elif int(number) < config["num_hidden_layers"]:
            yield from _Layer(int(number), config).restore(tensor, kind, ending)
        # The blocks after the last layer only predict further tokens.
        elif int(number) >= blocks:
            yield tensor


def _restore_norm(tensor: GgufTensor, kind: str, config: Json) -> GgufTensor:
    if config["model_type"] in _NORMS_PLUS_ONE and kind.endswith("_norm") and kind != "ssm_norm":
        return replace(tensor, convert=lambda weight: weight - 1)
    return tensor


def _restore_recurrent(tensor: GgufTensor, kind: str) -> GgufTensor:
    if kind in ("ssm_conv1d", "shortconv.conv") and len(tensor.shape) == 2:
        return replace(tensor, shape=(tensor.height, 1, tensor.width))
    if kind in ("ssm_a", "ssm_d", "ssm_norm"):
        tensor = replace(tensor, shape=(tensor.height * tensor.width,))
    return replace(tensor, convert=lambda a: np.log(-a)) if kind == "ssm_a" else tensor


class _Layer:
    def __init__(self, number: int, config: Json) -> None:
        self._number, self._config, self._family = number, config, config["model_type"]
        self._type = config["layer_types"][number] if "layer_types" in config else FULL
        self._delta = self._type == LINEAR and "linear_key_head_dim" in config
        own = (
            _scan("linear_attn") | _GATED_DELTA if self._delta else _BY_FAMILY.get(self._family, {})
        )
        self._names = _IN_LAYERS | _banks("mlp.") | _shared("mlp.shared_expert") | own

    def restore(self, whole: GgufTensor, whole_kind: str, ending: str) -> Iterator[GgufTensor]:
        for kind, tensor in self._split(whole, whole_kind).items():
            if name := self._names.get(kind + ending) or (
                kind in self._names and self._names[kind] + ending
            ):
                tensor = replace(tensor, name=f"model.layers.{self._number}.{name}")
            if kind in ("attn_q", "attn_k") and self._family in _INTERLEAVED:
                size = self._config["head_dim"]
                _check(tensor, tensor.height % size == size % 2 == 0)
                tensor = tensor.select(_transposed(tensor.height // size, size // 2, 2))
            elif kind == "ffn_gate_inp_shexp" and len(tensor.shape) == 1:
                tensor = replace(tensor, shape=(1, *tensor.shape), width=tensor.shape[0])
            elif self._delta and self._family != "qwen3_next":
                tensor = self._gather_value_heads(tensor, kind)
            yield _restore_norm(_restore_recurrent(tensor, kind), kind, self._config)

    def _split(self, tensor: GgufTensor, kind: str) -> dict[str, GgufTensor]:
        """Take apart what the converter fused."""
        config = self._config
        if kind == "ffn_gate_up_exps":
            _check(tensor, len(tensor.shape) == 3 and tensor.shape[1] % 2 == 0)
            count, shape = tensor.shape[0], (tensor.shape[0], tensor.shape[1] // 2, tensor.width)
            halves = _transposed(1, count, 2, shape[1]).reshape(2, -1)
            gate, up = (replace(tensor, shape=shape, index=rows) for rows in halves)
            return {"ffn_gate_exps": gate, "ffn_up_exps": up}
        if kind == "attn_qkv" and not self._delta:
            size = config["head_dim"]
            size = config.get("global_head_dim", size) if self._type == FULL else size
            # In Qwen3.5, each query has a gate beside it.
            queries = config["num_attention_heads"] * size << ("linear_key_head_dim" in config)
            keys = (tensor.height - queries) // 2
            sizes = {"attn_q": queries, "attn_k": keys, "attn_v": keys}
        elif kind == "attn_qkv_gate" and self._delta:
            values = config["linear_num_value_heads"] * config["linear_value_head_dim"]
            sizes = {"attn_qkv": tensor.height - values, "attn_gate": values}
        elif kind == "ssm_beta_alpha" and self._delta:
            sizes = dict.fromkeys(("ssm_beta", "ssm_alpha"), config["linear_num_value_heads"])
        else:
            return {kind: tensor}
        _check(tensor, min(sizes.values()) > 0 and sum(sizes.values()) == tensor.height)
        parts = np.split(np.arange(tensor.height), np.cumsum(list(sizes.values()))[:-1])
        return dict(zip(sizes, map(tensor.select, parts), strict=True))

    def _gather_value_heads(self, tensor: GgufTensor, kind: str) -> GgufTensor:
        """transformers keeps the value heads of a key head together, where llama.cpp deals them."""
        keys, values = (self._config[f"linear_num_{x}_heads"] for x in ("key", "value"))
        size = self._config["linear_value_head_dim"]
        if kind == "ssm_out":
            _check(tensor, values % keys == 0 and tensor.width == values * size)
            return replace(tensor, columns=_transposed(1, values // keys, keys))
        if kind in ("ssm_a", "ssm_dt", "ssm_alpha", "ssm_beta"):
            size = 1
        elif kind not in ("attn_qkv", "attn_gate", "ssm_conv1d"):
            return tensor
        # The rows of the values come last.
        first = tensor.height - values * size
        _check(tensor, values % keys == 0 and first >= 0)
        dealt = first + _transposed(1, values // keys, keys, size)
        return tensor.select(np.concatenate([np.arange(first), dealt]))


@lru_cache(maxsize=8)
def _transposed(count: int, rows: int, columns: int, run: int = 1) -> Index:
    """The order that transposes each of `count` grids, whose cells are runs of indices."""
    grids = np.arange(count * rows * columns * run).reshape(count, rows, columns, run)
    return grids.swapaxes(1, 2).ravel()


def _check(tensor: GgufTensor, fits: bool) -> None:
    if not fits:
        raise InvalidGguf.Heads(str(tensor.path), tensor.stored_name, tensor.shape)
