"""From a new process to its first token, against llama.cpp on the same file, in alternating runs.

The files and our kernels are cached. Both programs end after that token.
"""

import time
from statistics import median

import llama_cpp
from cpu import OURS, prepare, row

PROMPT, THREADS, ROUNDS = "The capital of France is", 2, 7
CASES = [("135M", "Q4_K_M"), ("1.7B", "Q4_K_M"), ("1.7B", "bf16")]


def seconds(*command: object) -> float:
    start = time.perf_counter()
    llama_cpp.run(*command)
    return time.perf_counter() - start


def main() -> None:
    print("| Model | Ours, s | llama.cpp, s | Our speed |\n|---|---:|---:|---:|")
    for size, name in CASES:
        model, gguf = prepare(size, name)
        ours = *OURS, "run", model, PROMPT, "--device", "cpu", "--threads", THREADS
        theirs = llama_cpp.program("llama-completion"), "-m", gguf, "-p", PROMPT, "-t", THREADS
        _, *pairs = [
            (
                seconds(*ours, "--raw", "--max-tokens", 1),
                seconds(*theirs, "-n", 1, "-no-cnv", "--no-warmup"),
            )
            for _ in range(1 + ROUNDS)
        ]
        times = (f"{median(side):.2f}" for side in zip(*pairs, strict=True))
        row(f"{size}, {name}", *times, f"{median(b / a for a, b in pairs):.2f}x")


if __name__ == "__main__":
    main()
