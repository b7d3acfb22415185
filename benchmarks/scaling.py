"""How time grows with the length of a prompt, and with the number of prompts."""

import time
from pathlib import Path
from statistics import median

import llama_cpp
from cpu import prepare, rates, row

from faultbook_llm import Sampling, load

THREADS, ROUNDS, SHORT, LONG = 2, 3, 256, 4096
TINY = Path(__file__).parents[1] / "tests/fixtures/llama"


def long_prompts() -> None:
    model, _ = prepare("1.7B", "Q4_K_M")
    rounds = [
        [
            side(model, THREADS, length, 1, 0)["prefill"]
            for side in (rates, llama_cpp.rates)
            for length in (SHORT, LONG)
        ]
        for _ in range(ROUNDS)
    ]
    for title, above, below in (
        ("over our rate for 256", 1, 0),
        ("llama.cpp's, over its rate for 256", 3, 2),
        ("ours over llama.cpp's", 1, 3),
    ):
        row(
            f"Prefill of 4,096 tokens, {title}",
            f"{median(r[above] / r[below] for r in rounds):.2f}x",
        )


def many_prompts() -> None:
    with load(TINY, "cpu", threads=THREADS) as model:

        def seconds(count: int) -> float:
            prompts, start = [[i % 300, i // 300] for i in range(count)], time.perf_counter()
            model.generate_batch(prompts, Sampling(temperature=0, max_tokens=2))
            return time.perf_counter() - start

        seconds(1000)
        ratio = median(seconds(10_000) / seconds(1000) for _ in range(5))
    row("`generate_batch`, the time for 10,000 prompts over that for 1,000", f"{ratio:.1f}x")


if __name__ == "__main__":
    print("| Work | Ratio |\n|---|---:|")
    long_prompts()
    many_prompts()
