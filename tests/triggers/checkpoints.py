"""Scenarios for the errors of checkpoints and planning. `checkpoint` copies a tiny model."""

import numpy as np

from faultbook_llm import load
from faultbook_llm.cli.quantize import quantize
from faultbook_llm.formats.layouts import Affine, Fp4
from faultbook_llm.ops.experts import Routing
from faultbook_llm.ops.kv_cache import Heads, KvCache
from faultbook_llm.ops.library import Library
from faultbook_llm.ops.rows import Norm, cast
from faultbook_llm.worker import startup
from support.checkpoints import write_file
from support.devices import in_new_process, launch_scale
from support.hub import fake_hub

UP = "model.layers.0.mlp.up_proj"


def load_from_hub(name, folder, cache, monkeypatch):
    with fake_hub(cache) as hub:
        hub.repositories[name.partition("@")[0]] = folder
        for key, value in hub.environment.items():
            monkeypatch.setenv(key, value)
        in_new_process(load, name, "cpu")


def small_cache(device):
    return KvCache(Library(device), [Heads(4, 2, 32)], pages=4, sequences=2, context=64)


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


def trigger_integer_conversion__argument(cpu):
    launch_scale(cpu, count=1 << 31)


def trigger_integer_conversion__buffer_size(cpu):
    cpu.buffer(1 << 62)


def trigger_float_conversion(checkpoint):
    load(checkpoint(rms_norm_eps=1e60), "cpu")


def trigger_float_conversion__argument(cpu):
    launch_scale(cpu, factor=1e60)


def trigger_unsupported_dtype(checkpoint):
    folder = checkpoint()
    header = {"w": {"dtype": "C64", "shape": [1], "data_offsets": [0, 8]}}
    write_file(folder / "model.safetensors", header, bytes(8))
    load(folder, "cpu")


def trigger_unsupported_dtype__in_elements(cpu):
    cast(Library(cpu), cpu.buffer(8, np.float32).zero(), "F16", cpu.buffer(8))


def trigger_duplicate_tensor(checkpoint):
    folder = checkpoint("llama3-rope")
    first, second, _ = sorted(folder.folder.glob("model-*.safetensors"))
    second.write_bytes(first.read_bytes())
    load(folder, "cpu")


def trigger_missing_tensor(checkpoint):
    load(checkpoint(tie_word_embeddings=False), "cpu")


def trigger_dtype_mismatch(checkpoint):
    load(checkpoint().replace({f"{UP}.weight": np.zeros((192, 128), np.int8)}), "cpu")


def trigger_checkpoint_not_found__no_folder(tmp_path):
    load(tmp_path / "absent", "cpu")


def trigger_checkpoint_not_found__not_name():
    load(None, "cpu")


def trigger_checkpoint_not_found__web_address():
    load("https://huggingface.co/owner/model", "cpu")


def trigger_checkpoint_not_found__not_folder(checkpoint):
    load(checkpoint() / "model.safetensors", "cpu")


def trigger_checkpoint_not_found__other_format(tmp_path):
    (tmp_path / "model.onnx").touch()
    load(tmp_path, "cpu")


def trigger_checkpoint_not_found__broken_link(tmp_path):
    (tmp_path / "config.json").symlink_to("../../blobs/5f2a")
    load(tmp_path, "cpu")


def trigger_checkpoint_not_found__no_config(tmp_path):
    load(tmp_path, "cpu")


def trigger_checkpoint_not_found__config_below(checkpoint):
    load(checkpoint().folder.parent, "cpu")


def trigger_checkpoint_not_found__only_adapter(tmp_path):
    (tmp_path / "adapter_config.json").write_text("{}")
    load(tmp_path, "cpu")


def trigger_checkpoint_not_found__no_weights(checkpoint):
    folder = checkpoint()
    (folder / "model.safetensors").unlink()
    (folder / "expected.safetensors").unlink()
    load(folder, "cpu")


def trigger_checkpoint_not_found__listed_shard(checkpoint):
    folder = checkpoint("llama3-rope")
    (folder / "model-00002-of-00003.safetensors").unlink()
    load(folder, "cpu")


def trigger_checkpoint_not_found__numbered_shard(checkpoint):
    folder = checkpoint("llama3-rope")
    (folder / "model-00002-of-00003.safetensors").unlink()
    (folder / "model.safetensors.index.json").unlink()
    load(folder, "cpu")


def trigger_checkpoint_not_found__not_on_hub(tmp_path, monkeypatch):
    load_from_hub("owner/absent", None, tmp_path, monkeypatch)


def trigger_checkpoint_not_found__no_config_on_hub(checkpoint, tmp_path, monkeypatch):
    folder = checkpoint().folder
    (folder / "config.json").unlink()
    load_from_hub("owner/model", folder, tmp_path, monkeypatch)


def trigger_checkpoint_not_found__no_weights_on_hub(checkpoint, tmp_path, monkeypatch):
    folder = checkpoint().folder
    for weights in folder.glob("*.safetensors"):
        weights.unlink()
    load_from_hub("owner/model", folder, tmp_path, monkeypatch)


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
    load_from_hub("owner/gated", checkpoint().folder, tmp_path, monkeypatch)


def trigger_hub_unreachable__offline(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    in_new_process(load, "owner/never-cached", "cpu")


def trigger_invalid_linear_weight(checkpoint):
    load(checkpoint(intermediate_size=256), "cpu")


def trigger_invalid_quantized_tensor(checkpoint):
    load(checkpoint("mlx-affine-4bit", quantization={"bits": 8, "group_size": 64}), "cpu")


def trigger_invalid_matrix_index(checkpoint):
    fifth = {"model.layers.0.block_sparse_moe.experts.4.w1.weight": np.zeros((96, 128), "f2")}
    load(checkpoint("mixtral").replace(fifth), "cpu")


def trigger_invalid_quantized_gemv__bits(checkpoint):
    load(checkpoint("mlx-affine-4bit", quantization={"bits": 7, "group_size": 64}), "cpu")


def trigger_invalid_quantized_gemv__group_size(checkpoint):
    load(checkpoint("mlx-affine-4bit", quantization={"bits": 4, "group_size": 48}), "cpu")


def trigger_invalid_quantized_gemv__partial_group():
    Affine(bits=4, group=64).check(UP, cols=96)


def trigger_invalid_nv_fp4__no_scales(checkpoint):
    load(checkpoint("nvfp4-compressed-tensors").replace({f"{UP}.weight_scale": None}), "cpu")


def trigger_invalid_nv_fp4__partial_block():
    Fp4().check(UP, cols=72)


def trigger_invalid_nv_fp4__other_layout(checkpoint):
    load(checkpoint("nvfp4-mlx", quantization={"mode": "nvfp4", "group_size": 32}), "cpu")


def trigger_invalid_nv_fp4__bad_scale(checkpoint):
    folder = checkpoint("nvfp4-compressed-tensors")
    scales = folder.tensors()[f"{UP}.weight_scale"]
    scales.view(np.uint8)[0] = 0xFF
    load(folder.replace({f"{UP}.weight_scale": scales}), "cpu")


def trigger_invalid_nv_fp4__bad_global_scale(checkpoint):
    zero = {f"{UP}.weight_global_scale": np.zeros(1, np.float32)}
    load(checkpoint("nvfp4-compressed-tensors").replace(zero), "cpu")


def trigger_invalid_decoder_kernel__odd_head_size(checkpoint):
    load(checkpoint(head_dim=63), "cpu")


def trigger_invalid_decoder_kernel__epsilon(cpu):
    Norm(cpu.buffer(128), epsilon=0.0)


def trigger_invalid_decoder_kernel__norm_width(cpu):
    Norm(cpu.buffer(128), epsilon=1e-5).weight_for(64)


def trigger_invalid_paged_kv__uneven_heads(checkpoint):
    load(checkpoint(num_attention_heads=4, num_key_value_heads=3), "cpu")


def trigger_invalid_paged_kv__unknown_sequence(cpu):
    small_cache(cpu).assign(sequence=2, pages=[0], length=1)


def trigger_invalid_paged_kv__too_few_pages(cpu):
    small_cache(cpu).assign(sequence=0, pages=[0], length=17)


def trigger_invalid_paged_kv__unknown_page(cpu):
    small_cache(cpu).assign(sequence=0, pages=[4], length=1)


def trigger_invalid_paged_kv__unknown_layer(cpu):
    small_cache(cpu).layer(1)


def trigger_invalid_router__top_k(checkpoint):
    load(checkpoint("mixtral", num_local_experts=4, num_experts_per_tok=5), "cpu")


def trigger_invalid_router__two_counts(checkpoint):
    load(checkpoint("mixtral", num_local_experts=4, num_experts=8), "cpu")


def trigger_invalid_router__expert_count(checkpoint):
    load(checkpoint("mixtral", num_local_experts=0), "cpu")


def trigger_invalid_router__groups(checkpoint):
    load(checkpoint("glm4-moe", n_group=5), "cpu")


def trigger_invalid_router__other_bank(cpu):
    routing = Routing(Library(cpu), count=4, top_k=2, max_tokens=1, normalize=True)
    routing.arguments(tokens=1, matrices=8)


def trigger_unsupported_gated_activation(checkpoint):
    load(checkpoint(hidden_act="relu2"), "cpu")


def trigger_unsupported_decoder_layer__rope_kind(checkpoint):
    load(checkpoint(rope_scaling={"rope_type": "dynamic"}), "cpu")


def trigger_unsupported_decoder_layer__family(checkpoint):
    load(checkpoint(model_type="mamba"), "cpu")


def trigger_unsupported_decoder_layer__positions(checkpoint):
    load(checkpoint("granite-hybrid", position_embedding_type="alibi"), "cpu")


def trigger_unsupported_decoder_layer__layer_type(checkpoint):
    load(checkpoint(layer_types=["full_attention", "linear_attention"]), "cpu")


def trigger_unsupported_decoder_layer__setting(checkpoint):
    load(checkpoint(attn_logit_softcapping=50.0), "cpu")


def trigger_unsupported_decoder_layer__rope_setting(checkpoint):
    load(checkpoint(rope_scaling={"rope_type": "linear", "factor": 2, "alpha": 8}), "cpu")


def trigger_missing_capability__quantization(checkpoint):
    load(checkpoint(quantization_config={"quant_method": "gptq"}), "cpu")


def trigger_missing_capability__mixed_experts(checkpoint):
    odd = {"model.layers.0.block_sparse_moe.experts.1.w1.weight": np.zeros((96, 128), "f4")}
    load(checkpoint("mixtral").replace(odd), "cpu")


def trigger_missing_capability__already_packed(checkpoint, tmp_path):
    quantize(str(checkpoint("mlx-affine-8bit")), out=tmp_path / "smaller")


def trigger_missing_capability__head_size(checkpoint):
    load(checkpoint(head_dim=1024), "cpu")


def trigger_invalid_execution_plan__long_context(checkpoint):
    load(checkpoint(max_position_embeddings=2048), "cpu", max_context=4096)


def trigger_invalid_execution_plan__small_cache(checkpoint):
    load(checkpoint(), "cpu", kv_memory=100)


def trigger_output_exists(checkpoint):
    folder = checkpoint().folder
    quantize(str(folder), out=folder)


def trigger_checkpoint_not_found__unmerged_adapter(checkpoint):
    folder = checkpoint().write("adapter_config.json", {})
    (folder / "adapter_model.safetensors").touch()
    load(folder, "cpu")
