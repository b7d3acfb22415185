"""Checkpoints as other tools save them give the same logits as the plain ones."""

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import load
from faultbook_llm.checkpoint.container import Folder
from faultbook_llm.checkpoint.tensor import numpy_dtype
from faultbook_llm.formats.recognize import Formats
from support.checkpoints import expected, logit_error, logit_limit


def logits(folder, device):
    with load(folder, device) as model:
        return model.logits(expected(folder.folder)[0])


@pytest.mark.parametrize("family", ["qwen3.5", "qwen3-next", "granite-hybrid", "lfm2"])
def test_a_recurrent_model_as_mlx_lm_saves_it(cpu, checkpoint, family):
    folder = checkpoint(family)
    wanted, tensors = logits(folder, cpu), {}
    for name, array in folder.tensors().items():
        if "conv" in name and array.ndim == 3:
            array = array.swapaxes(1, 2)
        elif "qwen" in family and name.endswith("norm.weight") and "linear_attn" not in name:
            array = array.astype(np.float32) + 1
        tensors[f"language_model.{name}"] = array
    assert np.array_equal(logits(folder.store(tensors), cpu), wanted)


@pytest.mark.parametrize(
    ("name", "without", "older"),
    [
        ("granite-hybrid", [], {"layer_types": ["mamba", "attention", "mamba"]}),
        ("granite-hybrid-moe", [], {"time_step_limit": [0, float("inf")], "mamba_d_head": "auto"}),
        (
            "nemotron-h",
            ["layers_block_type", "head_dim", "n_groups"],
            {"hybrid_override_pattern": "M-*M", "attention_head_dim": 32, "mamba_n_groups": 3},
        ),
        ("nemotron-h-moe", [], {"layers_block_type": ["mamba", "attention", "moe"]}),
        (
            "lfm2",
            ["layer_types", "rope_parameters", "tie_word_embeddings"],
            {"full_attn_idxs": [1], "block_ff_dim": 100, "intermediate_size": 1, "rope_theta": 5e4},
        ),
        ("glm4-moe", ["rope_parameters"], {"rope_theta": 5e4, "rope_scaling": None}),
        (
            "qwen3-next",
            ["layer_types", "rope_parameters"],
            {"full_attention_interval": 2, "rope_theta": 5e4},
        ),
    ],
)
def test_the_spellings_that_hybrids_were_published_with(cpu, checkpoint, name, without, older):
    folder = checkpoint(name)
    wanted = logits(folder, cpu)
    assert np.array_equal(logits(folder.configure(without, **older), cpu), wanted)


def test_experts_in_the_banks_that_transformers_keeps_in_memory(cpu, checkpoint):
    folder = checkpoint("nemotron-h-moe")
    wanted, tensors = logits(folder, cpu), folder.tensors()
    for name in "up_proj", "down_proj":
        each = [
            tensors.pop(f"backbone.layers.2.mixer.experts.{e}.{name}.weight") for e in range(12)
        ]
        tensors[f"backbone.layers.2.mixer.experts.{name}"] = np.stack(each)
    folder.store({name.replace("backbone.", "model."): a for name, a in tensors.items()})
    assert np.array_equal(logits(folder, cpu), wanted)


def test_glm_with_the_layer_that_predicts_further_tokens(cpu, checkpoint):
    folder, spare = checkpoint("glm4-moe"), np.zeros(3, np.float32)
    wanted, names = logits(folder, cpu), ("eh_proj", "embed_tokens", "mlp.experts.0.up_proj")
    folder.replace({f"model.layers.2.{name}.weight": spare for name in names})
    assert np.array_equal(logits(folder, cpu), wanted)
    with pytest.raises(errors.UnusedTensor, match=r"layers\.3"):
        load(folder.replace({"model.layers.3.eh_proj.weight": spare}), cpu)


@pytest.mark.slow
def test_ministral_in_fp8_beside_its_tower(cpu, checkpoint):
    folder = checkpoint("ministral3")
    tensors, rounded = {"vision_tower.ln_pre.weight": np.ones(3, np.float32)}, {}
    for name, array in folder.tensors().items():
        if "_proj" in name:
            array, scale = (array * 16).astype(numpy_dtype("F8_E4M3")), np.array(1 / 16, np.float32)
            rounded[name] = array.astype(np.float32) * scale
            tensors[f"language_model.{name}_scale_inv"] = scale
            tensors[f"language_model.{name}".replace("weight", "activation_scale")] = scale
        tensors[f"language_model.{name}"] = array
    wanted = logits(folder.replace(rounded), cpu)
    settings = {"quant_method": "fp8", "activation_scheme": "static", "weight_block_size": None}
    config = {"model_type": "mistral3", "text_config": folder.read(), "vision_config": {}}
    folder.write("config.json", config | {"quantization_config": settings}).store(tensors)
    assert logit_error(logits(folder, cpu), wanted) < logit_limit(cpu)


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
