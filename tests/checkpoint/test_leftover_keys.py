"""Keys that a config has kept from another architecture."""

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import load
from support.checkpoints import FIXTURES, Checkpoint

PROMPT = [5, 6, 7, 8]


def logits(folder, device):
    with load(folder, device) as model:
        return model.logits(PROMPT)


def leftovers(name):
    """Each key with a value that changes nothing, and one that would."""
    config = Checkpoint(FIXTURES / name).read()
    head = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    if name == "llama":
        context = config["max_position_embeddings"]
        return {"sliding_window": (context, context - 1)}
    return {
        "rotary_dim": (head, head // 4),
        "layer_norm_eps": (config["rms_norm_eps"], 0.1),
        "layer_norm_epsilon": (config["rms_norm_eps"], 0.1),
        "scale_attn_weights": (True, False),
        "rope_ratio": (1, 50),
        "rotary_emb_base": (config["rope_parameters"]["rope_theta"], 77),
    }


@pytest.mark.parametrize("name", ["qwen2", "mixtral", "llama"])
def test_values_that_change_nothing_load(cpu, checkpoint, name):
    neutral = {key: value for key, (value, _) in leftovers(name).items()}
    folder = checkpoint(name, num_logits_to_keep=1, **neutral)
    np.testing.assert_array_equal(logits(folder, cpu), logits(FIXTURES / name, cpu))


@pytest.mark.parametrize(
    ("name", "key"), [(name, key) for name in ("qwen2", "llama") for key in leftovers(name)]
)
def test_values_that_would_change_the_logits_are_refused(cpu, checkpoint, name, key):
    with pytest.raises(errors.UnsupportedDecoderLayer, match=key):
        load(checkpoint(name, **{key: leftovers(name)[key][1]}), cpu)


def test_yarns_attn_factor_is_ignored_as_in_transformers(cpu, checkpoint):
    folder = checkpoint("qwen3-yarn")
    folder.configure(rope_parameters=folder.read()["rope_parameters"] | {"attn_factor": 0.9})
    np.testing.assert_array_equal(logits(folder, cpu), logits(FIXTURES / "qwen3-yarn", cpu))
