"""Checkpoints as other tools save them give the same logits as the plain ones."""

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import load
from faultbook_llm.checkpoint.container import Folder
from faultbook_llm.formats.recognize import Formats
from support.checkpoints import expected


def logits(folder, device):
    with load(folder, device) as model:
        return model.logits(expected(folder.folder)[0])


def test_qwen3_5_as_mlx_lm_saves_it(cpu, checkpoint):
    folder = checkpoint("qwen3.5")
    wanted, tensors = logits(folder, cpu), {}
    for name, array in folder.tensors().items():
        if "conv1d" in name:
            array = array.swapaxes(1, 2)
        elif name.endswith("norm.weight") and "linear_attn" not in name:
            array = array.astype(np.float32) + 1
        tensors[f"language_model.{name}"] = array
    assert np.array_equal(logits(folder.store(tensors), cpu), wanted)


def test_modelopt_with_an_algorithm_for_each_matrix(cpu, checkpoint):
    mixed, fp8 = checkpoint("nvfp4-modelopt"), checkpoint("fp8-modelopt").tensors()
    up = "model.layers.0.mlp.down_proj"
    mixed.replace(
        {f"{up}.weight_scale_2": None} | {n: a for n, a in fp8.items() if n.startswith(up)}
    )
    wanted = logits(mixed, cpu)
    layers = {up: {"quant_algo": "FP8"}, "other": {"quant_algo": "W4A16_NVFP4", "group_size": 16}}
    settings = {"quant_algo": "MIXED_PRECISION", "quantized_layers": layers}
    mixed.write("hf_quant_config.json", {"quantization": settings})
    for own in {"quant_method": "modelopt", **settings}, None:
        assert np.array_equal(logits(mixed.configure(quantization_config=own), cpu), wanted)
    layers["other"]["quant_algo"] = "W4A8_AWQ"
    with pytest.raises(errors.MissingCapability, match="W4A8_AWQ"):
        load(mixed.write("hf_quant_config.json", {"quantization": settings}), cpu)


def test_scales_of_queries_and_of_the_cache_pass(cpu, checkpoint):
    folder = checkpoint("fp8-compressed-tensors")
    wanted, names = logits(folder, cpu), ("kv_scale", "q_scale", "prob_scale", "k_zero_point")
    folder.replace({f"model.layers.0.self_attn.{name}": np.ones(1, np.float32) for name in names})
    assert np.array_equal(logits(folder, cpu), wanted)


def test_gptq_with_a_group_size_for_one_matrix(checkpoint):
    folder, down = checkpoint("gptq-v2"), "model.layers.0.mlp.down_proj"
    tensors, settings = folder.tensors(), folder.read()["quantization_config"]
    two_groups = {f"{down}.{name}": tensors[f"{down}.{name}"][:2] for name in ("scales", "qzeros")}
    folder.replace(two_groups | {f"{down}.g_idx": np.arange(192, dtype=np.int32) // 128})

    def decoded(**changes):
        container = Folder(folder.configure(quantization_config=settings | changes).folder)
        formats = Formats(container.document("config.json"), container)
        matrix = formats.matrix(container.tensors(), down, 128, 192)
        return matrix.layout.decode(matrix.map())

    dynamic = {r"-:.*\.gate$": {}, r"+:.*\.down_proj": {"group_size": 128}}
    assert np.array_equal(decoded(group_size=64, dynamic=dynamic), decoded(group_size=128))
