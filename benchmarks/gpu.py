"""Times the CUDA kernels and whole models beside PyTorch, on made-up weights."""

import argparse
import importlib.util
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import synthetic

from faultbook_llm import Device, load, open_device
from faultbook_llm.cli.bench import time_decode, time_prefill
from faultbook_llm.formats.layouts import (
    Affine,
    Dense,
    Fp4,
    Layout,
)
from faultbook_llm.kernels.arguments import PAGE
from faultbook_llm.ops import sampling
from faultbook_llm.ops.attention import attention
from faultbook_llm.ops.kv_cache import Heads, KvCache, Tokens
from faultbook_llm.ops.library import Library
from faultbook_llm.ops.linear import Output, linear
from faultbook_llm.ops.matrix import Matrix
from faultbook_llm.ops.rotary import Angles, rotate_and_store

BF16 = Dense("BF16")
LAYOUTS = BF16, Affine(8, 64), Affine(4, 64), Fp4()


class Bench:
    def __init__(self, device: Device, rehearsal: bool) -> None:
        self.device, self.library = device, Library(device)
        # Each timing goes through this many bytes of operands, so that none is still in the cache.
        self.flush = 1 << 14 if rehearsal else 1 << 29
        self.repeats, self.prefill, self.decode, self.depth = (
            (1, 32, 2, 256) if rehearsal else (7, 512, 64, 4096)
        )
        self.peer = None
        if importlib.util.find_spec("torch"):
            import gpu_peer

            # PyTorch on the CPU is no peer for a GPU.
            self.peer = gpu_peer if rehearsal or gpu_peer.DEVICE == "cuda" else None
        self.failures = 0
        source, target = (device.buffer(2 * self.flush, np.uint8).zero() for _ in range(2))
        self.bandwidth = 2 * source.nbytes / self.timed(lambda: target.copy_from(source))

    def timed(self, work: Callable[[], object]) -> float:
        times = []
        for _ in range(1 + self.repeats):
            self.device.synchronize()
            start = time.perf_counter()
            work()
            self.device.synchronize()
            times.append(time.perf_counter() - start)
        return statistics.median(times[1:])

    def graphed(self, launch: Callable[[int], object], copies: int) -> float:
        graph = self.device.capture(lambda: [launch(copy) for copy in range(copies)])
        return self.timed(graph.replay) / copies

    def theirs(self, name: str, *arguments: object) -> object:
        if self.peer is None:
            return None
        try:
            return getattr(self.peer, name)(*arguments, self.repeats)
        except Exception as error:
            # Our own figures are still wanted, so this is reported and the run fails at its end.
            print(f"PyTorch's {name} failed: {error!r}")
            self.failures += 1
            return None
        finally:
            self.peer.free_memory()

    def row(self, what: str, seconds: float, read: int = 0, theirs: float | None = None) -> None:
        share = f"{read / seconds / self.bandwidth:.0%}" if read else ""
        versus = f"{theirs * 1e6:,.1f} | {theirs / seconds:.2f}x" if theirs else " | "
        print(f"| {what} | {seconds * 1e6:,.1f} | {share} | {versus} |", flush=True)

    def linear(self, layout: Layout, rows: int, cols: int, tokens: int) -> None:
        size = rows * layout.row_bytes(cols)
        matrices = [Matrix(self.library, layout, rows, cols) for _ in range(self.flush // size + 1)]
        for name in ("_data", "_row_scales"):
            first, *others = (getattr(matrix, name) for matrix in matrices)
            if first:
                # Zeros would draw less power than real weights, and so run at a higher clock.
                first.write_bytes(
                    np.random.default_rng(0).integers(60, size=first.nbytes, dtype="u1")
                )
                for other in others:
                    other.copy_from(first)
        x = self.device.upload(np.random.default_rng(0).standard_normal((tokens, cols), np.float32))
        out = Output(self.device.buffer((tokens, rows)))
        seconds = self.graphed(lambda i: linear(matrices[i], x, out, tokens), len(matrices))
        theirs = (
            self.theirs("linear", rows, cols, tokens, len(matrices)) if layout == BF16 else None
        )
        what = f"{'GEMV' if tokens == 1 else f'GEMM of {tokens}'}, {rows} x {cols}, {layout}"
        self.row(what, seconds, size * (tokens <= 32), theirs)

    def attention(self, heads: Heads, count: int, length: int) -> None:
        device, size = self.device, length * heads.keys * heads.size * 4
        layers, pages = min(self.flush // size + 1, 64), length // PAGE
        cache = KvCache(self.library, heads, layers, pages, 1, length)
        cache.data.zero()
        cache.assign(0, list(range(pages)), length)
        positions = device.upload(np.arange(length - count, length, dtype=np.int32))
        tokens = Tokens(count, positions, device.buffer(count, np.int32).zero())
        qkv = device.upload(
            np.random.default_rng(0).standard_normal((count, heads.qkv_width), "f4")
        )
        angles = Angles(self.library, np.ones(heads.size // 2), 1.0, count)
        angles.compute(tokens)
        seconds = self.graphed(lambda i: rotate_and_store(cache, i, tokens, qkv, angles), layers)
        self.row(f"RoPE and K/V store of {count}", seconds)
        out = device.buffer((count, heads.queries * heads.size))
        seconds = self.graphed(lambda i: attention(cache, i, tokens, qkv, out, 0.1), layers)
        shape = heads.queries, heads.keys, heads.size, count, length
        theirs = self.theirs("attention", *shape, layers)
        self.row(f"attention of {count} over {length}", seconds, size * (count == 1), theirs)

    def sampling(self, vocab: int) -> None:
        logits = self.device.upload(3 * np.random.default_rng(0).standard_normal((1, vocab), "f4"))
        token = self.device.buffer(1, np.int32)
        for name, policy in {"greedy": (0, 1, 0, 0), "top-k and top-p": (1, 0.9, 0, 50)}.items():
            words = self.device.upload(np.frombuffer(sampling.POLICY.pack(*policy, 1), np.int32))
            launch = lambda _, w=words: sampling.sample(self.library, logits, w, token, 1)  # noqa: E731
            self.row(f"sampling from {vocab}, {name}", self.graphed(launch, self.repeats))

    def kernels(self, config: dict) -> None:
        hidden, inner = config["hidden_size"], config["intermediate_size"]
        queries = config["num_attention_heads"]
        heads = Heads(queries, config["num_key_value_heads"], hidden // queries)
        for layout in LAYOUTS:
            for shape in (
                (heads.qkv_width, hidden),
                (hidden, hidden),
                (2 * inner, hidden),
                (hidden, inner),
            ):
                self.linear(layout, *shape, 1)
            for tokens in (16, self.prefill):
                self.linear(layout, hidden, inner, tokens)
        self.attention(heads, 1, self.depth)
        self.attention(heads, self.prefill, self.prefill)
        self.sampling(config["vocab_size"])

    def model(self, name: str, config: dict) -> None:
        self.device.memory()
        theirs = self.theirs("model", config, self.prefill, self.decode) or (None, None)
        for four_bit in (False, True):
            with tempfile.TemporaryDirectory() as folder:
                synthetic.write(Path(folder), config, four_bit)
                model = load(folder, self.device, max_context=2 * self.prefill, progress=False)
            with model:
                prompts = [[run, *range(1, self.prefill)] for run in range(1 + self.repeats)]
                prefill = statistics.median([time_prefill(model, p) for p in prompts][1:])
                decode = statistics.median([time_decode(model, [1], self.decode) for _ in prompts])
                label = f"{name} {'4-bit' if four_bit else 'bf16'}"
                self.row(f"**{label}, prefill of {self.prefill}**", prefill, 0, theirs[0])
                self.row(
                    f"**{label}, decode**", decode / self.decode, model._bytes_per_token, theirs[1]
                )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="tiny sizes, for the simulator")
    rehearsal = parser.parse_args().rehearse
    with open_device("cuda") as device:
        bench = Bench(device, rehearsal)
        print(
            f"{device.description} copies at {bench.bandwidth / 1e9:,.1f} GB/s, read plus written."
        )
        if rehearsal:
            print("This is a rehearsal. Its figures say nothing about any GPU.")
        if bench.peer is None:
            print("PyTorch with CUDA is not installed, so its columns stay empty.")
        print("\n| Work | Ours, µs | Of bandwidth | PyTorch, µs | Our speed |")
        print("|---|---:|---:|---:|---:|")
        for name in ["tiny"] if rehearsal else ["1B", "8B"]:
            config = synthetic.SHAPES[name]
            bench.kernels(config)
            # The bf16 weights are 2.5 GB and 16 GB.
            if device.memory().free > {"tiny": 0, "1B": 4e9, "8B": 20e9}[name]:
                bench.model(name, config)
            else:
                print(f"| {name} does not fit this GPU | | | | |")
    return int(bench.failures > 0)


if __name__ == "__main__":
    raise SystemExit(main())
