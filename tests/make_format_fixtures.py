"""Write tiny checkpoints in each storage format, with its makers' packages.

Usage: python make_format_fixtures.py [CASE ...]
"""

import tempfile
from copy import deepcopy
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mlx.core as mx
import modelopt.torch.quantization as mtq
import torch
from awq.modules.linear.gemm import WQLinear_GEMM
from awq.quantize.quantizer import AwqQuantizer
from awq.utils.packing_utils import dequantize_gemm
from compressed_tensors import quantization as ct
from compressed_tensors.compressors import BaseCompressor, ModelCompressor
from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
from compressed_tensors.quantization.lifecycle.forward import dequantize
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam
from gptqmodel.nn_modules.qlinear.torch import PackableQuantLinear, TorchLinear
from gptqmodel.quantization import GPTQ, QuantizeConfig
from gptqmodel.utils.model import convert_gptq_v2_to_v1_format_module
from mlx_lm import utils as mlx_lm
from modelopt.torch.export import export_hf_checkpoint
from modelopt.torch.quantization.qtensor import FP8QTensor, NVFP4QTensor
from safetensors.torch import load_file, save_file
from transformers import AwqConfig, FineGrainedFP8Config
from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

from make_fixtures import (
    GPT_OSS,
    PROMPT,
    QWEN3,
    QWEN3_MOE,
    ROOT,
    Case,
    Forward,
    forward,
    main,
    text,
)

MLX = ("mlx", "mlx-lm")
COMPRESSED, MODELOPT = ("compressed-tensors",), ("nvidia-modelopt",)


def in_float32(model: Any, weights: dict[str, torch.Tensor]) -> Forward:
    """The model with some weights replaced, none of them rounded back to bf16."""
    reference = type(model)(deepcopy(model.config)).eval()
    reference.set_attn_implementation("eager")
    reference.load_state_dict(
        {k: weights.get(k, model.state_dict().get(k)) for k in reference.state_dict()}
    )
    return forward(reference)


def save_each(model: Any, path: Path, settings: dict, pack: Any) -> Forward:
    """`pack(name, layer)` gives a projection's tensors, and the weight that they stand for."""
    model.save_pretrained(path)
    stored, weights = load_file(path / "model.safetensors"), {}
    for name, layer in model.named_modules():
        if name.endswith("_proj"):
            del stored[f"{name}.weight"]
            tensors, weights[f"{name}.weight"] = pack(name, deepcopy(layer).float())
            stored |= {f"{name}.{key}": tensor.contiguous() for key, tensor in tensors.items()}
    save_file(stored, path / "model.safetensors", {"format": "pt"})
    config = deepcopy(model.config)
    config.quantization_config = settings
    config.save_pretrained(path)
    return in_float32(model, weights)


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


def save_fp8(model: Any, path: Path) -> Forward:
    maker = SimpleNamespace(quantization_config=FineGrainedFP8Config(weight_block_size=(32, 64)))

    def pack(name: str, layer: Any) -> tuple[dict, torch.Tensor]:
        codes, scales = Fp8Quantize(maker).convert({"x.weight": layer.weight}).values()
        weight = Fp8Dequantize(maker)._dequantize_one(codes, scales, torch.float32)
        return {"weight": codes, "weight_scale_inv": scales}, weight

    return save_each(model, path, maker.quantization_config.to_dict(), pack)


def save_modelopt_fp8(model: Any, path: Path, recipe: dict) -> Forward:
    dense = deepcopy(model)
    model.config.architectures = [type(model).__name__]
    mtq.quantize(model, recipe, lambda calibrated: calibrated(torch.tensor([PROMPT])))
    export_hf_checkpoint(model, export_dir=path)
    stored, weights = load_file(path / "model.safetensors"), {}
    for name in [key.removesuffix("_scale") for key in stored if key.endswith("weight_scale")]:
        scale, blocks = stored[f"{name}_scale"], None
        if scale.ndim == 4:
            scale, blocks = scale[:, 0, :, 0], {-1: 128, -2: 128}
        elif scale.ndim == 1:
            scale = scale[:, None]
        packed = FP8QTensor(stored[name].shape, torch.float32, stored[name])
        weights[name] = packed.dequantize(scale=scale, block_sizes=blocks)
    return in_float32(dense, weights)


def save_compressed(model: Any, path: Path, kind: str, **presets: tuple[str, dict]) -> Forward:
    """Each preset, with some changes, goes to the modules whose names hold its key."""
    dense, groups = deepcopy(model), {}
    for key, (preset, changes) in presets.items():
        groups[key] = ct.preset_name_to_scheme(preset, [f"re:.*{key}.*proj"])
        groups[key].weights = ct.QuantizationArgs(**groups[key].weights.model_dump() | changes)
    ct.apply_quantization_config(model, ct.QuantizationConfig(config_groups=groups))
    layers = {n: m for n, m in model.named_modules() if hasattr(m, "weight_scale")}
    for layer in layers.values():
        args, weight = layer.quantization_scheme.weights, layer.weight.float()
        down, across = (*layer.weight_scale.shape, 1)[:2]
        height, width = args.block_structure or (len(weight) // down, weight.shape[1] // across)
        pool = partial(torch.nn.functional.max_pool2d, kernel_size=(height, width), ceil_mode=True)
        scale, zero = calculate_qparams(-pool(-weight[None])[0], pool(weight[None])[0], args)
        layer.weight_scale.data = scale.reshape(layer.weight_scale.shape).to(layer.weight.dtype)
        if not args.symmetric:
            layer.weight_zero_point.copy_(zero)
        if hasattr(layer, "input_scale"):
            layer.input_scale.fill_(1)
    compressor = ModelCompressor.from_pretrained_model(model, kind)
    compressor.compress_model(model)
    model.save_pretrained(path)
    compressor.update_config(str(path))

    stored, weights = load_file(path / "model.safetensors"), {}
    for name, layer in layers.items():
        own = {k.removeprefix(f"{name}."): v for k, v in stored.items() if k.startswith(name)}
        if own["weight_scale"].is_floating_point():
            own["weight_scale"] = own["weight_scale"].float()
        reader = BaseCompressor.get_value_from_registry(kind)
        weights[f"{name}.weight"] = reader.decompress(own, layer.quantization_scheme)["weight"]
    return in_float32(dense, weights)


def save_gpt_oss(model: Any, path: Path) -> Forward:
    """OpenAI's packer needs a GPU, so MLX packs the experts. transformers decodes them."""
    model.config.quantization_config = {"quant_method": "mxfp4"}
    model.save_pretrained(path)
    stored, weights = load_file(path / "model.safetensors"), {}
    for name in [key for key in stored if key.endswith("_proj")]:
        codes, scales = mx.quantize(mx.array(stored.pop(name).mT.float().numpy()), mode="mxfp4")
        blocks = torch.tensor(codes.view(mx.uint8).tolist(), dtype=torch.uint8).unflatten(
            -1, (-1, 16)
        )
        scales = torch.tensor(scales.tolist(), dtype=torch.uint8)
        stored |= {f"{name}_blocks": blocks, f"{name}_scales": scales}
        weights[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    save_file(stored, path / "model.safetensors", {"format": "pt"})
    del model.config.quantization_config
    return in_float32(model, weights)


def save_awq(model: Any, path: Path, group: int = 64) -> Forward:
    options = SimpleNamespace(group_size=group, zero_point=True, w_bit=4)

    def pack(name: str, layer: Any) -> tuple[dict, torch.Tensor]:
        layer.weight.data, scales, zeros = AwqQuantizer.pseudo_quantize_tensor(
            options, layer.weight
        )
        packed = WQLinear_GEMM.from_linear(layer, 4, group, scales=scales.T, zeros=zeros.T)
        weight = dequantize_gemm(packed.qweight, packed.qzeros, packed.scales.float(), 4, group)
        return packed.state_dict(), weight.T

    return save_each(model, path, AwqConfig(bits=4, group_size=group).to_dict(), pack)


def save_gptq(model: Any, path: Path, own: dict[str, dict], **options: Any) -> Forward:
    """`own` has the settings of projections that differ from the rest."""
    inputs = {}
    for name, layer in model.named_modules():
        layer.register_forward_pre_hook(lambda _, given, name=name: inputs.update({name: given}))
    model(torch.arange(model.config.vocab_size)[None])
    model = deepcopy(model)

    def pack(name: str, layer: Any) -> tuple[dict, torch.Tensor]:
        config = QuantizeConfig(**options | own.get(name.rpartition(".")[2], {}))
        solver = GPTQ(layer, config)
        solver.quantizer.configure(perchannel=True)
        solver.add_batch(inputs[name][0].float(), None)
        layer.weight.data, scales, zeros, groups, *_ = solver.quantize()
        settings = config.bits, config.group_size, config.sym, config.desc_act
        packed = TorchLinear(*settings, layer.in_features, layer.out_features)
        packed.pack_original(layer, scales, zeros, groups)
        half, packed.scales = packed.scales, packed.scales.float()
        weight, packed.scales = PackableQuantLinear.dequantize_weight(packed).T, half
        if config.format == "gptq":
            convert_gptq_v2_to_v1_format_module(packed, config)
        return packed.state_dict(), weight

    dynamic = {f"+:.*{name}": settings for name, settings in own.items()}
    settings = QuantizeConfig(**options, dynamic=dynamic or None).to_dict()
    settings.pop("meta")
    return save_each(model, path, settings, pack)


SMALL = text("llama", num_hidden_layers=1, tie_word_embeddings=True)
WHOLE_BLOCKS = SMALL | {"intermediate_size": 256, "num_key_value_heads": 4}
COMPRESSED_FP8 = {
    "attn.q": ("FP8", {}),
    "attn.[kvo]": ("FP8_DYNAMIC", {}),
    "mlp": ("FP8_BLOCK", {}),
}
COMPRESSED_PACKED = {
    "attn.[qkv]": ("W4A16", {}),
    "attn.o": ("W8A16", {"strategy": "channel", "group_size": None}),
    "mlp": ("W4A16_ASYM", {"group_size": 32}),
}
CASES = {
    "fp8-transformers": Case(SMALL, save_fp8),
    "fp8-compressed-tensors": Case(
        SMALL, partial(save_compressed, kind="float-quantized", **COMPRESSED_FP8), COMPRESSED
    ),
    "fp8-modelopt": Case(SMALL, partial(save_modelopt_fp8, recipe=mtq.FP8_DEFAULT_CFG), MODELOPT),
    "fp8-modelopt-channel": Case(
        SMALL, partial(save_modelopt_fp8, recipe=mtq.FP8_PER_CHANNEL_PER_TOKEN_CFG), MODELOPT
    ),
    "fp8-modelopt-block": Case(
        WHOLE_BLOCKS,
        partial(save_modelopt_fp8, recipe=mtq.FP8_2D_BLOCKWISE_WEIGHT_ONLY_CFG),
        MODELOPT,
    ),
    "int4-compressed-tensors": Case(
        SMALL, partial(save_compressed, kind="pack-quantized", **COMPRESSED_PACKED), COMPRESSED
    ),
    "int8-compressed-tensors": Case(
        SMALL, partial(save_compressed, kind="int-quantized", layers=("W8A8", {})), COMPRESSED
    ),
    "mxfp4-compressed-tensors": Case(
        SMALL,
        partial(save_compressed, kind="mxfp4-pack-quantized", layers=("MXFP4A16", {})),
        COMPRESSED,
    ),
    "mxfp4-gpt-oss": Case(GPT_OSS, save_gpt_oss, MLX),
    "mxfp4-mlx": Case(SMALL, partial(save_mlx, bits=4, group=32, mode="mxfp4"), MLX),
    "awq": Case(SMALL | {"model_type": "qwen2"}, save_awq, ("autoawq",)),
    "gptq-act-order": Case(
        SMALL,
        partial(save_gptq, own={"o_proj": {"bits": 3}}, group_size=32, sym=False, desc_act=True),
        ("gptqmodel",),
    ),
    "gptq-v2": Case(
        SMALL,
        partial(
            save_gptq,
            own={"o_proj": {"bits": 8, "group_size": -1}, "down_proj": {"bits": 2}},
            group_size=64,
            format="gptq_v2",
            act_group_aware=False,
        ),
        ("gptqmodel",),
    ),
    "mlx-affine-4bit": Case(
        QWEN3 | {"tie_word_embeddings": True}, partial(save_mlx, bits=4, group=64), MLX
    ),
    "mlx-affine-8bit": Case(text("qwen2"), partial(save_mlx, bits=8, group=32), MLX),
    "mlx-affine-3bit": Case(text("llama"), partial(save_mlx, bits=3, group=64), MLX),
    "mlx-affine-moe-4bit": Case(QWEN3_MOE, partial(save_mlx, bits=4, group=64), MLX),
    "nvfp4-compressed-tensors": Case(text("llama"), save_nvfp4, COMPRESSED),
    "nvfp4-mlx": Case(text("llama"), partial(save_mlx, bits=4, group=16, mode="nvfp4"), MLX),
    "nvfp4-modelopt": Case(text("llama"), save_modelopt, MODELOPT),
}

if __name__ == "__main__":
    main(CASES)
