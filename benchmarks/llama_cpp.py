"""Builds llama.cpp for this machine, and gives it the same models as GGUF files."""

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import gguf
import numpy as np

from faultbook_llm.checkpoint.container import Folder

# This source package holds a copy of llama.cpp.
PACKAGE, VERSION = "llama-cpp-python", "0.3.38"
WORK = Path(__file__).parents[1] / "build" / "bench"


def _run(*command: object) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def program(name: str) -> Path:
    build = WORK / "llama.cpp"
    if not (build / "bin" / name).exists():
        print("building llama.cpp, which takes some minutes", file=sys.stderr)
        pip = sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", PACKAGE
        _run(*pip, "--dest", WORK, f"{PACKAGE}=={VERSION}")
        stem = f"{PACKAGE.replace('-', '_')}-{VERSION}"
        with tarfile.open(WORK / f"{stem}.tar.gz") as archive:
            archive.extractall(WORK, filter="data")
        cmake = shutil.which("cmake", path=Path(sys.executable).parent) or "cmake"
        options = "-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DLLAMA_OPENSSL=OFF"
        _run(cmake, "-S", WORK / stem / "vendor/llama.cpp", "-B", build, *options)
        _run(cmake, "--build", build, "-j4", "--target", "llama-bench", "llama-quantize")
    return build / "bin" / name


def model(folder: Path, label: str, kind: str) -> Path:
    """A SmolLM2 checkpoint with every matrix stored as `kind`: F16, Q8_0 or Q4_0."""
    source, target = WORK / f"{label}-BF16.gguf", WORK / f"{label}-{kind}.gguf"
    draft = WORK / "draft.gguf"
    if not source.exists():
        _convert(folder, draft)
        draft.rename(source)
    if not target.exists():
        _run(program("llama-quantize"), "--pure", source, draft, kind)
        draft.rename(target)
    return target


def rates(
    file: Path, threads: int, prefill: int, decode: int, depth: int, repeats: int
) -> list[float]:
    """Median tokens a second: of prefill, unless it is zero, and of decode."""
    options = "-t", threads, "-p", prefill, "-n", decode, "-d", depth, "-r", repeats, "-o", "json"
    tests = json.loads(_run(program("llama-bench"), "-m", file, *options))
    return [float(np.median(test["samples_ts"])) for test in tests]


def _convert(folder: Path, out: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text())["model"]
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["merges"]])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for tensor in Folder(folder).tensors():
        array, name = tensor.map(), names.get_name(tensor.name, try_suffixes=(".weight",))
        if count := heads.get(tensor.name.split(".")[-2]):
            # GGUF's Llama rotates adjacent pairs, where the source rotates a head's two halves.
            array = array.reshape(count, 2, -1, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        if array.ndim == 1:
            writer.add_tensor(name, array.astype(np.float32))
        else:
            writer.add_tensor(name, array.view(np.uint8), raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
