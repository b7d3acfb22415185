"""SmolVLM's first token and peak memory on the CPU, against transformers, in alternating runs.

Needs torch and transformers, which nothing else here does.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
PICTURE = str(Path(__file__).parents[1] / "tests/references/red-circle.png")
QUESTION = {"type": "text", "text": "What colour is the shape?"}
MESSAGES = [{"role": "user", "content": [{"type": "image", "image": PICTURE}, QUESTION]}]
THREADS, ROUNDS = 2, 3


def faultbook():
    from faultbook_llm import Sampling, load

    model = load(MODEL, "cpu", threads=THREADS)
    return lambda: model.chat(MESSAGES, Sampling(temperature=0, max_tokens=1)).token_ids[0]


def transformers(dtype: str):
    import torch
    from transformers import AutoModelForImageTextToText, AutoProcessor

    torch.set_num_threads(THREADS)
    processor = AutoProcessor.from_pretrained(MODEL)
    model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=dtype)

    def first_token() -> int:
        options = {"tokenize": True, "return_dict": True, "return_tensors": "pt"}
        inputs = processor.apply_chat_template(MESSAGES, add_generation_prompt=True, **options)
        return int(model.generate(**inputs, max_new_tokens=1, do_sample=False)[0, -1])

    return first_token


def child(side: str) -> None:
    first_token = faultbook() if side == "faultbook" else transformers(side)
    start = time.perf_counter()
    token, seconds = first_token(), time.perf_counter() - start
    status = Path("/proc/self/status").read_text().split()
    print(json.dumps([seconds, int(status[status.index("VmHWM:") + 1]) * 1024 / 1e6, token]))


def main() -> None:
    runs = {side: [] for side in ["faultbook", *(sys.argv[1:] or ["float32"])]}
    for _ in range(ROUNDS):
        for side, results in runs.items():
            done = subprocess.run(
                [sys.executable, __file__, "--child", side], capture_output=True, check=True
            )
            results.append(json.loads(done.stdout))
    for side, results in runs.items():
        seconds, memory, token = map(statistics.median, zip(*results, strict=True))
        ratios = [
            theirs[0] / ours[0] for theirs, ours in zip(results, runs["faultbook"], strict=True)
        ]
        print(
            f"{side:10} {seconds:6.2f} s ({statistics.median(ratios):.2f}x ours, from "
            f"{min(ratios):.2f} to {max(ratios):.2f}), peak {memory:,.0f} MB, token {token}"
        )


if __name__ == "__main__":
    child(sys.argv[2]) if sys.argv[1:2] == ["--child"] else main()
