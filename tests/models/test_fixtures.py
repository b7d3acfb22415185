"""Tiny checkpoints that other libraries wrote, against their outputs."""

from pathlib import Path

import numpy as np
import pytest

from faultbook_llm import load
from faultbook_llm.checkpoint.safetensors import read_header
from support.checkpoints import FIXTURES, expected, greedy, logit_error, logit_limit, model_path
from support.devices import python

TEXT_FIXTURES = sorted(path.name for path in FIXTURES.iterdir() if path.name != "idefics3")


def packed(folder):
    """Whether it has integer codes, for which the CPU rounds activations to int8."""
    headers = [read_header(file) for file in Path(folder).glob("model*.safetensors")]
    return not headers or any(t.dtype[0] in "IU" for header in headers for t in header.values())


def check(folder, device):
    prompt, answer, logits = expected(folder)
    with load(model_path(folder), device) as model:
        assert logit_error(model.logits(prompt), logits) < logit_limit(device, packed(folder))
        assert model.generate(prompt, greedy()).token_ids == answer


# Most of the others cost a compilation of their own.
QUICK = "llama", "gemma4", "gpt-oss", "mlx-affine-4bit", "qwen3.5-moe"
# A GGUF file's family is undone on the host, so a GPU has little to add but its types.
GGUF_ON_CUDA = "gguf-types", "gguf-gpt-oss", "gguf-qwen3.5", "gguf-nemotron-h-moe"


def marked(name, cuda):
    if cuda and name.startswith("gguf") and name not in GGUF_ON_CUDA:
        return pytest.param(name, marks=pytest.mark.sweep)
    quick = name in QUICK or not (cuda or packed(FIXTURES / name) or name.startswith("fp8"))
    return pytest.param(name, marks=[] if quick else pytest.mark.slow)


@pytest.mark.parametrize("name", [marked(name, cuda=False) for name in TEXT_FIXTURES])
def test_fixture_on_the_cpu(cpu, name):
    check(FIXTURES / name, cpu)


@pytest.mark.parametrize("name", [marked(name, cuda=True) for name in TEXT_FIXTURES])
def test_fixture_on_cuda(cuda, name):
    check(FIXTURES / name, cuda)


@pytest.mark.slow
@pytest.mark.parametrize("name", [n for n in TEXT_FIXTURES if not packed(FIXTURES / n)])
def test_fixture_without_bfloat16_activations(monkeypatch, request, name):
    monkeypatch.setenv("FAULTBOOK_CPU_ISA", "avx2")
    check(FIXTURES / name, request.getfixturevalue("cpu"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gemma3-text", "mlx-affine-moe-4bit"])
def test_fixture_without_avx2(portable, name):
    check(FIXTURES / name, portable)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_other_float_types(device, checkpoint, dtype):
    folder = checkpoint("qwen2")
    check(folder.store({n: a.astype(dtype) for n, a in folder.tensors().items()}), device)


@pytest.mark.parametrize("name", ["qwen2", "mixtral"])
def test_parts_of_one_projection_stored_differently(device, checkpoint, name):
    folder = checkpoint(name)
    odd = ("k_proj.weight", "up_proj.weight", "w3.weight")
    folder.replace({n: a.astype("f4") for n, a in folder.tensors().items() if n.endswith(odd)})
    check(folder, device)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("llama", {"rope_theta": 50000, "rope_scaling": None}),
        (
            "qwen3-yarn",
            {
                "rope_theta": 5e4,
                "rope_scaling": {
                    "type": "yarn",
                    "factor": 4,
                    "original_max_position_embeddings": 512,
                },
            },
        ),
        (
            "gemma3-text",
            {
                "rope_theta": 1e6,
                "rope_local_base_freq": 1e4,
                "rope_scaling": {"rope_type": "linear", "factor": 8.0},
                "sliding_window_pattern": 2,
            },
        ),
        ("qwen2", {"rope_theta": 5e4, "sliding_window": 4, "use_sliding_window": False}),
    ],
)
def test_the_spellings_of_transformers_4(cpu, checkpoint, name, changes):
    check(checkpoint(name, without=["rope_parameters", "layer_types"], **changes), cpu)


def test_a_text_model_inside_a_larger_config(cpu, checkpoint):
    """Only the inner config says that the head is tied."""
    folder = checkpoint()
    folder.write("config.json", {"text_config": folder.read(), "vision_config": {"hidden_size": 8}})
    tensors = {f"language_model.{name}": array for name, array in folder.tensors().items()}
    check(folder.store(tensors | {"vision_tower.weight": np.zeros(3, np.float32)}), cpu)


@pytest.mark.parametrize("name", ["qwen3.5-moe", "gemma4"])
def test_a_multimodal_checkpoint_runs_as_its_text_model(cpu, checkpoint, name):
    folder = checkpoint(name)
    text = folder.read()
    spare = ["model.visual.merger.weight", "model.audio_tower.weight", "mtp.fc.weight"]
    if name == "gemma4":
        # As the first checkpoints are, which also keep the K/V weights of layers that share.
        text |= {"per_layer_config": None, "global_head_dim": 64}
        spare.append("model.language_model.layers.3.self_attn.k_proj.weight")
    folder.write("config.json", {"text_config": text, "vision_config": {}})
    tensors = {
        n.replace("model.", "model.language_model.", 1): a for n, a in folder.tensors().items()
    }
    check(folder.store(tensors | dict.fromkeys(spare, np.zeros(3, np.float32))), cpu)


def test_granite_4_with_attention_layers_only(device, checkpoint):
    """With neutral multipliers it is Llama, but for its names and its fused gate and up."""
    folder = checkpoint()
    config, tensors = folder.read(), {}
    for name, array in folder.tensors().items():
        if "gate_proj" in name:
            array = np.concatenate([array, folder.tensors()[name.replace("gate", "up")]])
        name = name.replace("mlp.gate_proj", "shared_mlp.input_linear")
        tensors[name.replace("mlp.down_proj", "shared_mlp.output_linear")] = array
    folder.store({name: array for name, array in tensors.items() if "up_proj" not in name})
    folder.configure(
        model_type="granitemoehybrid",
        layer_types=["attention"] * 2,
        position_embedding_type="rope",
        shared_intermediate_size=config["intermediate_size"],
        intermediate_size=1,
        attention_multiplier=config["head_dim"] ** -0.5,
        num_local_experts=0,
        mamba_conv_bias=True,
    )
    check(folder, device)


def test_harmless_extra_tensors(cpu, checkpoint, caplog):
    folder = checkpoint()
    extras = {
        "lm_head.weight": folder.tensors()["model.embed_tokens.weight"],
        "model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(16, np.float32),
    }
    check(folder.replace(extras), cpu)
    assert not caplog.records


def test_a_stored_head_that_differs_is_used_despite_the_tie_flag(cpu, checkpoint, caplog):
    check(checkpoint("qwen2", tie_word_embeddings=True), cpu)
    assert "lm_head differs" in caplog.text


def test_modelopt_with_its_settings_in_only_one_place(cpu, checkpoint):
    folder = checkpoint("nvfp4-modelopt")
    aside = (folder / "hf_quant_config.json").rename(folder / "aside")
    check(folder, cpu)
    aside.rename(folder / "hf_quant_config.json")
    check(folder.configure(without=["quantization_config"]), cpu)


@pytest.mark.slow
def test_nvfp4_gate_and_up_keep_their_own_global_scales(device, checkpoint):
    """Up is made 8 times larger and down 8 times smaller, which changes nothing."""
    folder = checkpoint("nvfp4-compressed-tensors")
    factors = {"up_proj.weight_global_scale": 1 / 8, "down_proj.weight_global_scale": 8}
    tensors = folder.tensors().items()
    folder.replace({n: a * f for n, a in tensors for end, f in factors.items() if n.endswith(end)})
    check(folder, device)


def test_loading_does_without_the_slow_import_of_ml_dtypes():
    script = (
        "import sys, faultbook_llm\n"
        "for name in sys.argv[1:]: faultbook_llm.load(name, 'cpu').generate([1, 2])\n"
        "print('ml_dtypes' in sys.modules)"
    )
    names = "qwen2", "mlx-affine-4bit", "nvfp4-compressed-tensors"
    assert python("-c", script, *(FIXTURES / name for name in names)).stdout == "False\n"
