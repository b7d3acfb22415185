"""What a server's clients wait for, against llama-server on the same file, in alternating runs."""

import argparse
import json
import random
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from statistics import median, quantiles
from typing import NamedTuple

import llama_cpp
from cpu import OURS, prepare, row
from servers import post, running

from faultbook_llm.quantize.text import reference_text

CLIENTS, CONTEXT = 8, 8192
# Characters of a prompt, and tokens of an answer. A token has about four characters.
PROMPTS, ANSWERS = (100, 300, 1000, 3000), (16, 48, 96)
TEXT = reference_text()
Figures = dict[str, float]


class Answer(NamedTuple):
    first_token: float
    usage: dict


def ours(model: Path, threads: int) -> AbstractContextManager[str]:
    options = "--device", "cpu", "--threads", threads, "--name", "model", "--draft", "none"
    return running(*OURS, "serve", model, "--port", 0, *options)


def theirs(model: Path, threads: int) -> AbstractContextManager[str]:
    options = "-t", threads, "-np", CLIENTS, "-c", CONTEXT, "--kv-unified", "--port", 0
    command = llama_cpp.program("llama-server"), "-m", model, *options
    return running(*command, ready=r"listening on http://[\d.:]+")


def passage(dice: random.Random, size: int) -> str:
    return TEXT[dice.randrange(len(TEXT) - size) :][:size]


def complete(address: str, prompt: str, tokens: int) -> Answer:
    start, first, usage = time.perf_counter(), 0.0, {}
    body = {"model": "model", "prompt": prompt, "max_tokens": tokens, "ignore_eos": True}
    options = {"temperature": 0, "stream": True, "stream_options": {"include_usage": True}}
    with post(f"{address}/v1/completions", **body, **options) as events:
        for line in events:
            if line.startswith(b"data: {"):
                first = first or time.perf_counter() - start
                usage = json.loads(line[6:]).get("usage") or usage
    return Answer(first, usage)


def many_clients(address: str, dice: random.Random) -> Figures:
    """Each client sends three requests of mixed lengths, one after another."""
    work = [(passage(dice, size), tokens) for size in 2 * PROMPTS for tokens in ANSWERS]
    dice.shuffle(work)
    start = time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        answers = list(clients.map(lambda request: complete(address, *request), work))
    written = sum(answer.usage["completion_tokens"] for answer in answers)
    waits = quantiles((answer.first_token for answer in answers), n=20, method="inclusive")
    return {
        "Eight clients: tokens a second": written / (time.perf_counter() - start),
        "Their first token, median, s": waits[9],
        "Their first token, 95th percentile, s": waits[18],
    }


def conversations(address: str, dice: random.Random) -> Figures:
    histories = [passage(dice, 4800) for _ in range(5)]
    first = [complete(address, history, 1).usage["prompt_tokens"] for history in histories]
    later = [complete(address, f"{history}\n\nAnd then?", 1) for history in histories]
    reused = sum(answer.usage["prompt_tokens_details"]["cached_tokens"] for answer in later)
    return {
        "Five conversations that take turns: % of prefixes reused": 100 * reused / sum(first),
        "Their first token, s": median(answer.first_token for answer in later),
    }


def overtaking(address: str, dice: random.Random) -> Figures:
    with ThreadPoolExecutor() as clients:
        long = clients.submit(complete, address, passage(dice, 24_000), 1)
        time.sleep(0.3)
        short = complete(address, "Hi", 1)
    return {
        "A prompt of about 6,000 tokens: first token, s": long.result().first_token,
        "A short one that is sent just after it, s": short.first_token,
    }


Trial = Callable[[str, random.Random], Figures]
TRIALS: dict[str, list[Trial]] = {"1.7B": [many_clients], "135M": [conversations, overtaking]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=list(TRIALS), choices=TRIALS)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| Model | Work | Ours | llama-server | Ours over theirs |\n|---|---|---:|---:|---:|")
    for size in options.sizes:
        model, _ = prepare(size, "Q4_K_M")
        rounds: list[list[Figures]] = [[], []]
        for seed in range(options.rounds):
            for server, results in zip((ours, theirs), rounds, strict=True):
                with server(model, options.threads) as address:
                    complete(address, "Warm up", 2)
                    found = (trial(address, random.Random(seed)) for trial in TRIALS[size])
                    results.append({k: v for figures in found for k, v in figures.items()})
                    print(results[-1], file=sys.stderr)
        for name in rounds[0][0]:
            a, b = ([figures[name] for figures in results] for results in rounds)
            ratio = median(x / y for x, y in zip(a, b, strict=True)) if all(b) else None
            row(
                size, name, f"{median(a):.3g}", f"{median(b):.3g}", f"{ratio:.2f}x" if ratio else ""
            )


if __name__ == "__main__":
    main()
