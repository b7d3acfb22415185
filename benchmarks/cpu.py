"""CPU speed against llama.cpp, in alternating runs. Run `make bench` on an idle machine."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import limits
import llama_cpp
from llama_cpp import WORK, run

from faultbook_llm import Sampling, load
from faultbook_llm.checkpoint.location import locate

# Each of our formats, the options that make it, and the format of theirs that it is held against.
FORMATS = {
    "bf16": ([], "BF16"),
    "8-bit": (["--bits", "8"], "Q8_0"),
    "4-bit": (["--bits", "4", "--group-size", "64", "--uniform"], "Q4_0"),
    "Q4_0": ([], "Q4_0"),
    "Q4_K_M": ([], "Q4_K_M"),
    "NVFP4": (["--format", "nvfp4"], "Q4_0"),
}
PREFILL, DECODE, SEQUENCES = 256, 64, 8
OURS = sys.executable, "-m", "faultbook_llm"


def apart(function: Callable[..., Any], *arguments: object) -> Any:
    """In a process of its own, as this one's peak of memory would count towards its children's."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def original(size: str) -> Path:
    location = locate(f"HuggingFaceTB/SmolLM2-{size}-Instruct")
    location.fetch_weights(progress=True)
    return location.container.path


def prepare(size: str, name: str) -> tuple[Path, Path]:
    return converted(apart(original, size), f"SmolLM2-{size}", name)


def converted(folder: Path, label: str, name: str) -> tuple[Path, Path]:
    """Our model and theirs."""
    options, kind = FORMATS[name]
    gguf, packed = llama_cpp.model(folder, label, kind), WORK / f"{label}-{name}"
    if options and not packed.exists():
        run(*OURS, "quantize", folder, packed, "--no-measure", *options)
    return gguf if name == kind else packed if options else folder, gguf


def multiplications(size: str) -> int:
    """By the layers' weights, for one token. Attention and the head do not count."""
    config = json.loads((apart(original, size) / "config.json").read_text())
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    keys = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    return config["num_hidden_layers"] * hidden * (2 * hidden + 2 * keys + 3 * inner)


def rates(model: Path, threads: int, prefill: int, decode: int, depth: int) -> dict[str, float]:
    options = "--device", "cpu", "--threads", threads, "--repeats", 1, "--depth", depth or 1
    done = run(*OURS, "bench", model, *options, "--prefill", prefill, "--decode", decode, "--json")
    result = json.loads(done.output)
    speeds = {phase: result[f"{phase}_tokens_per_s"] for phase in ("prefill", "decode")}
    return speeds | {"memory": done.memory}


def batched_rate(model: Path, threads: int) -> float:
    prompts = [[100 + index] for index in range(SEQUENCES)]
    with load(model, "cpu", threads=threads, draft=None) as llm:
        for count in (2, DECODE):
            start = time.perf_counter()
            llm.generate_batch(prompts, Sampling(temperature=0, max_tokens=count, ignore_eos=True))
        return SEQUENCES * DECODE / (time.perf_counter() - start)


def cells(pairs: list[tuple[float, float]], unit: float = 1) -> tuple[str, str]:
    """Our median, and the median of its ratios to theirs."""
    value = median(ours for ours, _ in pairs) / unit
    return (
        f"{value:.{int(value < 100)}f}",
        f"{median(ours / theirs for ours, theirs in pairs):.2f}x",
    )


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["1.7B"], choices=["135M", "360M", "1.7B"])
    parser.add_argument("--formats", nargs="+", default=list(FORMATS), choices=FORMATS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--depth", type=int, default=0, help="tokens in the cache before decode")
    options = parser.parse_args()
    threads, rounds, depth = options.threads, range(options.rounds), options.depth
    WORK.mkdir(parents=True, exist_ok=True)
    cases = {(s, f): prepare(s, f) for s in options.sizes for f in options.formats}

    most = apart(limits.measure, threads)
    print(f"{most.description}.")
    print(f"It multiplies {most.dense / 1e9:.0f} G times a second by bf16 weights,", end=" ")
    print(f"or {most.packed / 1e9:.0f} G by packed ones.")
    print("\n| Model | Ours, theirs | Prefill, tokens/s | Ratio | Share of multiplying", end=" ")
    print("| Decode, tokens/s | Ratio | Share of reading | Read, GB/s | Peak memory, MB | Ratio |")
    print(f"|---|---|{'---:|' * 9}")
    for (size, name), (model, gguf) in cases.items():
        work = threads, PREFILL, DECODE, depth
        runs = [(rates(model, *work), llama_cpp.rates(gguf, *work)) for _ in rounds]
        pairs = {key: [(ours[key], theirs[key]) for ours, theirs in runs] for key in runs[0][1]}
        fastest = (most.dense if name == "bf16" else most.packed) / multiplications(size)
        multiplying = median(ours["prefill"] for ours, _ in runs) / fastest
        reading, bandwidth = apart(limits.share_of_reading, model, threads, DECODE, depth)
        label = f"{name}, {FORMATS[name][1]}"
        prefill = *cells(pairs["prefill"]), f"{multiplying:.0%}"
        decode = *cells(pairs["decode"]), f"{reading:.0%}", f"{bandwidth / 1e9:.0f}"
        row(size, label, *prefill, *decode, *cells(pairs["memory"], 1e6))
        if name == "4-bit" and not depth:
            theirs = partial(llama_cpp.batched_rate, gguf, threads, SEQUENCES, DECODE)
            batches = [(apart(batched_rate, model, threads), theirs()) for _ in rounds]
            row(size, f"{label}, {SEQUENCES} at once", "", "", "", *cells(batches), "", "", "", "")


if __name__ == "__main__":
    main()
