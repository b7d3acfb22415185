"""Scenarios for the errors that callers meet as the source of another."""

import json
import os

from faultbook_llm import load
from faultbook_llm.checkpoint.files import MAX_FILE_BYTES
from faultbook_llm.cli.quantize import quantize
from support.checkpoints import write_file
from support.devices import launch_scale
from support.errors import its_source
from support.gguf import GgufFile
from triggers.checkpoints import UP

ENTRY = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}
INDEX = "model.safetensors.index.json"


@its_source()
def run(model):
    load(model, "cpu")


def with_file(folder, name, data):
    (folder / name).write_bytes(data)
    return folder


def with_header(folder, header, size=4):
    return write_file(folder / "model.safetensors", header, bytes(size)).parent


def with_index(folder, weight_map):
    (folder / "model.safetensors").rename(folder / "model-1.safetensors")
    return with_file(folder, INDEX, json.dumps({"weight_map": weight_map}).encode())


def with_keys(folder, keys):
    return GgufFile.of().change(**keys).write(folder / "model.gguf")


@its_source()
def chat(folder, response_template):
    folder.with_tokenizer(chat_template="{{ messages }}", response_template=response_template)
    with load(folder, "cpu") as model:
        model.chat([{"role": "user", "content": "Hello"}])


def trigger_invalid_value__whole(checkpoint):
    run(checkpoint(hidden_size="576"))


def trigger_invalid_value__range(checkpoint):
    run(checkpoint(num_hidden_layers=100_000))


def trigger_invalid_value__number(checkpoint):
    run(checkpoint(rms_norm_eps="1e-5"))


def trigger_invalid_value__positive(checkpoint):
    run(checkpoint(rope_parameters={"rope_theta": 0}))


def trigger_invalid_value__above(checkpoint):
    run(checkpoint(rope_parameters={"rope_theta": 0.5}))


def trigger_invalid_value__at_least(checkpoint):
    rope = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 4, "high_freq_factor": 1}
    run(checkpoint(rope_parameters=rope))


def trigger_invalid_value__share(checkpoint):
    run(checkpoint("phi3", rope_parameters={"partial_rotary_factor": 2}))


def trigger_invalid_value__flag(checkpoint):
    run(checkpoint(tie_word_embeddings="true"))


def trigger_invalid_value__text(checkpoint):
    run(checkpoint(hidden_act=["silu"]))


def trigger_invalid_value__object(checkpoint):
    run(checkpoint(rope_parameters="yarn"))


def trigger_invalid_value__list(checkpoint):
    run(checkpoint("qwen3", layer_types=[0, 1]))


def trigger_invalid_value__bounds(checkpoint):
    run(checkpoint("granite-hybrid", time_step_limit=[1, 0]))


def trigger_invalid_value__length(checkpoint):
    run(checkpoint("qwen3", layer_types=["full_attention"] * 5))


def trigger_invalid_value__positive_list(checkpoint):
    rope = {"rope_type": "longrope", "short_factor": [1.0], "long_factor": [1.0]}
    run(checkpoint("phi3", rope_parameters=rope))


def trigger_invalid_value__shared_layers(checkpoint):
    run(checkpoint("gemma4", num_kv_shared_layers=100))


def trigger_invalid_value__version(checkpoint):
    chat(checkpoint(), {"version": 2})


def trigger_invalid_value__weight_map(checkpoint):
    run(with_index(checkpoint(), {}))


def trigger_invalid_value__per_layer(tmp_path):
    run(with_keys(tmp_path, {"llama.block_count": 3, "llama.attention.head_count": [4, 4]}))


def trigger_invalid_value__token_id(tmp_path):
    run(with_keys(tmp_path, {"tokenizer.ggml.eos_token_id": "</s>"}))


def trigger_invalid_value__same_for_layers(tmp_path):
    run(with_keys(tmp_path, {"llama.block_count": 2, "llama.attention.head_count": [4, 8]}))


def trigger_invalid_value__as_for_keys(tmp_path):
    run(with_keys(tmp_path, {"llama.attention.value_length": 7}))


def trigger_malformed_file__pipe(checkpoint):
    folder = checkpoint()
    (folder / "config.json").unlink()
    os.mkfifo(folder / "config.json")
    run(folder)


def trigger_malformed_file__lfs_pointer(checkpoint):
    run(with_file(checkpoint(), "model.safetensors", b"version https://git-lfs.github.com/spec/v1"))


def trigger_malformed_file__too_large(checkpoint):
    folder = checkpoint()
    os.truncate(folder / "config.json", MAX_FILE_BYTES + 1)
    run(folder)


def trigger_malformed_file__not_json(checkpoint):
    run(with_file(checkpoint(), "config.json", b'{"model_type" "llama"}'))


def trigger_malformed_file__not_object(checkpoint):
    run(with_file(checkpoint(), "config.json", b"[]"))


def trigger_malformed_file__too_deep(checkpoint):
    run(with_file(checkpoint(), "config.json", b"[" * 100))


def trigger_malformed_file__repeated_key(checkpoint):
    run(with_file(checkpoint(), "config.json", b'{"rope_theta": 1e4, "rope_theta": 1e6}'))


def trigger_malformed_file__zeros(checkpoint):
    run(with_file(checkpoint(), "model.safetensors", bytes(4096)))


def trigger_malformed_file__gguf(checkpoint):
    run(GgufFile.of().write(checkpoint() / "model.safetensors").parent)


def trigger_malformed_file__archive(checkpoint):
    run(with_file(checkpoint(), "model.safetensors", b"PK\3\4\0\0\10\10"))


def trigger_malformed_file__web_page(checkpoint):
    run(with_file(checkpoint(), "model.safetensors", b"<!DOCTYPE html>"))


def trigger_malformed_file__text(checkpoint):
    run(with_file(checkpoint(), "model.safetensors", b"Entry not found"))


def trigger_malformed_file__long_header(checkpoint):
    run(with_file(checkpoint(), "model.safetensors", (1 << 40).to_bytes(8, "little")))


def trigger_malformed_file__repeated_in_header(checkpoint):
    run(with_header(checkpoint(), b'{"__metadata__": {}, "__metadata__": {}}'))


def trigger_malformed_file__entry(checkpoint):
    run(with_header(checkpoint(), {"lm_head.weight": 4}))


def trigger_malformed_file__entry_type(checkpoint):
    run(with_header(checkpoint(), {"lm_head.weight": ENTRY | {"dtype": 32}}))


def trigger_malformed_file__entry_shape(checkpoint):
    run(with_header(checkpoint(), {"lm_head.weight": ENTRY | {"shape": [-1]}}))


def trigger_malformed_file__entry_offsets(checkpoint):
    run(with_header(checkpoint(), {"lm_head.weight": ENTRY | {"data_offsets": [4, 0]}}))


def trigger_malformed_file__overlap(checkpoint):
    run(with_header(checkpoint(), {"model.norm.weight": ENTRY, "lm_head.weight": ENTRY}))


def trigger_malformed_file__gap(checkpoint):
    run(with_header(checkpoint(), {"lm_head.weight": ENTRY | {"data_offsets": [4, 8]}}, 8))


def trigger_malformed_file__surplus(checkpoint):
    run(with_header(checkpoint(), {"lm_head.weight": ENTRY}, 4100))


def trigger_malformed_file__shard_outside(checkpoint):
    run(with_index(checkpoint(), {"lm_head.weight": "../model.safetensors"}))


def trigger_malformed_file__shard_format(checkpoint):
    run(with_index(checkpoint(), {"lm_head.weight": "pytorch_model.bin"}))


def trigger_malformed_file__no_quantization(checkpoint):
    run(checkpoint("mlx-affine-4bit", quantization=None, quantization_config=None))


@its_source()
def trigger_malformed_file__not_finite(checkpoint, tmp_path):
    quantize(str(checkpoint().with_nan(f"{UP}.weight")), tmp_path / "packed")


def trigger_malformed_file__unknown_reply_part(checkpoint):
    chat(checkpoint(), {"fields": {"content": {"content": "toml"}}})


def trigger_number_out_of_range__config_integer(checkpoint):
    run(checkpoint(hidden_size=2**32))


def trigger_number_out_of_range__config_float(checkpoint):
    run(checkpoint(rms_norm_eps=1e60))


def trigger_number_out_of_range__integer(cpu):
    with its_source():
        launch_scale(cpu, count=1 << 31)


def trigger_number_out_of_range__float(cpu):
    with its_source():
        launch_scale(cpu, factor=1e60)


def trigger_number_out_of_range__bytes(cpu):
    with its_source():
        cpu.buffer(1 << 62)


def trigger_number_out_of_range__negative_size(cpu):
    with its_source():
        cpu.buffer((4, -1))
