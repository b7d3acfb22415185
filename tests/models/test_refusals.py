"""A checkpoint that cannot be run as it was meant is refused by name, before any upload."""

import random
from dataclasses import replace

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import load, open_device
from faultbook_llm.device.backend import Memory
from faultbook_llm.device.cpu import host
from support.checkpoints import LLAMA, greedy

UP = "model.layers.0.mlp.up_proj"
NVFP4, MLX = "nvfp4-compressed-tensors", "mlx-affine-4bit"
Layer, Model = errors.UnsupportedDecoderLayer, errors.ModelError


def refusal(folder, error, **options):
    with pytest.raises(error) as caught:
        load(folder, "cpu", **options)
    return " ".join([str(caught.value), *getattr(caught.value, "__notes__", [])])


@pytest.mark.parametrize(
    ("name", "changes", "error", "words"),
    [
        ("llama", {"model_type": "mamba"}, Layer, "mamba"),
        ("glm4-moe", {"model_type": "deepseek_v3"}, Layer, "deepseek_v3"),
        ("glm4-moe", {"kv_lora_rank": 16}, Layer, "kv_lora_rank"),
        ("glm4-moe", {"scoring_func": "softmax"}, Layer, "scoring_func"),
        ("glm4-moe", {"topk_group": 1, "num_experts_per_tok": 4}, errors.InvalidRouter, "groups"),
        ("nemotron-h", {"mlp_hidden_act": "silu"}, Layer, "mlp_hidden_act"),
        ("nemotron-h", {"sliding_window": 8}, Layer, "sliding_window"),
        ("granite-hybrid", {"mamba_d_state": 512}, errors.MissingCapability, "at most 256"),
        ("llama", {"hidden_act": "relu2"}, errors.UnsupportedGatedActivation, "relu2"),
        ("llama", {"rope_parameters": {"rope_type": "longrope"}}, Model, "short_factor"),
        ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2}}, Layer, "dynamic"),
        ("llama", {"rope_scaling": {"mrope_section": [8, 8]}}, Layer, "mrope_section"),
        ("llama", {"rope_scaling": {"type": "linear"}}, Model, "rope_scaling.factor"),
        ("llama", {"partial_rotary_factor": 0.5}, Layer, "partial_rotary_factor"),
        ("llama", {"rope_interleaved": True}, Layer, "rope_interleaved"),
        ("llama", {"sliding_window": 8}, Layer, "sliding_window"),
        ("llama", {"clip_qkv": 8}, Layer, "clip_qkv"),
        ("llama", {"is_causal": False}, Layer, "is_causal"),
        ("llama", {"residual_multiplier": 0.2}, Layer, "residual_multiplier"),
        ("llama", {"num_local_experts": 4}, Layer, "num_local_experts"),
        ("gemma3-text", {"final_logit_softcapping": 30.0}, Layer, "final_logit_softcapping"),
        ("gemma3-text", {"use_bidirectional_attention": True}, Layer, "bidirectional"),
        ("qwen3", {"layer_types": ["full_attention", "linear_attention"]}, Layer, "linear_att"),
        ("qwen3", {"layer_types": ["full_attention"]}, Model, "layer_types"),
        ("qwen3-moe", {"shared_expert_intermediate_size": 8}, Layer, "shared_expert"),
        ("qwen3-moe", {"num_experts_per_tok": 9}, errors.InvalidRouter, "9 experts"),
        ("mixtral", {"num_local_experts": 5}, errors.MissingTensor, "experts.4"),
        ("llama", {"hidden_size": "128"}, Model, "hidden_size"),
        ("llama", {"vocab_size": None}, Model, "vocab_size"),
        ("llama", {"num_attention_heads": 0}, Model, "num_attention_heads"),
        ("llama", {"num_hidden_layers": 10**9}, Model, "at most 4096"),
        ("llama", {"vocab_size": 1 << 31}, errors.IntegerConversion, "vocab_size"),
        ("llama", {"rms_norm_eps": float("nan")}, errors.FloatConversion, "rms_norm_eps"),
        ("llama", {"rope_theta": 1e39}, errors.FloatConversion, "rope_theta"),
        ("llama", {"rms_norm_eps": -1e-5}, errors.InvalidDecoderKernel, "epsilon"),
        ("llama", {"head_dim": 33}, errors.InvalidDecoderKernel, "33"),
        ("llama", {"head_dim": 514}, errors.MissingCapability, "at most 512"),
        ("llama", {"num_key_value_heads": 3}, errors.InvalidPagedKv, "3 K/V heads"),
        ("llama", {"intermediate_size": 256}, errors.InvalidLinearWeight, "gate_proj"),
        ("llama", {"num_hidden_layers": 1}, errors.UnusedTensor, "layers.1"),
        ("llama", {"num_hidden_layers": 3}, errors.MissingTensor, "layers.2"),
        ("llama", {"attention_bias": True}, errors.MissingTensor, "q_proj.bias"),
        ("llama", {"tie_word_embeddings": None}, errors.MissingTensor, "lm_head"),
        ("qwen2", {"model_type": "llama"}, errors.UnusedTensor, "_proj.bias"),
        (
            "llama",
            {"quantization_config": {"quant_method": "bitsandbytes"}},
            errors.MissingCapability,
            "bitsandbytes",
        ),
        (MLX, {"quantization": {"mode": "mxfp8"}}, errors.MissingCapability, "mxfp8"),
        (MLX, {"quantization": {"bits": 7}}, errors.InvalidQuantizedGemv, "7 bits"),
        (MLX, {"quantization": {"group_size": 48}}, errors.InvalidQuantizedGemv, "groups of 48"),
        (MLX, {"quantization": {"bits": 8}}, errors.InvalidQuantizedTensor, "q_proj.weight"),
        (MLX, {"quantization": None, "quantization_config": None}, Model, "quantization"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_configs(checkpoint, name, changes, error, words):
    assert words in refusal(checkpoint(name, **changes), error)


@pytest.mark.parametrize(
    ("name", "tensor", "change", "error"),
    [
        ("llama", f"{UP}.weight", lambda a: None, errors.MissingTensor),
        ("llama", f"{UP}.weight", lambda a: a.T, errors.InvalidLinearWeight),
        ("llama", f"{UP}.weight", lambda a: a.view(np.int16), errors.DTypeMismatch),
        ("llama", "model.norm.weight", lambda a: a[:-1], errors.InvalidLinearWeight),
        (MLX, f"{UP}.scales", lambda a: None, errors.MissingTensor),
        (MLX, f"{UP}.biases", lambda a: a[:, :1], errors.InvalidQuantizedTensor),
        (MLX, f"{UP}.biases", lambda a: a.astype("f4"), errors.DTypeMismatch),
        (NVFP4, f"{UP}.weight_scale", lambda a: None, errors.InvalidNvFp4),
        (NVFP4, f"{UP}.weight_scale", lambda a: np.full_like(a, np.nan), errors.InvalidNvFp4),
        (NVFP4, f"{UP}.weight_global_scale", lambda a: a * 0, errors.InvalidNvFp4),
        (NVFP4, f"{UP}.weight_packed", lambda a: a[1:], errors.InvalidQuantizedTensor),
    ],
)
def test_tensors(checkpoint, name, tensor, change, error):
    folder = checkpoint(name)
    assert tensor in refusal(folder.replace({tensor: change(folder.tensors()[tensor])}), error)


def test_a_missing_tensor_suggests_near_names(checkpoint):
    folder, typo = checkpoint(), "model.layers.0.mlp.up_porj.weight"
    folder.replace({typo: folder.tensors()[f"{UP}.weight"], f"{UP}.weight": None})
    assert f"did you mean {typo}" in refusal(folder, errors.MissingTensor)


def test_nothing_reaches_the_device_before_a_refusal(simulator, checkpoint):
    gpu = simulator()
    with pytest.raises(errors.UnusedTensor):
        load(checkpoint().replace({"model.extra.weight": np.zeros(1)}), "cuda")
    assert "cuMemAlloc" not in gpu.calls
    assert gpu.leaks() == []


def test_the_context_defaults_to_what_fits(simulator, checkpoint):
    simulator(memory="16MiB")
    folder = checkpoint(max_position_embeddings=1 << 20)
    with load(folder, "cuda", max_sequences=32) as model:
        assert 10_000 < model.max_context < 30_000
    with load(folder, "cuda", kv_memory=100_000) as model:
        assert model.max_context == 160
    for options in ({"max_context": 1 << 19}, {"kv_memory": 1 << 30}):
        with pytest.raises(errors.OutOfMemory):
            load(folder, "cuda", **options)


def test_a_gpu_that_shares_the_hosts_memory_counts_what_the_system_can_give_back(
    simulator, closing, monkeypatch
):
    simulator(memory="16MiB")
    cuda = closing(open_device("cuda"))
    held = cuda.buffer(12 << 20, np.uint8).zero()
    assert cuda.memory().free <= (16 << 20) - held.nbytes
    backend = cuda._backend
    monkeypatch.setattr(backend, "limits", replace(backend.limits, integrated=True))
    monkeypatch.setattr(host, "memory", lambda: Memory(10 << 20, 16 << 20))
    assert cuda.memory() == (10 << 20, 16 << 20)


def test_budgets_that_make_no_sense():
    assert "2048" in refusal(LLAMA, errors.InvalidExecutionPlan, max_context=2049)
    assert "one page" in refusal(LLAMA, errors.InvalidExecutionPlan, kv_memory=10)
    assert "max_context" in refusal(LLAMA, errors.InvalidSetting, max_context=0)
    assert "256" in refusal(LLAMA, errors.InvalidSetting, max_sequences=257)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "gemma3-text",
        "qwen3-yarn",
        "llama3-rope",
        "mlx-affine-moe-4bit",
        "gemma4",
        "qwen3.5",
        "granite-hybrid-moe",
        "nemotron-h-latent",
        "lfm2",
        "glm4-moe",
        "ministral3",
        "phi3",
    ],
)
def test_any_config_runs_or_gives_a_catalog_error(cpu, checkpoint, name):
    folder, rng, outcomes = checkpoint(name), random.Random(0), set()
    values = [None, 0, -1, 1, 3, 1e-50, 0.5, 1e38, 2**31 - 1, 10**400, True, "", "x", [], [[]], {}]
    original = (folder / "config.json").read_text()
    for _ in range(250):
        (folder / "config.json").write_text(original)
        section = config = folder.read()
        while isinstance(section[key := rng.choice(list(section))], dict) and rng.random() < 0.8:
            if not (section := section[key]):
                break
        section[key] = rng.choice(values)
        try:
            with load(folder.write("config.json", config), cpu) as model:
                outcomes.add(len(model.generate([1, 2], greedy(2)).token_ids))
        except errors.FaultbookError as error:
            outcomes.add(type(error))
    assert outcomes > {2, errors.ModelError}
