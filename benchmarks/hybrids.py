"""CPU speed of hybrid models against llama.cpp, on made-up weights of their published shapes."""

import argparse
import shutil
from itertools import chain
from pathlib import Path

import cpu
import llama_cpp
import synthetic
from llama_cpp import WORK

Shapes = dict[str, tuple[int, ...]]

GRANITE = synthetic.llama(1536, 4096, 40, 12, 4, 100352) | {
    "model_type": "granitemoehybrid",
    "architectures": ["GraniteMoeHybridForCausalLM"],
    "layer_types": ["attention" if i % 10 == 5 else "mamba" for i in range(40)],
    "position_embedding_type": "nope",
    "shared_intermediate_size": 4096,
    "num_local_experts": 0,
    "num_experts_per_tok": 0,
    "mamba_n_heads": 48,
    "mamba_d_head": 64,
    "mamba_d_state": 128,
    "mamba_n_groups": 1,
    "mamba_d_conv": 4,
    "mamba_expand": 2,
    "attention_multiplier": 1 / 128,
    "embedding_multiplier": 12,
    "residual_multiplier": 0.22,
    "logits_scaling": 6,
}
LFM2 = synthetic.llama(2048, 8192, 16, 32, 8, 65536) | {
    "model_type": "lfm2",
    "architectures": ["Lfm2ForCausalLM"],
    "layer_types": ["full_attention" if i in (2, 5, 8, 10, 12, 14) else "conv" for i in range(16)],
    "block_auto_adjust_ff_dim": False,
    "norm_eps": 1e-5,
}


def granite_layer(kind: str) -> Shapes:
    shapes = dict.fromkeys(["input_layernorm.weight", "post_attention_layernorm.weight"], (1536,))
    shapes["shared_mlp.input_linear.weight"] = 8192, 1536
    shapes["shared_mlp.output_linear.weight"] = 1536, 4096
    if kind == "attention":
        rows = {"q": 1536, "k": 512, "v": 512, "o": 1536}
        return shapes | {f"self_attn.{x}_proj.weight": (n, 1536) for x, n in rows.items()}
    return shapes | {
        **dict.fromkeys(["mamba.A_log", "mamba.D", "mamba.dt_bias"], (48,)),
        "mamba.in_proj.weight": (6448, 1536),
        "mamba.conv1d.weight": (3328, 1, 4),
        "mamba.conv1d.bias": (3328,),
        "mamba.norm.weight": (3072,),
        "mamba.out_proj.weight": (1536, 3072),
    }


def lfm2_layer(kind: str) -> Shapes:
    shapes = dict.fromkeys(["operator_norm", "ffn_norm"], (2048,))
    shapes |= dict.fromkeys(["feed_forward.w1", "feed_forward.w3"], (8192, 2048))
    shapes["feed_forward.w2"] = 2048, 8192
    if kind == "conv":
        shapes |= {"conv.in_proj": (6144, 2048), "conv.out_proj": (2048, 2048)}
        shapes["conv.conv"] = 2048, 1, 3
    else:
        rows = {"q": 2048, "k": 512, "v": 512, "out": 2048}
        shapes |= {f"self_attn.{x}_proj": (n, 2048) for x, n in rows.items()}
        shapes |= {f"self_attn.{x}_layernorm": (64,) for x in "qk"}
    return {f"{module}.weight": shape for module, shape in shapes.items()}


# Each one's config, its layers' tensors and its last norm.
MODELS = {
    "Granite-4-H-1B": (GRANITE, granite_layer, "norm"),
    "LFM2-1.2B": (LFM2, lfm2_layer, "embedding_norm"),
}


def made_up(name: str) -> Path:
    (config, layer, norm), folder, draft = MODELS[name], WORK / name, WORK / "draft"
    if folder.exists():
        return folder
    shapes = {"model.embed_tokens.weight": (config["vocab_size"], config["hidden_size"])}
    shapes[f"model.{norm}.weight"] = (config["hidden_size"],)
    for i, kind in enumerate(config["layer_types"]):
        shapes |= {f"model.layers.{i}.{name}": shape for name, shape in layer(kind).items()}
    draft.mkdir(parents=True, exist_ok=True)
    synthetic.write(draft, config | {"tie_word_embeddings": True}, False, shapes)
    # llama.cpp's converter insists on a tokenizer that it knows.
    for file in cpu.original("135M").glob("tokenizer*.json"):
        shutil.copyfile(file, draft / file.name)
    return draft.rename(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    usual = ["bf16", "8-bit", "4-bit", "Q4_K_M"]
    parser.add_argument("--formats", nargs="+", default=usual, choices=cpu.FORMATS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    threads, sizes = options.threads, (cpu.PREFILL, cpu.DECODE, 0)
    cases = {
        (model, name): cpu.converted(cpu.apart(made_up, model), model, name)
        for model in options.models
        for name in options.formats
    }
    print("| Model | Ours, theirs | Prefill, tokens/s | Ratio | Decode, tokens/s | Ratio", end=" ")
    print(f"| Peak memory, MB | Ratio |\n|---|---|{'---:|' * 6}")
    for (model, name), (checkpoint, gguf) in cases.items():
        runs = [
            (cpu.rates(checkpoint, threads, *sizes), llama_cpp.rates(gguf, threads, *sizes))
            for _ in range(options.rounds)
        ]
        units = {"prefill": 1, "decode": 1, "memory": 1e6}
        cells = (
            cpu.cells([(a[key], b[key]) for a, b in runs], unit) for key, unit in units.items()
        )
        cpu.row(model, f"{name}, {cpu.FORMATS[name][1]}", *chain(*cells))


if __name__ == "__main__":
    main()
