"""Scenarios for the errors of checkpoints and planning. `checkpoint` copies a tiny model."""

import numpy as np

from faultbook_llm import load
from faultbook_llm.cli.quantize import quantize
from faultbook_llm.engine import startup
from support.checkpoints import write_file
from support.devices import in_new_process
from support.hub import fake_hub

UP = "model.layers.0.mlp.up_proj"


def trigger_checkpoint_io(checkpoint):
    weights = checkpoint() / "model.safetensors"
    weights.unlink()
    weights.mkdir()
    load(weights.parent, "cpu")


def trigger_checkpoint_changed(checkpoint, monkeypatch):
    folder, build = checkpoint(), startup.build

    def build_while_another_program_saves(*arguments):
        folder.configure(rope_theta=500_000)
        return build(*arguments)

    monkeypatch.setattr(startup, "build", build_while_another_program_saves)
    load(folder, "cpu")


def trigger_model_error(checkpoint):
    folder = checkpoint()
    (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    load(folder, "cpu")


def trigger_invalid_tensor_size(checkpoint):
    folder = checkpoint()
    header = {"w": {"dtype": "F32", "shape": [4], "data_offsets": [0, 8]}}
    write_file(folder / "model.safetensors", header, bytes(8))
    load(folder, "cpu")


def trigger_integer_conversion(checkpoint):
    load(checkpoint(hidden_size=2**32), "cpu")


def trigger_float_conversion(checkpoint):
    load(checkpoint(rms_norm_eps=1e60), "cpu")


def trigger_unsupported_dtype(checkpoint):
    folder = checkpoint()
    header = {"w": {"dtype": "C64", "shape": [1], "data_offsets": [0, 8]}}
    write_file(folder / "model.safetensors", header, bytes(8))
    load(folder, "cpu")


def trigger_duplicate_tensor(checkpoint):
    folder = checkpoint("llama3-rope")
    first, second, _ = sorted(folder.folder.glob("model-*.safetensors"))
    second.write_bytes(first.read_bytes())
    load(folder, "cpu")


def trigger_missing_tensor(checkpoint):
    load(checkpoint(tie_word_embeddings=False), "cpu")


def trigger_dtype_mismatch(checkpoint):
    load(checkpoint().replace({f"{UP}.weight": np.zeros((192, 128), np.int8)}), "cpu")


def trigger_checkpoint_not_found(tmp_path):
    load(tmp_path / "absent", "cpu")


def trigger_truncated_checkpoint(checkpoint):
    weights = checkpoint() / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1000])
    load(weights.parent, "cpu")


def trigger_unused_tensor(checkpoint):
    load(checkpoint(num_hidden_layers=1), "cpu")


def trigger_missing_tokenizer(checkpoint):
    with load(checkpoint(), "cpu") as model:
        model.generate("Hello")


def trigger_missing_chat_template(checkpoint):
    with load(checkpoint().with_tokenizer(chat_template=None), "cpu") as model:
        model.chat([{"role": "user", "content": "Hello"}])


def trigger_hub_access_denied(checkpoint, tmp_path, monkeypatch):
    with fake_hub(tmp_path) as hub:
        hub.repositories["owner/gated"] = checkpoint().folder
        for name, value in hub.environment.items():
            monkeypatch.setenv(name, value)
        in_new_process(load, "owner/gated", "cpu")


def trigger_hub_unreachable(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    in_new_process(load, "owner/never-cached", "cpu")


def trigger_invalid_linear_weight(checkpoint):
    load(checkpoint(intermediate_size=256), "cpu")


def trigger_invalid_quantized_tensor(checkpoint):
    load(checkpoint("mlx-affine-4bit", quantization={"bits": 8, "group_size": 64}), "cpu")


def trigger_invalid_matrix_index(checkpoint):
    fifth = {"model.layers.0.block_sparse_moe.experts.4.w1.weight": np.zeros((96, 128), "f2")}
    load(checkpoint("mixtral").replace(fifth), "cpu")


def trigger_invalid_quantized_gemv(checkpoint):
    load(checkpoint("mlx-affine-4bit", quantization={"bits": 7, "group_size": 64}), "cpu")


def trigger_invalid_nv_fp4(checkpoint):
    load(checkpoint("nvfp4-compressed-tensors").replace({f"{UP}.weight_scale": None}), "cpu")


def trigger_invalid_decoder_kernel(checkpoint):
    load(checkpoint(head_dim=63), "cpu")


def trigger_invalid_paged_kv(checkpoint):
    load(checkpoint(num_attention_heads=4, num_key_value_heads=3), "cpu")


def trigger_invalid_router(checkpoint):
    load(checkpoint("mixtral", num_local_experts=4, num_experts_per_tok=5), "cpu")


def trigger_unsupported_gated_activation(checkpoint):
    load(checkpoint(hidden_act="relu2"), "cpu")


def trigger_unsupported_decoder_layer(checkpoint):
    load(checkpoint(rope_scaling={"rope_type": "longrope"}), "cpu")


def trigger_missing_capability(checkpoint):
    load(checkpoint(quantization_config={"quant_method": "gptq"}), "cpu")


def trigger_invalid_execution_plan(checkpoint):
    load(checkpoint(max_position_embeddings=2048), "cpu", max_context=4096)


def trigger_output_exists(checkpoint):
    folder = checkpoint().folder
    quantize(str(folder), out=folder)
