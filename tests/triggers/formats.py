"""Scenarios for the errors of GGUF files and of quantized tensors."""

import struct

import numpy as np

from faultbook_llm import load
from faultbook_llm.cli.quantize import Format, quantize
from support.gguf import GgufFile, text
from triggers.checkpoints import UP, load_from_hub

QUERIES = "blk.0.attn_q.weight"


def load_file(file, folder):
    load(file.write(folder / "model.gguf"), "cpu")


def load_bytes(folder, *parts, version=3, tensors=0, keys=1):
    start = b"GGUF" + struct.pack("<IQQ", version, tensors, keys)
    (folder / "model.gguf").write_bytes(start + b"".join(parts))
    load(folder / "model.gguf", "cpu")


def trigger_checkpoint_not_found__no_revision(checkpoint, tmp_path, monkeypatch):
    load_from_hub("owner/model@v2", checkpoint().folder, tmp_path, monkeypatch)


def trigger_checkpoint_not_found__choose_gguf(tmp_path):
    (tmp_path / "model.gguf").touch()
    load(tmp_path, "cpu")


def trigger_checkpoint_not_found__missing_split(tmp_path):
    first = GgufFile.of().write_split(tmp_path / "model", 2)
    (tmp_path / "model-00002-of-00002.gguf").unlink()
    load(first, "cpu")


def trigger_unsupported_dtype__in_gguf(tmp_path):
    load_file(GgufFile.of().store(**{QUERIES: ("IQ2_XXS", (128, 256), b"")}), tmp_path)


def trigger_unsupported_decoder_layer__architecture(tmp_path):
    load_file(GgufFile.of().change(**{"general.architecture": "mamba"}), tmp_path)


def trigger_unsupported_tokenizer(tmp_path):
    load_file(GgufFile.of().with_tokenizer(pre="chameleon"), tmp_path)


def trigger_invalid_gguf__start(tmp_path):
    (tmp_path / "model.gguf").write_text("<!DOCTYPE html>")
    load(tmp_path / "model.gguf", "cpu")


def trigger_invalid_gguf__version(tmp_path):
    load_bytes(tmp_path, version=1)


def trigger_invalid_gguf__too_large(tmp_path):
    load_bytes(tmp_path, tensors=1 << 40)


def trigger_invalid_gguf__repeated_key(tmp_path):
    load_bytes(tmp_path, *[text("general.name"), struct.pack("<I", 8), text("tiny")] * 2, keys=2)


def trigger_invalid_gguf__repeated_token(tmp_path):
    load_file(GgufFile.of().with_tokenizer(tokens=["a", "b", "a"], token_type=None), tmp_path)


def trigger_invalid_gguf__not_text(tmp_path):
    load_bytes(tmp_path, text(b"general.\xff"))


def trigger_invalid_gguf__value_type(tmp_path):
    load_bytes(tmp_path, text("general.name"), struct.pack("<I", 99))


def trigger_invalid_gguf__shape(tmp_path):
    load_file(GgufFile.of().store(**{QUERIES: ("Q4_K", (128, 128), b"")}), tmp_path)


def trigger_invalid_gguf__offset(tmp_path):
    load_file(GgufFile.of().store(**{QUERIES: ("Q4_0", (128, 128), bytes(32))}), tmp_path)


def trigger_invalid_gguf__heads(tmp_path):
    load_file(GgufFile.of().store(**{QUERIES: ("F32", (100, 128), bytes(51200))}), tmp_path)


def trigger_invalid_gguf__split(tmp_path):
    first = GgufFile.of().write_split(tmp_path / "model", 2)
    load(first.rename(tmp_path / "model.gguf"), "cpu")


def trigger_invalid_gguf__not_model(tmp_path):
    load_file(GgufFile.of().change(**{"general.type": "adapter"}), tmp_path)


def trigger_invalid_quantized_gemv__nothing_to_pack(checkpoint, tmp_path):
    quantize(str(checkpoint("llama-odd-shapes")), tmp_path / "out")


def trigger_invalid_nv_fp4__nothing_to_pack(checkpoint, tmp_path):
    quantize(str(checkpoint("llama-odd-shapes")), tmp_path / "out", Format.nvfp4)


def trigger_damaged_tensor__not_number(checkpoint):
    load(checkpoint("fp8-modelopt").with_nan(f"{UP}.weight"), "cpu")


def trigger_damaged_tensor__groups(checkpoint):
    load(checkpoint("gptq-act-order").replace({f"{UP}.g_idx": np.zeros(128, np.int32)}), "cpu")


def trigger_invalid_setting__quantize_gguf(tmp_path):
    quantize(str(GgufFile.of().write(tmp_path / "model.gguf")), tmp_path / "out")


def trigger_invalid_setting__short_text(checkpoint, tmp_path):
    (tmp_path / "text").write_text("Too short.")
    quantize(str(checkpoint().with_tokenizer()), tmp_path / "out", calibrate=tmp_path / "text")
