"""Write tiny checkpoints in each storage format, with its makers' packages.

Usage: python make_format_fixtures.py [CASE ...]
"""

import tempfile
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import mlx.core as mx
import modelopt.torch.quantization as mtq
import torch
from compressed_tensors import quantization as ct
from compressed_tensors.compressors import ModelCompressor
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.quantization.lifecycle.forward import dequantize
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from mlx_lm import utils as mlx_lm
from modelopt.torch.export import export_hf_checkpoint
from modelopt.torch.quantization.qtensor import NVFP4QTensor
from safetensors.torch import load_file

from make_fixtures import PROMPT, QWEN3, QWEN3_MOE, ROOT, Case, Forward, forward, main, text

MLX = ("mlx", "mlx-lm")


def save_mlx(model: Any, path: Path, bits: int, group: int, mode: str = "affine") -> Forward:
    # mlx-lm reads these two under the names that transformers 4 gave them.
    names = {"rope_theta": model.config.rope_parameters["rope_theta"]}
    if model.config.model_type == "qwen3_moe":
        names["num_experts"] = model.config.num_experts
    with tempfile.TemporaryDirectory(dir=ROOT) as source:
        model.save_pretrained(source)
        dense, config = mlx_lm.load_model(Path(source), model_config=names)
    packed, config = mlx_lm.quantize_model(dense, config, group, bits, mode)
    mlx_lm.save_model(path, packed)
    mlx_lm.save_config(config, path / "config.json")

    # Scales and biases are widened first, so no weight is rounded back to bf16.
    stored, _ = mlx_lm.load_model(path)
    stored.set_dtype(mx.float32)
    stored = mlx_lm.dequantize_model(stored)
    return lambda ids: torch.tensor(stored(mx.array([ids]))[0].tolist())


def save_nvfp4(model: Any, path: Path) -> Forward:
    reference = type(model)(deepcopy(model.config)).eval()
    reference.set_attn_implementation("eager")
    scheme = ct.preset_name_to_scheme("NVFP4A16", ["Linear"])
    recipe = ct.QuantizationConfig(config_groups={"group_0": scheme}, ignore=["lm_head"])
    ct.apply_quantization_config(model, recipe)
    # Min-max scales: one per 16 weights, under a global scale of each matrix's own.
    for layer in model.modules():
        if hasattr(layer, "weight_scale"):
            groups = layer.weight.float().unflatten(-1, (-1, 16))
            whole = generate_gparam(groups.min(), groups.max())
            scale, _ = calculate_qparams(groups.amin(-1), groups.amax(-1), scheme.weights, whole)
            layer.weight_global_scale.copy_(whole)
            layer.weight_scale.copy_(scale)
    compressor = ModelCompressor.from_pretrained_model(model, "nvfp4-pack-quantized")
    compressor.compress_model(model)
    model.save_pretrained(path)
    compressor.update_config(str(path))

    # Dequantized straight to float32, so no weight is rounded back to bf16.
    stored = load_file(path / "model.safetensors")
    for name in [key.removesuffix("_packed") for key in stored if key.endswith("_packed")]:
        packed = stored.pop(f"{name}_packed")
        stored[name] = dequantize(
            unpack_fp4_from_uint8(packed, len(packed), 2 * packed.shape[1], torch.float32),
            scale=stored.pop(f"{name}_scale").float(),
            global_scale=stored.pop(f"{name}_global_scale"),
            args=scheme.weights,
            dtype=torch.float32,
        )
    reference.load_state_dict(stored)
    return forward(reference)


def save_modelopt(model: Any, path: Path) -> Forward:
    reference = type(model)(deepcopy(model.config)).eval()
    reference.set_attn_implementation("eager")
    model.config.architectures = [type(model).__name__]
    mtq.quantize(
        model, mtq.NVFP4_DEFAULT_CFG, lambda calibrated: calibrated(torch.tensor([PROMPT]))
    )
    export_hf_checkpoint(model, export_dir=path)

    # The runtime leaves activations as they are, so their scales have no part in the reference.
    stored = load_file(path / "model.safetensors")
    for name in [key.removesuffix("_scale_2") for key in stored if key.endswith("_scale_2")]:
        del stored[name.replace("weight", "input_scale")]
        packed = NVFP4QTensor(reference.get_parameter(name).shape, torch.float32, stored[name])
        scale, whole = stored.pop(f"{name}_scale"), stored.pop(f"{name}_scale_2")
        stored[name] = packed.dequantize(scale=scale, double_scale=whole, block_sizes={-1: 16})
    reference.load_state_dict(stored)
    return forward(reference)


CASES = {
    "mlx-affine-4bit": Case(
        QWEN3 | {"tie_word_embeddings": True}, partial(save_mlx, bits=4, group=64), MLX
    ),
    "mlx-affine-8bit": Case(text("qwen2"), partial(save_mlx, bits=8, group=32), MLX),
    "mlx-affine-3bit": Case(text("llama"), partial(save_mlx, bits=3, group=64), MLX),
    "mlx-affine-moe-4bit": Case(QWEN3_MOE, partial(save_mlx, bits=4, group=64), MLX),
    "nvfp4-compressed-tensors": Case(text("llama"), save_nvfp4, ("compressed-tensors",)),
    "nvfp4-mlx": Case(text("llama"), partial(save_mlx, bits=4, group=16, mode="nvfp4"), MLX),
    "nvfp4-modelopt": Case(text("llama"), save_modelopt, ("nvidia-modelopt",)),
}

if __name__ == "__main__":
    main(CASES)
