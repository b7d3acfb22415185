"""Times the CUDA kernels and whole models, on made-up weights. The most telling rows come first."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import gpu_work
import numpy as np
import synthetic
from gpu_work import Product, Work

from faultbook_llm import Device, Model, Sampling, load, open_device
from faultbook_llm.cli.bench import time_prefill
from faultbook_llm.device import Buffer
from faultbook_llm.formats.layouts import Affine, Dense, Fp4, Layout
from faultbook_llm.kernels.arguments import PAGE
from faultbook_llm.ops import sampling
from faultbook_llm.ops.attention import attention
from faultbook_llm.ops.kv_cache import KvCache, Tokens
from faultbook_llm.ops.library import Library, ceil_div
from faultbook_llm.ops.linear import Output, _prepare_for_cuda, linear
from faultbook_llm.ops.matrix import Matrix
from faultbook_llm.ops.rotary import Angles, rotate_and_store

LAYOUTS: dict[str, Layout] = {"bf16": Dense("BF16"), "4-bit": Affine(4, 64)}
OTHER_LAYOUTS: dict[str, Layout] = {"8-bit": Affine(8, 64), "NVFP4": Fp4()}


class Bench:
    def __init__(self, device: Device, work: Work, path: Path | None) -> None:
        self.device, self.library, self.work, self.path = device, Library(device), work, path
        self.layers = work.config["num_hidden_layers"]
        self.rng = np.random.default_rng(0)
        self.times: dict[str, float] = {}
        source, target = (device.buffer(2 * work.flush, np.uint8).zero() for _ in range(2))
        seconds = work.timed(lambda: target.copy_from(source), device.synchronize)
        self.bandwidth = 2 * source.nbytes / seconds

    def graphed(self, launch: Callable[[int], object], copies: int) -> float:
        count = self.work.launches(copies)
        graph = self.device.capture(lambda: [launch(i % copies) for i in range(count)])
        return self.work.timed(graph.replay, self.device.synchronize) / count

    def row(self, name: str, seconds: float, each: int, read: int = 0, flops: int = 0) -> None:
        """`each` is how often a step does this."""
        share = f"{read / seconds / self.bandwidth:.0%}" if read else ""
        rate = f"{flops / seconds / 1e12:,.0f}" if flops else ""
        print(f"| {name} | {seconds * 1e6:,.1f} | {each * seconds * 1e6:,.0f} | {share} | {rate} |")
        self.times[name] = seconds
        if self.path:
            self.path.with_suffix(".new").write_text(json.dumps(self.times, indent=2))
            self.path.with_suffix(".new").replace(self.path)

    def normal(self, *shape: int) -> Buffer:
        return self.device.upload(self.rng.standard_normal(shape, np.float32))

    def fill(self, buffer: Buffer, block: np.ndarray) -> None:
        """With copies of a random block. Zeros draw less power, and so run at a higher clock."""
        source = self.device.upload(block.view(buffer.dtype))
        for at in range(0, buffer.size, source.size):
            size = min(source.size, buffer.size - at)
            buffer.view(at, size).copy_from(source.view(0, size))

    def product(self, product: Product, name: str, layout: Layout, counts: tuple[int, ...]) -> None:
        role, rows, cols = product
        size = rows * layout.row_bytes(cols)
        matrices = [
            Matrix(self.library, layout, rows, cols, gated=role == "gate_up")
            for _ in range(self.work.copies(size))
        ]
        # Bytes this small make finite numbers in every format.
        block = self.rng.integers(60, size=min(size, 1 << 24), dtype=np.uint8)
        for matrix in matrices:
            for buffer in filter(None, (matrix._data, matrix._row_scales)):
                self.fill(buffer, block)
        for tokens in counts:
            seconds = self._time_product(matrices, tokens)
            each, decodes = 1 if role == "head" else self.layers, tokens in self.work.batches
            flops = 2 * tokens * rows * cols * (not decodes)
            self.row(product.name(name, tokens), seconds, each, size * decodes, flops)

    def _time_product(self, matrices: list[Matrix], tokens: int) -> float:
        x = self.normal(tokens, matrices[0].cols)
        out = Output(self.device.buffer((tokens, matrices[0].outputs)))
        # In a model, the kernel before leaves the operand ready.
        ready = _prepare_for_cuda(matrices[0], x, tokens, None, None)
        return self.graphed(
            lambda i: linear(matrices[i], x, out, tokens, ready=ready), len(matrices)
        )

    def attention(self, name: str, batch: int, count: int, length: int) -> None:
        device, heads, size = self.device, self.work.heads, self.work.cache_bytes(batch * length)
        layers, pages = self.work.copies(size), ceil_div(length, PAGE)
        cache = KvCache(self.library, [heads] * layers, batch * pages, batch, length)
        values = self.rng.standard_normal(min(cache.data.size, 1 << 22), np.float32)
        self.fill(cache.data, values.astype(np.float16))
        for row, table in enumerate(self.rng.permutation(cache.pages).reshape(batch, -1)):
            cache.assign(row, table.tolist(), length)
        positions = np.tile(np.arange(length - count, length, dtype=np.int32), batch)
        owners = np.arange(batch, dtype=np.int32).repeat(count)
        decoding, count = batch * (count == 1), batch * count
        tokens = Tokens(count, device.upload(positions), device.upload(owners), decoding)
        qkv, out = (
            self.normal(count, heads.qkv_width),
            self.normal(count, heads.queries, heads.size),
        )
        scale = heads.size**-0.5
        seconds = self.graphed(lambda i: attention(cache.layer(i), tokens, qkv, out, scale), layers)
        flops = 0 if decoding else 2 * out.size * (2 * length - count)
        self.row(name, seconds, self.layers, size * bool(decoding), flops)
        if length <= self.work.depth or not decoding:
            angles = Angles(self.library, np.ones(heads.size // 2), 1.0, count)
            angles.compute(tokens)
            seconds = self.graphed(
                lambda i: rotate_and_store(cache.layer(i), tokens, qkv, angles), layers
            )
            self.row(f"RoPE and K/V store, {count} tokens", seconds, self.layers, qkv.nbytes)

    def sampling(self, name: str, policy: tuple[float, float, float, int], rows: int) -> None:
        logits = self.normal(rows, self.work.config["vocab_size"])
        words = np.frombuffer(rows * sampling.POLICY.pack(*policy, 1), np.int32)
        operands = logits, self.device.upload(words), self.device.buffer(rows, np.int32), rows
        seconds = self.graphed(lambda _: sampling.sample(self.library, *operands), 1)
        self.row(f"sampling, {name}, {rows} rows", seconds, 1, logits.nbytes)

    def prompt(self, length: int) -> list[int]:
        """A new one each time, so that none is served from the prefix cache."""
        return self.rng.integers(self.work.config["vocab_size"], size=length).tolist()

    def decode_step(self, model: Model, batch: int) -> float:
        """Prefilling random prompts gives each sequence a cache of its own random values."""
        policy = Sampling(temperature=0, max_tokens=self.room - self.work.depth, ignore_eos=True)
        with ExitStack() as stack:
            for _ in range(batch):
                last = stack.enter_context(model.stream(self.prompt(self.work.depth), policy))
            # Once the last has a token, all are decoding. The next steps record their graphs.
            for _ in range(3):
                last._take()
            start = time.perf_counter()
            for _ in range(self.work.steps):
                last._take()
            return (time.perf_counter() - start) / self.work.steps

    @property
    def room(self) -> int:
        """The first sequences of a batch decode while the others are prefilled."""
        work = self.work
        return max(work.prefill, work.depth + work.steps + 2 * max(work.batches)) + 16

    def model(self, name: str, layout: Layout) -> None:
        work = self.work
        matrices = sum(p.rows * layout.row_bytes(p.cols) for p in work.products[:-1]) * self.layers
        tables = 2 * work.products[-1].rows * layout.row_bytes(work.products[-1].cols)
        cache = self.layers * work.cache_bytes(max(work.batches) * (self.room + PAGE)) * 9 // 8
        if 1.1 * (matrices + tables + cache) > self.device.memory().free:
            print(f"| the {name} model does not fit this GPU | | | | |")
            return
        with tempfile.TemporaryDirectory() as folder:
            synthetic.write(Path(folder), work.config, layout.packed)
            model = load(
                folder, self.device, max_context=self.room, kv_memory=cache, progress=False
            )
        with model:
            for batch in work.batches:
                read = self.layers * work.cache_bytes(batch * work.depth) + model._bytes_per_token
                self.row(work.decode_name(name, batch), self.decode_step(model, batch), 1, read)
            times = [
                time_prefill(model, self.prompt(work.prefill)) for _ in range(1 + work.repeats)
            ]
            flops = (
                2 * work.prefill * self.layers * sum(p.rows * p.cols for p in work.products[:-1])
            )
            self.row(work.prefill_name(name), statistics.median(times[1:]), 1, 0, flops)


def main() -> None:
    work, options = gpu_work.parse(__doc__)
    with open_device("cuda") as device:
        bench = Bench(device, work, options.times)
        print(f"{device.description} copies {bench.bandwidth / 1e9:,.1f} GB/s, read plus written.")
        print("\n| Work | µs | µs in a step | Of bandwidth | TFLOP/s |\n|---|---:|---:|---:|---:|")
        for name, layout in LAYOUTS.items():
            for product in work.products:
                bench.product(product, name, layout, work.token_counts(product))
        for name, case in work.attentions.items():
            bench.attention(name, *case)
        for rows in (1, max(work.batches)):
            bench.sampling("greedy", (0, 1, 0, 0), rows)
            bench.sampling("top-k and top-p", (1, 0.9, 0, 50), rows)
        # The smaller checkpoint is the sooner written.
        for name, layout in reversed(LAYOUTS.items()):
            bench.model(name, layout)
        for name, layout in OTHER_LAYOUTS.items():
            bench.product(work.products[3], name, layout, work.token_counts(work.products[3]))


if __name__ == "__main__":
    main()
