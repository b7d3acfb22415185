"""Fixtures whose tensors are rescaled by powers of two that cancel, so that their logits stay."""

import numpy as np
import pytest

from faultbook_llm import load
from support.checkpoints import FIXTURES, expected, logit_error, logit_limit

# The head is the embedding, so the last norm makes up for it.
RESIDUAL = {"embed_tokens": 15, "o_proj": 15, "down_proj": 15, "model.norm": -15}
GATE = {"post_attention_layernorm": 8, "gate_proj": -8, "up_proj": 9, "down_proj": -17}
KEYS, VALUES = {"k_proj": 17, "q_proj": -17}, {"v_proj": 17, "o_proj": -17}
CASES = {
    "residual": ("llama", "bfloat16", [RESIDUAL]),
    "gate": ("llama", "bfloat16", [GATE]),
    "keys": ("llama", "bfloat16", [KEYS]),
    "values": ("llama", "bfloat16", [VALUES]),
    "tiny keys and values": (
        "llama",
        "bfloat16",
        [{n: -2 * e for n, e in (KEYS | VALUES).items()}],
    ),
    "normalized keys": ("qwen3", "bfloat16", [{"k_norm": 20, "q_norm": -20}]),
    # Together they leave each weight within float16's range.
    "float16 weights": ("llama", "float16", [RESIDUAL, GATE, VALUES]),
}


@pytest.mark.parametrize("case", CASES)
def test_values_past_the_range_of_float16(device, checkpoint, case):
    name, dtype, changes = CASES[case]
    folder, tensors = checkpoint(name), {}
    if RESIDUAL in changes:
        folder.configure(rms_norm_eps=folder.read()["rms_norm_eps"] * 2**30)
    for key, tensor in folder.tensors().items():
        exponent = sum(e for change in changes for part, e in change.items() if part in key)
        tensors[key] = np.ldexp(tensor.astype("f4"), exponent).astype(dtype)
    prompt, _, logits = expected(FIXTURES / name)
    with load(folder.store(tensors), device) as model:
        assert logit_error(model.logits(prompt), logits) < logit_limit(device)
