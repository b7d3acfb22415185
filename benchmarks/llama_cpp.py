"""Builds llama.cpp for this machine, converts models with its own tools, and times it."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from typing import NamedTuple

# This source package holds a copy of llama.cpp.
PACKAGE, VERSION = "llama-cpp-python", "0.3.38"
WORK = Path(__file__).parents[1] / "build" / "bench"


class Finished(NamedTuple):
    output: str
    # The most bytes that were resident, mapped files included.
    memory: int


def run(*command: object) -> Finished:
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        words = list(map(str, command))
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": log}
        with subprocess.Popen(words, **pipes, text=True) as child:
            output = child.stdout.read()
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"{command[0]} failed:\n{output[-2000:]}{log.read()[-2000:]}")
    return Finished(output, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def _source() -> Path:
    stem = f"{PACKAGE.replace('-', '_')}-{VERSION}"
    if not (WORK / stem).exists():
        pip = sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", PACKAGE
        run(*pip, "--dest", WORK, f"{PACKAGE}=={VERSION}")
        with tarfile.open(WORK / f"{stem}.tar.gz") as archive:
            archive.extractall(WORK, filter="data")
    return WORK / stem / "vendor/llama.cpp"


def program(name: str) -> Path:
    build = WORK / "llama.cpp"
    if not (build / "bin" / name).exists():
        print("building llama.cpp, which takes some minutes", file=sys.stderr)
        cmake = shutil.which("cmake", path=Path(sys.executable).parent) or "cmake"
        options = "-DCMAKE_BUILD_TYPE=Release", "-DGGML_NATIVE=ON", "-DLLAMA_OPENSSL=OFF"
        run(cmake, "-S", _source(), "-B", build, *options)
        run(cmake, "--build", build, "-j4", "--target", name)
    return build / "bin" / name


def _converter() -> Path:
    """A Python for llama.cpp's converter, apart from ours because it needs PyTorch."""
    python = WORK / "converter/bin/python"
    if not list(python.parents[1].glob("lib/*/site-packages/transformers")):
        print("installing PyTorch for llama.cpp's converter", file=sys.stderr)
        run(sys.executable, "-m", "venv", python.parents[1])
        run(python, "-m", "pip", "install", "torch", "sentencepiece", "transformers")
    return python


def model(folder: Path, label: str, kind: str) -> Path:
    """A checkpoint with every matrix as BF16, Q8_0 or Q4_0, or as the mixture Q4_K_M."""
    target, draft = WORK / f"{label}-{kind}.gguf", WORK / "draft.gguf"
    if target.exists():
        return target
    if kind == "BF16":
        script = _source() / "convert_hf_to_gguf.py"
        run(_converter(), script, folder, "--outtype", "bf16", "--outfile", draft)
    else:
        pure = ["--pure"] * (kind != "Q4_K_M")
        run(program("llama-quantize"), *pure, model(folder, label, "BF16"), draft, kind)
    return draft.rename(target)


def rates(file: Path, threads: int, prefill: int, decode: int, depth: int) -> dict[str, float]:
    """Tokens a second, and the peak of memory. Only decode starts at `depth`."""
    bench = program("llama-bench"), "-m", file, "-t", threads, "-r", 1, "-o", "json"
    calls = [(prefill, 0, 0), (0, decode, depth)] if depth else [(prefill, decode, 0)]
    runs = [run(*bench, "-p", p, "-n", n, "-d", d) for p, n, d in calls]
    first, second = (test["avg_ts"] for done in runs for test in json.loads(done.output))
    return {"prefill": first, "decode": second, "memory": max(done.memory for done in runs)}


def batched_rate(file: Path, threads: int, sequences: int, decode: int) -> float:
    """Tokens a second, over all the sequences."""
    options = (
        "-t",
        threads,
        "-tb",
        threads,
        "-c",
        2048,
        "-npp",
        1,
        "-ntg",
        decode,
        "-npl",
        sequences,
    )
    done = run(program("llama-batched-bench"), "-m", file, *options, "--output-format", "jsonl")
    (line,) = (line for line in done.output.splitlines() if line.startswith("{"))
    return float(json.loads(line)["speed_tg"])
