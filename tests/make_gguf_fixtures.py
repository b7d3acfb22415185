"""Write tiny GGUF files with llama.cpp's converter and quantizer, and llama.cpp's logits for them.

Usage: python make_gguf_fixtures.py [CASE ...]

PYTHONPATH must hold llama-cpp-python's source, the llama.cpp in it, and that one's `gguf-py`.
LLAMA_CPP_LIB_PATH is the folder with llama.cpp's built programs and libraries.
"""

import json
import os
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from conversion import get_model_class
from llama_cpp import Llama

from make_fixtures import CASES as FAMILIES
from make_fixtures import MIN_MARGIN, YARN, Case, Forward, main, text, without

# One for each of the fourteen projections. The embedding is Q8_0.
TYPES = "q2_k q3_k q4_k q5_k q6_k iq4_xs iq4_nl q4_0 q4_1 q5_0 q5_1 mxfp4 f16 bf16"
PROJECTIONS = "attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down"


def quantize(*arguments: object) -> None:
    program = Path(os.environ["LLAMA_CPP_LIB_PATH"], "llama-quantize")
    subprocess.run([program, "--pure", *map(str, arguments), "1"], check=True, capture_output=True)


def as_published(config: dict) -> dict:
    """The converter knows these two families by their older spellings."""
    if config["model_type"] == "granitemoehybrid":
        older = {"linear_attention": "mamba", "full_attention": "attention"}
        return config | {"layer_types": [older[kind] for kind in config["layer_types"]]}
    letters = {"linear_attention": "M", "full_attention": "*", "mlp": "-", "moe": "E"}
    pattern = "".join(letters[kind] for kind in config.pop("layers_block_type"))
    if "E" not in pattern:
        config = without(config, "num_experts_per_tok", "n_routed_experts", "n_group", "topk_group")
    return config | {"hybrid_override_pattern": pattern, "num_hidden_layers": len(pattern)}


def convert(model: Any, scratch: Path, **options: Any) -> Path:
    """To float32, and with no vocabulary. Returns the first file."""
    model.save_pretrained(scratch)
    if model.config.model_type in ("granitemoehybrid", "nemotron_h"):
        options["hparams"] = as_published(json.loads((scratch / "config.json").read_text()))
    kind = get_model_class(type(model).__name__)
    # These models have no layers that predict further tokens.
    kind.no_mtp = True
    converter = kind(scratch, gguf.LlamaFileType.ALL_F32, scratch / "dense.gguf", **options)
    converter = getattr(converter, "impl", converter)
    writer, vocab = converter.gguf_writer, model.config.vocab_size
    converter.set_vocab = lambda: (writer.add_tokenizer_model("none"), writer.add_vocab_size(vocab))
    # Gemma's converter cuts the embedding to the size of the tokenizer.
    (scratch / "tokenizer.model").touch()
    converter._create_vocab_sentencepiece = lambda: ([b""] * vocab,)
    converter.write()
    return min(scratch.glob("*.gguf"))


def save_gguf(model: Any, path: Path, types: tuple[str, ...] = (), **options: Any) -> Forward:
    path.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        source = convert(model, Path(scratch), **options)
        split = ["--keep-split"] * ("split_max_tensors" in options)
        quantize(*split, *types, source, path / "model.gguf", "Q4_0")
        # With packed weights, llama.cpp would round the activations too.
        quantize("--allow-requantize", min(path.glob("*.gguf")), f"{scratch}/wide.gguf", "F32")
        peer = Llama(
            f"{scratch}/wide.gguf",
            n_ctx=64,
            n_threads=1,
            n_threads_batch=1,
            logits_all=True,
            verbose=False,
        )
    if types == every_type():
        tensors = gguf.GGUFReader(path / "model.gguf").tensors
        rows = {
            t.name: gguf.dequantize(t.data[:1], t.tensor_type) for t in tensors if t.data.ndim > 1
        }
        np.savez(path / "expected-rows.npz", **rows)

    def run(ids: list[int]) -> torch.Tensor:
        peer.reset()
        peer.eval(ids)
        return torch.tensor(peer.scores[: len(ids)])

    return run


def like(
    name: str, changes: dict | None = None, margin: float = MIN_MARGIN, **options: Any
) -> Case:
    return Case(
        FAMILIES[name].config | (changes or {}), partial(save_gguf, **options), margin=margin
    )


def every_type() -> tuple[str, ...]:
    names = [f"blk.{i}.{name}.weight" for i in range(2) for name in PROJECTIONS.split()]
    own = [f"{name}={kind}" for name, kind in zip(names, TYPES.split(), strict=True)]
    return ("--token-embedding-type", "q8_0", *(x for one in own for x in ("--tensor-type", one)))


ONE_LAYER = {"num_hidden_layers": 1}
WIDE = {"hidden_size": 256, "intermediate_size": 256, "num_key_value_heads": 1}
# The converter stores neither Gemma 3's attention scale nor its pattern of windows.
GEMMA3 = {
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 6,
    "head_dim": 32,
    "query_pre_attn_scalar": 32,
    "layer_types": ["sliding_attention"] * 5 + ["full_attention"],
}
# llama.cpp has none of what these leave out.
GRANITE_HYBRID = {
    "mamba_proj_bias": False,
    "time_step_limit": (0.0, float("inf")),
    "position_embedding_type": "nope",
}
QWEN3_NEXT = {"mlp_only_layers": [], "linear_key_head_dim": 32}
NEMOTRON_H = {"layers_block_type": ["linear_attention", "mlp", "full_attention"]}
CASES = {
    "gguf-types": Case(
        text("llama", tie_word_embeddings=True, **WIDE), partial(save_gguf, types=every_type())
    ),
    "gguf-llama": like("llama", {"attention_bias": True}),
    "gguf-llama3-rope": like("llama3-rope", ONE_LAYER, fuse_qkv=True),
    "gguf-qwen2": like("qwen2", ONE_LAYER, split_max_tensors=6),
    "gguf-qwen3-yarn": like("qwen3-yarn", ONE_LAYER),
    "gguf-qwen3-moe": like("qwen3-moe", ONE_LAYER),
    "gguf-mixtral": like("mixtral", ONE_LAYER),
    "gguf-gemma3": like("gemma3-text", GEMMA3),
    "gguf-phi3": like("phi3", ONE_LAYER | {"original_max_position_embeddings": 16}),
    "gguf-smollm3": like("smollm3", {"num_hidden_layers": 4, "no_rope_layer_interval": 4}),
    # llama.cpp truncates YaRN's range whatever the file says.
    "gguf-gpt-oss": like(
        "gpt-oss",
        {"rope_parameters": YARN | {"truncate": True}},
        types=("--tensor-type", "exps=mxfp4"),
    ),
    # With int8 activations, these deeper models need wider margins to keep their tokens.
    "gguf-qwen3.5": like("qwen3.5", margin=0.3),
    "gguf-qwen3.5-moe": like("qwen3.5-moe", fuse_gate_up_exps=True),
    "gguf-gemma4": like("gemma4", margin=0.45),
    "gguf-gemma4-moe": like("gemma4-moe"),
    "gguf-granite": like("granite", {"head_dim": 16}),
    "gguf-granite-moe": like("granite-moe", ONE_LAYER),
    "gguf-granite-hybrid": like(
        "granite-hybrid", GRANITE_HYBRID | {"intermediate_size": 64}, margin=0.3
    ),
    "gguf-granite-hybrid-moe": like("granite-hybrid-moe", GRANITE_HYBRID, margin=0.3),
    "gguf-nemotron-h": like("nemotron-h-moe", NEMOTRON_H, margin=0.3),
    "gguf-nemotron-h-moe": like("nemotron-h-moe", {"moe_latent_size": 32}, margin=0.45),
    "gguf-lfm2": like("lfm2", {"conv_bias": False}, margin=0.3),
    "gguf-glm4-moe": like("glm4-moe", margin=0.3),
    "gguf-qwen3-next": like("qwen3-next", QWEN3_NEXT, margin=0.3),
    "gguf-ministral3": like("ministral3", ONE_LAYER),
}

if __name__ == "__main__":
    main(CASES)
