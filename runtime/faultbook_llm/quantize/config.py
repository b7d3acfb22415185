"""The config.json that a quantized checkpoint starts from."""

from typing import Any, cast

from ..checkpoint.files import read_object
from ..models.blocks.attention import Attention
from ..models.blocks.experts import Experts
from ..models.config import FULL, LINEAR, SLIDING
from ..models.contents import Contents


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
    if LINEAR in (kinds := config.get("layer_types") or ()) and FULL in kinds:
        config.setdefault("full_attention_interval", kinds.index(FULL) + 1)
    if spec.family.startswith("gemma4"):
        # Its last layer always has full attention.
        heads = cast(Attention, spec.layers[-1][0].block).heads
        config |= {"global_head_dim": heads.size, "num_global_key_value_heads": heads.keys}
    if not ropes or config.get("rope_scaling"):
        return
    if FULL in ropes or SLIDING in ropes:
        if spec.family != "gemma3_text":
            return
        config["rope_local_base_freq"] = (ropes.get(SLIDING) or {}).get("rope_theta", 10_000.0)
        full = [*spec.state.paged.get(None, {})]
        config["sliding_window_pattern"] = full[0] + 1 if full else len(spec.layers) + 1
        ropes = ropes.get(FULL) or {}
    outer = {key: ropes[key] for key in ("rope_theta", "partial_rotary_factor") if key in ropes}
    config |= outer
    if ropes.get("rope_type", "default") != "default":
        config["rope_scaling"] = {key: ropes[key] for key in ropes if key not in outer}
        config["rope_scaling"]["type"] = ropes["rope_type"]
