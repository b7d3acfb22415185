"""Counts what the CUDA kernels cost outside their inner loops, and holds that to limits.

It runs a simulated H100 at the shapes of an 8B and a 1B model, and so says nothing of real time.
"""

import math
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import synthetic
from gpu_work import Product, Work
from instruction_counts import H100

from faultbook_llm import Device, Sampling, load, open_device
from faultbook_llm.device.cuda.driver import Driver
from faultbook_llm.formats.layouts import Affine, Dense, Layout
from faultbook_llm.kernels import tiles
from faultbook_llm.kernels.arguments import Epilogue
from faultbook_llm.models.memory import Budget
from faultbook_llm.ops import sampling
from faultbook_llm.ops.delta import DeltaHeads, gated_delta
from faultbook_llm.ops.kv_cache import Tokens
from faultbook_llm.ops.library import Library
from faultbook_llm.ops.linear import Output, linear, operand
from faultbook_llm.ops.matrix import Matrix
from faultbook_llm.ops.recurrent import RecurrentLayer
from faultbook_llm.ops.rows import Norm
from faultbook_sim import Launch, SimulatedGpu, simulated_gpu

LAYOUTS: dict[str, Layout] = {"bf16": Dense("BF16"), "4-bit": Affine(4, 64)}
LAYERS = {name: Work(synthetic.SHAPES[name]).products[:-1] for name in ("8B", "1B")}


class Row(NamedTuple):
    title: str
    value: float
    most: float = math.inf
    least: float = 0


def multiply(
    gpu: SimulatedGpu, device: Device, layout: Layout, product: Product, tokens: int
) -> tuple[Launch, Matrix]:
    """With the epilogue that the product has in a model."""
    role, rows, cols = product
    library = Library(device)
    matrix = Matrix(library, layout, rows, cols, gated=role == "gate_up")
    matrix._data.zero()
    after, out = Matrix(library, layout, 16, matrix.outputs), device.buffer((tokens, rows)).zero()
    if role == "qkv":
        output = Output(out)
    elif role == "gate_up":
        output = Output(out, next=operand(after, tokens), passing=True)
    else:
        norm = Norm(device.buffer(rows).zero(), 1e-5)
        output = Output(out, Epilogue.ADD, next=operand(after, tokens, norm))
    linear(matrix, device.buffer((tokens, cols)).zero(), output, tokens)
    device.synchronize()
    return gpu.launches[-1], matrix


def prefill(gpu: SimulatedGpu, device: Device) -> Iterator[Row]:
    for name, layout in LAYOUTS.items():
        # What the epilogue writes does not depend on the columns, so one step of them is enough.
        products = [product._replace(cols=128) for product in LAYERS["1B"]]
        counters = [multiply(gpu, device, layout, p, 512)[0].counters for p in products]
        worst = max(c.sectors_written / (c.bytes_written / 32) for c in counters)
        yield Row(f"Prefill, {name}: sectors written, over those needed", worst, most=1.1)
        shares, ahead = [], []
        for _, rows, cols in LAYERS["8B"] + LAYERS["1B"]:
            for tokens in (1, 32, 512, 1024):
                tile, splits = tiles.cut(H100, layout, rows, cols, tokens, 1)
                waves = -(-rows // tile.lines) * -(-tokens // tile.tokens) * splits / H100[1]
                shares += [waves / math.ceil(waves)] * (tokens >= 512)
                ahead.append(tile.ahead)
        yield Row(f"Prefill, {name}: the least that its waves are filled", min(shares), least=0.7)
        title = f"Products, {name}: steps between a load of weights and the wait for it"
        yield Row(title, min(ahead), least=1)
    tile = tiles.cut(H100, LAYOUTS["bf16"], 4096, 4096, 1024, 1).tile
    blocks = 4096 * 1024 / (tile.lines * tile.tokens)
    yield Row("Prefill of 1,024 by 4,096 rows: blocks, if the largest tile is taken", blocks, 128)


def batch(gpu: SimulatedGpu, device: Device) -> Iterator[Row]:
    for shape, products in LAYERS.items():
        for name, layout in LAYOUTS.items():
            weights = read = everything = 0
            for product in products:
                launch, matrix = multiply(gpu, device, layout, product, 32)
                weights += matrix._data.nbytes
                read += 32 * launch.counters.of(matrix._data._address()).sectors_read
                everything += 32 * launch.counters.sectors_read
            title = f"A batch of 32, {shape}, {name}"
            yield Row(f"{title}: times that a layer's weights are read", read / weights, most=1)
            yield Row(f"{title}: all reads, over the weights", everything / weights, most=2)


def sampler(gpu: SimulatedGpu, device: Device) -> Iterator[Row]:
    logits = device.upload(np.random.default_rng(0).standard_normal((1, 128256), np.float32))
    policy = device.upload(np.frombuffer(sampling.POLICY.pack(0, 1, 0, 0, 1), np.int32))
    sampling.sample(Library(device), logits, policy, device.buffer(1, np.int32), 1)
    device.synchronize()
    launch = gpu.launches[-1]
    yield Row("Sampling 128,256 logits: blocks", math.prod(launch.grid), least=32)
    wide = launch.counters.of(logits._address()).load_widths.get(16, 0) / logits.nbytes
    yield Row("Sampling 128,256 logits: the share read in 16-byte loads", wide, least=1)


def delta_rule(gpu: SimulatedGpu, device: Device) -> Iterator[Row]:
    heads, count = DeltaHeads(16, 32, 128, 128, 4), 4
    zeros = device.buffer(1 << 17).zero()
    positions = device.upload(np.arange(count, dtype=np.int32))
    sequences, inputs = device.buffer(count, np.int32).zero(), device.buffer(64, np.int32).zero()
    layer = RecurrentLayer(device.buffer((1, heads.state.size)).zero(), 0, heads.state)
    weights = {"convolution": zeros, "a_log": zeros, "dt_bias": zeros}
    tokens, out = Tokens(count, positions, sequences, inputs=inputs), device.buffer(1 << 15)
    norm = Norm(zeros.view(0, heads.value_size), 1e-6)
    rows = zeros.view(0, (count, heads.channels + heads.width + 2 * heads.values))
    gated_delta(Library(device), heads, layer, tokens, rows, out, norm=norm, **weights)
    device.synchronize()
    launch = next(launch for launch in reversed(gpu.launches) if launch.kernel == "delta_rule")
    yield Row(
        "The delta rule, 32 heads: blocks for a prompt", math.prod(launch.grid[1:]), least=132
    )


def host(gpu: SimulatedGpu, device: Device) -> Iterator[Row]:
    """Only the host's own time counts, so kernels are skipped and the driver's time is left out."""
    yield Row("Sequences in one step, by default", Budget().sequences(device), least=128)
    config, call, in_driver = synthetic.llama(64, 64, 1, 1, 1, 128256), Driver.__call__, [0.0]

    def timed_call(*arguments: object) -> object:
        start = time.thread_time()
        result = call(*arguments)
        in_driver[0] += time.thread_time() - start
        return result

    def step_time(**penalties: float) -> tuple[float, bool]:
        policy = Sampling(temperature=0, max_tokens=64, ignore_eos=True, **penalties)
        streams, times = [model.stream(list(range(i, i + 900)), policy) for i in range(32)], []
        while not streams[-1]._sequence.output:
            model._engine.step()
        for _ in range(20):
            start = time.thread_time() - in_driver[0]
            model._engine.step()
            times.append(time.thread_time() - in_driver[0] - start)
        queued = model._engine._ahead is not None
        for stream in streams:
            stream.close()
        return median(times), queued

    penalties = {"repetition_penalty": 1.1, "frequency_penalty": 0.1}
    with tempfile.TemporaryDirectory() as folder:
        synthetic.write(Path(folder), config, False)
        model = load(folder, device, max_context=1024, progress=False)
    with model, patch.object(Driver, "__call__", timed_call):
        model.generate_batch([[1]] * 32, Sampling(temperature=0, max_tokens=2, **penalties))
        with patch("faultbook_sim.driver.execution.KernelRun.__call__"):
            rounds = [(step_time(**penalties), step_time()) for _ in range(5)]
    ratio = median(penalized[0] / plain[0] for penalized, plain in rounds)
    yield Row("A step of 32 with penalties: host time, over one without", ratio, most=1.5)
    yield Row("A step of 32 with penalties: steps queued ahead", rounds[0][0][1], least=1)


def main() -> int:
    print("| Cost | Count | Limit |\n|---|---:|---:|")
    failures = 0
    for rows in (prefill, batch, sampler, delta_rule, host):
        with (
            simulated_gpu(checks=(), counters=rows is not host) as gpu,
            open_device("cuda") as cuda,
        ):
            for title, value, most, least in rows(gpu, cuda):
                met, bound = least <= value <= most, f"at least {least}" if least else most
                failures += not met
                print(
                    f"| {title} | {value:.3g} | {bound}{'' if met else ', NOT MET'} |", flush=True
                )
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
