"""The config.json of a quantized checkpoint, as each layout's own library reads it."""

from typing import Any

from ..checkpoint.files import read_object
from ..checkpoint.storage import Storage
from .contents import Contents
from .describe import FULL, SLIDING


def _original(contents: Contents) -> dict[str, Any]:
    return read_object(contents.config.path)


def mlx_config(contents: Contents, storage: Storage) -> dict[str, Any]:
    settings = {"group_size": storage.group, "bits": storage.bits, "mode": "affine"}
    config = _original(contents) | {"quantization": settings, "quantization_config": settings}
    _add_older_spellings(config.get("text_config") or config, contents)
    return config


def _add_older_spellings(config: dict[str, Any], contents: Contents) -> None:
    """mlx-lm needs these spelt out, or spelt as in transformers 4; it would use defaults."""
    spec, ropes = contents.spec, config.get("rope_parameters") or {}
    if spec.family == "qwen3_moe" and spec.experts:
        config["num_experts"] = spec.experts.count
    config["tie_word_embeddings"] = contents.weights.head is None
    if not ropes or config.get("rope_scaling"):
        return
    if FULL in ropes or SLIDING in ropes:
        if spec.family != "gemma3_text":
            return
        config["rope_local_base_freq"] = (ropes.get(SLIDING) or {}).get("rope_theta", 10_000.0)
        full = [i for i, layer in enumerate(spec.layers) if layer.window is None]
        config["sliding_window_pattern"] = full[0] + 1 if full else len(spec.layers) + 1
        ropes = ropes.get(FULL) or {}
    if "rope_theta" in ropes:
        config["rope_theta"] = ropes["rope_theta"]
    if ropes.get("rope_type", "default") != "default":
        config["rope_scaling"] = {key: value for key, value in ropes.items() if key != "rope_theta"}


def compressed_tensors_config(contents: Contents, dense: list[str]) -> dict[str, Any]:
    layout = "nvfp4-pack-quantized"
    weights = {
        "num_bits": 4,
        "type": "float",
        "strategy": "tensor_group",
        "group_size": 16,
        "symmetric": True,
        "dynamic": False,
        "scale_dtype": "torch.float8_e4m3fn",
    }
    settings = {
        "quant_method": "compressed-tensors",
        "format": layout,
        "quantization_status": "compressed",
        "config_groups": {"group_0": {"targets": ["Linear"], "format": layout, "weights": weights}},
        "ignore": sorted({"lm_head", *dense}),
    }
    return _original(contents) | {"quantization_config": settings}
