"""Random weights are evidence only if a wrong run cannot pass: each piece must move the logits."""

import re

import numpy as np
import pytest

from faultbook_llm import load
from support.checkpoints import expected, logit_error

pytestmark = pytest.mark.slow

# The widest limit that a dense fixture is held to, on any device.
LIMIT = 0.04
MULTIPLIERS = [f"{name}_multiplier" for name in ("embedding", "residual", "attention")]
ROUTER = [{"n_group": 1, "topk_group": 1}, {"routed_scaling_factor": 1}]
# For each fixture, changes to its config that leave one piece out.
SETTINGS = {
    "granite-hybrid": [
        *({key: 1} for key in (*MULTIPLIERS, "logits_scaling")),
        *({"time_step_limit": limits} for limits in ([0, 1.2], [0.4, 1e9])),
        {"position_embedding_type": "rope"},
    ],
    "granite-hybrid-moe": [{"position_embedding_type": "nope"}, {"num_experts_per_tok": 1}],
    "nemotron-h": [],
    "nemotron-h-moe": [*ROUTER, {"norm_topk_prob": False}],
    "nemotron-h-latent": [*ROUTER, {"norm_topk_prob": True}],
    "lfm2": [{"rope_parameters": {"rope_theta": 1e6}}],
    "glm4-moe": [
        *ROUTER,
        {"norm_topk_prob": False},
        {"rope_parameters": {"partial_rotary_factor": 1}},
    ],
    "qwen3-next": [{"norm_topk_prob": False}, {"rope_parameters": {"partial_rotary_factor": 1}}],
    "ministral3": [
        {"rope_parameters": change}
        for change in ({"llama_4_scaling_beta": 0}, {"mscale_all_dim": 0}, {"factor": 1})
    ],
    "gemma4-unified": [{"final_logit_softcapping": None}, {"sliding_window": 1024}],
}
# Matrices that only a part of a branch passes through.
SIDE_PATHS = re.compile(r"shared_|in_proj_ba|latent")


def error_of(folder, cpu):
    prompt, _, logits = expected(folder)
    with load(folder, cpu) as model:
        return logit_error(model.logits(prompt), logits)


def neutral(name, array, model_type):
    """None for a matrix that no run could leave out."""
    if "conv" in name and array.ndim == 3:
        # It then sees only the token itself.
        return array * (np.arange(array.shape[2]) == array.shape[2] - 1).astype(array.dtype)
    if array.ndim > 1:
        return np.zeros_like(array) if SIDE_PATHS.search(name) else None
    from_one = model_type == "qwen3_next" and "linear_attn" not in name
    return np.full_like(array, name.endswith(("weight", "scalar")) and not from_one)


@pytest.mark.parametrize("name", SETTINGS)
def test_each_setting_counts(cpu, checkpoint, name):
    folder = checkpoint(name)
    config, moved = folder.read(), {}
    assert error_of(folder, cpu) < LIMIT
    for change in SETTINGS[name]:
        merged = {k: config[k] | v if isinstance(v, dict) else v for k, v in change.items()}
        moved[str(change)] = error_of(folder.write("config.json", config | merged), cpu)
    assert {change: error for change, error in moved.items() if error < LIMIT} == {}


@pytest.mark.parametrize("name", SETTINGS)
def test_each_vector_counts(cpu, checkpoint, name):
    folder = checkpoint(name)
    tensors, model_type, kinds = folder.tensors(), folder.read()["model_type"], {}
    for key, array in tensors.items():
        if (plain := neutral(key, array, model_type)) is not None:
            kinds.setdefault(re.sub(r"\.\d+\.", ".", key), {})[key] = plain
    moved = {kind: error_of(folder.store(tensors | some), cpu) for kind, some in kinds.items()}
    assert len(moved) > 2
    assert {kind: error for kind, error in moved.items() if error < LIMIT} == {}
