"""CPU speed against llama.cpp, in alternating runs. Run `make bench` on an idle machine."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import llama_cpp
from llama_cpp import WORK

from faultbook_llm import Sampling, load, open_device
from faultbook_llm.checkpoint.location import locate
from faultbook_llm.ops.library import sources

# Each of our formats, the options that make it, and the format of theirs that it is held against.
FORMATS = {
    "bf16": ([], "F16"),
    "8-bit": (["--bits", "8"], "Q8_0"),
    "4-bit": (["--bits", "4", "--group-size", "64"], "Q4_0"),
    "nvfp4": (["--format", "nvfp4"], "Q4_0"),
}
PREFILL, DECODE, DEPTH, REPEATS = 256, 64, 4096, 2


def ours(*arguments: object) -> str:
    command = [sys.executable, "-m", "faultbook_llm", *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def prepare(size: str, name: str) -> tuple[Path, Path]:
    location = locate(f"HuggingFaceTB/SmolLM2-{size}-Instruct")
    location.fetch_weights(progress=True)
    options, theirs = FORMATS[name]
    folder = WORK / f"{size}-{name}" if options else location.container.path
    if not folder.exists():
        ours("quantize", location.container.path, folder, *options)
    return folder, llama_cpp.model(location.container.path, size, theirs)


def bandwidth(threads: int) -> float:
    """GB/s, the best of ten reads of a gigabyte."""
    with open_device("cpu", threads=threads) as device:
        text, headers = (
            Path(__file__).with_name("bandwidth.c").read_text(),
            sources("cpu", "rows")[2],
        )
        kernel = device.compile(text, "bandwidth.c", headers=headers).kernel("read_all")
        data, sums, times = device.buffer(1 << 28).zero(), device.buffer(64).allocate(), []
        for _ in range(10):
            start = time.perf_counter()
            kernel.launch(data, sums, data.size // 64, grid=64)
            times.append(time.perf_counter() - start)
        return data.nbytes / min(times) / 1e9


def python_share(folder: Path, threads: int, *, streamed: bool) -> float:
    """The part of decoding that is spent outside the one C call of each step."""
    with load(folder, "cpu", threads=threads) as model:
        library, inside = model.device._backend._library, [0.0]
        run = library.pool_run

        def timed(*arguments: object) -> None:
            start = time.perf_counter()
            run(*arguments)
            inside[0] += time.perf_counter() - start

        stream = model.stream([1], Sampling(temperature=0, max_tokens=DECODE + 1, ignore_eos=True))
        stream._take()
        library.pool_run, start = timed, time.perf_counter()
        if streamed:
            list(stream)
        stream.result()
        return 1 - inside[0] / (time.perf_counter() - start)


def compare(
    folder: Path, gguf: Path, threads: int, rounds: int, depth: int = 0
) -> dict[str, object]:
    options = "--threads", threads, "--decode", DECODE, "--repeats", REPEATS, "--json"
    options += ("--depth", depth, "--prefill", 1) if depth else ("--prefill", PREFILL)
    phases = ["decode"] if depth else ["prefill", "decode"]
    pairs, reads = [], []
    for _ in range(rounds):
        mine = json.loads(ours("bench", folder, "--device", "cpu", *options))
        theirs = llama_cpp.rates(gguf, threads, 0 if depth else PREFILL, DECODE, depth, REPEATS)
        pairs.append([(mine[f"{p}_tokens_per_s"], t) for p, t in zip(phases, theirs, strict=True)])
        reads.append(mine["decode_gb_per_s"])
    result: dict[str, object] = {"gb_per_s": statistics.median(reads)}
    for phase, runs in zip(phases, zip(*pairs, strict=True), strict=True):
        ratios = [mine / theirs for mine, theirs in runs]
        result[phase] = {
            "ours": statistics.median(run[0] for run in runs),
            "theirs": statistics.median(run[1] for run in runs),
            "ratio": statistics.median(ratios),
            "spread": [min(ratios), max(ratios)],
        }
    return result


def cell(result: dict | None) -> str:
    if result is None:
        return ""
    low, high = result["spread"]
    rates = f"{result['ours']:.0f} / {result['theirs']:.0f}"
    return f"**{result['ratio']:.2f}x** ({low:.2f}-{high:.2f}), {rates}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["135M", "360M"])
    parser.add_argument("--formats", nargs="+", default=list(FORMATS), choices=FORMATS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--deep-rounds", type=int, default=3, help=f"at a depth of {DEPTH}")
    options = parser.parse_args()
    WORK.mkdir(parents=True, exist_ok=True)
    cases = {(s, f): prepare(s, f) for s in options.sizes for f in options.formats}

    print(f"Memory reads at {bandwidth(options.threads):.1f} GB/s on {options.threads} threads.")
    print("Each cell: median ratio (lowest-highest), then our tokens/s and theirs.\n")
    print(f"| Model | Ours, theirs | Prefill {PREFILL} | Decode {DECODE} | Weights read | Python |")
    print("|---|---|---|---|---:|---:|")
    for (size, name), (folder, gguf) in cases.items():
        label = f"| {size} | {name}, {FORMATS[name][1]}"
        result = compare(folder, gguf, options.threads, options.rounds)
        whole, streamed = (
            statistics.median(python_share(folder, options.threads, streamed=s) for _ in range(5))
            for s in (False, True)
        )
        cells = cell(result["prefill"]), cell(result["decode"]), f"{result['gb_per_s']:.1f} GB/s"
        print(f"{label} | {' | '.join(cells)} | {whole:.1%} / {streamed:.1%} |", flush=True)
        if options.deep_rounds and size == options.sizes[0] and name in ("bf16", "4-bit"):
            deep = compare(folder, gguf, options.threads, options.deep_rounds, DEPTH)
            print(f"{label}, at depth {DEPTH} | | {cell(deep['decode'])} | | |", flush=True)


if __name__ == "__main__":
    main()
