"""Embedding speed against sentence-transformers and onnxruntime, in alternating runs.

Each run is a process of its own. The peers run in the Python that `--peers` names.
"""

import argparse
import base64
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from pydoc_data.topics import topics
from statistics import median

import numpy as np
from servers import post, running

MODEL, ONNX = "sentence-transformers/all-MiniLM-L6-v2", "Xenova/all-MiniLM-L6-v2"
QUERY, LIMIT, BATCH = "how do I sort a list by its second item?", 256, 32
OURS = sys.executable, "-m", "faultbook_llm"
Embed = Callable[[list[str]], np.ndarray]


def passages(count: int) -> list[str]:
    """From 8 to 150 words of Python's language reference, the short ones more often."""
    words, rng = (
        re.findall(r"\w+[.,]?", " ".join(topics[k] for k in sorted(topics))),
        random.Random(0),
    )
    spans = (
        (rng.randrange(len(words) - 150), int(8 * (150 / 8) ** rng.random())) for _ in range(count)
    )
    return [" ".join(words[start : start + length]) for start, length in spans]


@contextmanager
def sentence_transformers(_: str, threads: int) -> Iterator[Embed]:
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(threads)
    yield SentenceTransformer(MODEL, device="cpu").encode


@contextmanager
def onnxruntime(_: str, threads: int) -> Iterator[Embed]:
    """Texts are sorted by their tokens, so that a batch has as little padding as it can."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(hf_hub_download(ONNX, "onnx/model.onnx"), options)
    tokenizer = Tokenizer.from_file(hf_hub_download(ONNX, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(LIMIT)

    def embed(texts: list[str]) -> np.ndarray:
        rows = [found.ids for found in tokenizer.encode_batch(texts)]
        order, out = np.argsort([len(row) for row in rows]), np.empty((len(rows), 384), np.float32)
        for batch in np.split(order, range(BATCH, len(rows), BATCH)):
            ids = np.array([rows[i] + [0] * (len(rows[batch[-1]]) - len(rows[i])) for i in batch])
            mask = np.int64(ids != 0)
            feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids}
            out[batch] = (np.float32(mask)[:, None] @ session.run(None, feed)[0])[:, 0]
        return out / np.linalg.norm(out, axis=1, keepdims=True)

    yield embed


@contextmanager
def python(model: str, threads: int) -> Iterator[Embed]:
    from faultbook_llm import load

    with load(model, "cpu", threads=threads) as llm:
        yield lambda texts: llm.embed(texts, truncate=True)


@contextmanager
def http(model: str, threads: int) -> Iterator[Embed]:
    options = "--port", "0", "--device", "cpu", "--threads", str(threads), "--name", "embedder"
    with running(*OURS, "serve", model, *options) as address:

        def embed(texts: list[str]) -> np.ndarray:
            body = {"model": "embedder", "encoding_format": "base64", "truncate": True}
            with post(f"{address}/v1/embeddings", input=texts, **body) as answer:
                rows = json.load(answer)["data"]
            return np.array([np.frombuffer(base64.b64decode(r["embedding"]), "<f4") for r in rows])

        yield embed


RUNNERS = {f.__name__: f for f in (sentence_transformers, onnxruntime, python, http)}


def measure(runner: str, model: str, threads: str, count: str, started: str, saved: str) -> None:
    """Prints the seconds to the first vector, for one query and for the passages, and the peak."""

    def seconds(texts: list[str]) -> float:
        start = time.perf_counter()
        results.append(embed(texts))
        return time.perf_counter() - start

    results: list[np.ndarray] = []
    with RUNNERS[runner](model, int(threads)) as embed:
        embed([QUERY])
        first = time.time() - float(started)
        times = first, median(seconds([QUERY]) for _ in range(100)), seconds(passages(int(count)))
    np.save(saved, results[-1])
    peak = re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps([*times, int(peak[1]) / 1000]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--threads", default="2")
    parser.add_argument("--passages", default="2000")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        packed, saved = f"{folder}/8-bit", f"{folder}/vectors.npy"
        subprocess.run(
            [*OURS, "quantize", MODEL, packed, "--bits", "8"], check=True, stdout=sys.stderr
        )
        cases = {
            "sentence-transformers": (options.peers, "sentence_transformers", MODEL),
            "onnxruntime": (options.peers, "onnxruntime", ONNX),
            "Ours, in Python": (sys.executable, "python", MODEL),
            "Ours, over HTTP": (sys.executable, "http", MODEL),
            "Ours at 8 bits, in Python": (sys.executable, "python", packed),
            "Ours at 8 bits, over HTTP": (sys.executable, "http", packed),
        }
        runs, vectors = {name: [] for name in cases}, {}
        for _ in range(options.rounds):
            for name, (program, *case) in cases.items():
                arguments = *case, options.threads, options.passages, str(time.time()), saved
                printed = subprocess.check_output([program, __file__, "--run", *arguments])
                runs[name].append(json.loads(printed))
                vectors[name] = np.load(saved)

    best = np.minimum(runs["sentence-transformers"], runs["onnxruntime"])
    print("Ratios are to the faster peer of the same round, and the median of the rounds.\n")
    columns = "First vector, s", "One query, ms", "Speed", "Passages a second", "Speed", "Peak, MB"
    print(f"| | {' | '.join(columns)} | Least cosine |\n|---|{'---:|' * 7}")
    for name, rounds in runs.items():
        (first, query, bulk, peak), ratios = np.median(rounds, 0), np.median(best / rounds, 0)
        cosine = (vectors[name] * vectors["sentence-transformers"]).sum(1).min()
        memory = "" if "HTTP" in name else f"{peak:.0f}"
        print(
            f"| {name} | {first:.2f} | {query * 1000:.1f} | {ratios[1]:.2f}x | "
            f"{int(options.passages) / bulk:.0f} | {ratios[2]:.2f}x | {memory} | {cosine:.4f} |"
        )


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--run"] else main()
