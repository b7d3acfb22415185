"""The config.json that a quantized checkpoint starts from."""

from typing import Any

from ..checkpoint.files import read_object
from .blocks.experts import Experts
from .config import FULL, SLIDING
from .contents import Contents


def source_config(contents: Contents, older_spellings: bool) -> dict[str, Any]:
    config = read_object(contents.config.path)
    if older_spellings:
        _add_older_spellings(config.get("text_config") or config, contents)
    return config


def _add_older_spellings(config: dict[str, Any], contents: Contents) -> None:
    """mlx-lm needs these spelt out, or spelt as in transformers 4; it would use defaults."""
    spec, ropes = contents.spec, config.get("rope_parameters") or {}
    if spec.family == "qwen3_moe" and (experts := spec.blocks(Experts)):
        config["num_experts"] = experts[0].count
    config["tie_word_embeddings"] = "head" not in contents.weights.outer.projections
    if not ropes or config.get("rope_scaling"):
        return
    if FULL in ropes or SLIDING in ropes:
        if spec.family != "gemma3_text":
            return
        config["rope_local_base_freq"] = (ropes.get(SLIDING) or {}).get("rope_theta", 10_000.0)
        full = [*spec.state.paged.get(None, {})]
        config["sliding_window_pattern"] = full[0] + 1 if full else len(spec.layers) + 1
        ropes = ropes.get(FULL) or {}
    if "rope_theta" in ropes:
        config["rope_theta"] = ropes["rope_theta"]
    if ropes.get("rope_type", "default") != "default":
        config["rope_scaling"] = {key: value for key, value in ropes.items() if key != "rope_theta"}
