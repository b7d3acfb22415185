"""Llama checkpoints of any size with made-up weights, for machines that cannot download."""

import json
import math
from pathlib import Path

import ml_dtypes
import numpy as np

from faultbook_llm.checkpoint.writer import TensorWriter


def llama(hidden: int, inner: int, layers: int, heads: int, keys: int, vocab: int) -> dict:
    return {
        "model_type": "llama",
        "hidden_size": hidden,
        "intermediate_size": inner,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": keys,
        "vocab_size": vocab,
        "max_position_embeddings": 8192,
        "rope_theta": 500_000.0,
        "rms_norm_eps": 1e-5,
    }


SHAPES = {
    "tiny": llama(128, 256, 2, 4, 2, 512),
    "1B": llama(2048, 8192, 16, 32, 8, 128256) | {"tie_word_embeddings": True},
    "8B": llama(4096, 14336, 32, 32, 8, 128256),
}
GROUP = 64


def _llama_tensors(config: dict) -> dict[str, tuple[int, ...]]:
    hidden, inner, vocab = (config[f"{key}_size"] for key in ("hidden", "intermediate", "vocab"))
    keys = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    layer = {
        **dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (hidden,)),
        **dict.fromkeys(["self_attn.q_proj", "self_attn.o_proj"], (hidden, hidden)),
        **dict.fromkeys(["self_attn.k_proj", "self_attn.v_proj"], (keys, hidden)),
        **dict.fromkeys(["mlp.gate_proj", "mlp.up_proj"], (inner, hidden)),
        "mlp.down_proj": (hidden, inner),
    }
    modules = {"model.embed_tokens": (vocab, hidden), "model.norm": (hidden,)}
    if not config.get("tie_word_embeddings"):
        modules["lm_head"] = vocab, hidden
    for i in range(config["num_hidden_layers"]):
        modules |= {f"model.layers.{i}.{name}": shape for name, shape in layer.items()}
    return {f"{module}.weight": shape for module, shape in modules.items()}


def write(folder: Path, config: dict, four_bit: bool, shapes: dict | None = None) -> None:
    """Each tensor repeats one random block, since drawing billions of numbers takes minutes.

    `shapes` gives the tensors of a model that is no Llama.
    """
    rng, size = np.random.default_rng(0), 1_000_003
    blocks = {
        "dense": (0.02 * rng.standard_normal(size, np.float32)).astype(ml_dtypes.bfloat16),
        "norm": np.full(size, 1, ml_dtypes.bfloat16),
        "weight": rng.integers(1 << 32, size=size, dtype=np.uint32),
        "scales": np.full(size, 2**-8, ml_dtypes.bfloat16),
        "biases": np.full(size, -7.5 * 2**-8, ml_dtypes.bfloat16),
    }
    layout, fills = {}, {}
    for name, shape in (shapes or _llama_tensors(config)).items():
        module, _, last = name.rpartition(".")
        parts = {last: ("dense" if len(shape) > 1 else "norm", "BF16", shape)}
        if four_bit and len(shape) == 2:
            parts = {p: (p, "BF16", (shape[0], shape[1] // GROUP)) for p in ("scales", "biases")}
            parts["weight"] = "weight", "U32", (shape[0], shape[1] // 8)
        for part, (fill, dtype, stored) in parts.items():
            layout[f"{module}.{part}"], fills[f"{module}.{part}"] = (dtype, stored), blocks[fill]
    with (folder / "model.safetensors").open("wb") as file:
        writer = TensorWriter(file, layout, "pt")
        for name, (_, shape) in layout.items():
            for left in range(math.prod(shape), 0, -size):
                writer.append(name, fills[name][:left])
    packed = {"quantization": {"bits": 4, "group_size": GROUP}} if four_bit else {}
    (folder / "config.json").write_text(json.dumps(config | packed))
