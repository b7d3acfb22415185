"""out = x W^T: a GEMV for a few tokens and a GEMM for many, on any layout."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from faultbook_errors import QuantizedGemvLengthMismatch

from ..device import Buffer, Device
from ..device.arguments import Argument
from ..formats.layouts import Dense, Layout
from .experts import Routing
from .library import KernelName, ceil_div, has_tensor_cores, need
from .matrix import Matrix, padded_cols, storage_defines
from .rows import Norm, rms_norm

# Up to this many tokens, the GPU reads the weights again from its cache rather than tile them.
GEMV_TOKENS = 4
# Slots, lines and stages of shared memory, as the kernels have them.
_TILES = {"gemm": (32, 128, 0), "tensor_gemm": (64, 128, 3), "tensor_gemm_thin": (32, 32, 6)}
_NO_POST_NORM: tuple[Argument, ...] = 0.0, None, None, None


class Epilogue(IntEnum):
    STORE = 0
    ADD = 1
    GATE = 2
    ACTIVATE = 3


class Activation(IntEnum):
    SILU = 0
    GELU_TANH = 1
    GELU = 2


@dataclass(frozen=True)
class Output:
    """Where the product goes, and what happens to it on the way."""

    buffer: Buffer
    epilogue: Epilogue = Epilogue.STORE
    activation: Activation = Activation.SILU
    multiplier: float = 1.0
    # Elements from one row of `buffer` to the next, where the product fills only part of a row.
    stride: int | None = None
    # Afterwards, add the product's RMSNorm to these rows.
    add_normalized: tuple[Norm, Buffer] | None = None


class Kernels(NamedTuple):
    gemv: KernelName
    gemm: KernelName
    # Turns float32 rows into what the GEMM takes, where that is something else.
    prepare: KernelName | None


def kernels(device: Device, layout: Layout, cols: int) -> Kernels:
    defines, dense = storage_defines(device.kind == "cuda", layout, cols), not layout.packed
    if device.kind == "cpu":
        both = KernelName("linear", "linear", defines)
        return Kernels(both, both, None if dense else both._replace(entry="quantize_rows"))
    gemv = KernelName("gemv", "gemv", defines)
    if not has_tensor_cores(device) or cols % 8 or layout == Dense("F32"):
        return Kernels(gemv, KernelName("gemm", "gemm", defines), None)
    gemm = KernelName("tensor_gemm", "tensor_gemm", defines)
    return Kernels(gemv, gemm, gemm._replace(entry="narrow_rows"))


def linear(
    w: Matrix,
    x: Buffer,
    out: Output,
    tokens: int,
    *,
    norm: Norm | None = None,
    routing: Routing | None = None,
    spread: bool = False,
) -> None:
    """Multiply `tokens` rows of x, normalized first if there is a `norm`.

    With `routing`, each token has a row of output for each of its experts. So it has of input,
    unless `spread` gives the token's one row to all of them.
    """
    slots = tokens * (routing.top_k if routing else 1)
    fanout = routing.top_k if routing and spread else 1
    stride = out.stride or w.outputs
    _check_length(w, "x", x, slots // fanout * w.cols)
    _check_length(w, "out", out.buffer, (slots - 1) * stride + w.outputs)
    if out.epilogue in (Epilogue.STORE, Epilogue.ACTIVATE):
        out.buffer.allocate()
    library, chosen = w.library, kernels(w.library.device, w.layout, w.cols)
    tiled = routing.grouped(tokens) if routing else tokens > GEMV_TOKENS or not library.cuda
    weight, epsilon = (norm.weight_for(w.cols), norm.epsilon) if norm else (None, 0.0)
    rows = slots // fanout
    if chosen.prepare and (tiled or not library.cuda):
        prepared = library.scratch("prepared", rows * _x_row_bytes(w), np.uint8)
        library.launch(chosen.prepare, (x, weight, prepared, w.cols, 0, epsilon), rows)
        x, weight = prepared, None
    elif norm and not library.cuda:
        normalized = library.scratch("normalized", rows * w.cols)
        rms_norm(library, norm, x, normalized, rows)
        x, weight = normalized, None
    arguments = (
        *(w.argument, x, weight, out.buffer),
        *(routing.arguments(tokens, w.count) if routing else (None, None, None)),
        *(slots, fanout, stride, out.epilogue, out.activation, epsilon, float(out.multiplier)),
    )
    if library.cuda and not tiled:
        _launch_gemv(w, chosen.gemv, arguments, slots, out.add_normalized)
        return
    if library.cuda:
        _launch_gemm(w, chosen.gemm, arguments, tokens, slots)
    else:
        _launch_cpu(w, chosen.gemm, arguments, *((tokens, w.count) if tiled else (1, slots)))
    if out.add_normalized:
        after, residual = out.add_normalized
        rms_norm(library, after, out.buffer, residual, slots, accumulate=True)


def _check_length(w: Matrix, operand: str, buffer: Buffer, count: int) -> None:
    if w.layout.packed and buffer.size < count:
        raise QuantizedGemvLengthMismatch(operand, count, buffer.size)
    need(buffer, count)


def _launch_gemv(
    w: Matrix,
    kernel: KernelName,
    arguments: tuple[Argument, ...],
    slots: int,
    add_normalized: tuple[Norm, Buffer] | None,
) -> None:
    after = _NO_POST_NORM
    if add_normalized:
        norm, residual = add_normalized
        counters = need(w.library.arrivals, slots, np.uint32)
        after = norm.epsilon, norm.weight_for(w.rows), need(residual, slots * w.rows), counters
    shared = ceil_div(min(w.cols, 8192), 32) * 36 * 4
    grid = ceil_div(w.rows, 16), slots
    w.library.launch(kernel, (*arguments, 0, 0, 0, *after), grid, shared=shared)


def _launch_gemm(
    w: Matrix, kernel: KernelName, arguments: tuple[Argument, ...], tokens: int, slots: int
) -> None:
    if kernel.entry == "tensor_gemm" and slots <= 32 * w.count:
        kernel = kernel._replace(entry="tensor_gemm_thin")
    tile_slots, tile_lines, stages = _TILES[kernel.entry]
    grid = ceil_div(tokens, tile_slots), ceil_div(w.rows, tile_lines), w.count
    shared = stages * (tile_slots + tile_lines) * 128
    w.library.launch(kernel, (*arguments, 0, 0, 0, *_NO_POST_NORM), grid, shared=shared)


def _x_row_bytes(w: Matrix) -> int:
    """Tensor cores take x as 16-bit floats. The CPU takes float32, or int16 for packed weights."""
    if w.library.cuda or not w.layout.packed:
        return (2 if w.library.cuda else 4) * w.cols
    cols = padded_cols(w.layout, w.cols)
    return 2 * cols + 8 * (cols // w.layout.group)


def _launch_cpu(
    w: Matrix, kernel: KernelName, arguments: tuple[Argument, ...], slots: int, segments: int
) -> None:
    """Each of the `segments` has its own matrix and up to `slots` slots."""
    # A block's activations stay in the second-level cache while the panels pass by. Twelve is a
    # whole number of either register tile.
    blocks = ceil_div(slots, max((256 << 10) // _x_row_bytes(w), 24))
    task_slots = ceil_div(slots, 12 * blocks) * 12
    blocks = ceil_div(slots, task_slots)
    # Enough tasks to even out the threads. A GEMV gets few, as each starts a new memory stream.
    per_thread = 16 if slots > 1 else min(max(w.panels * w.panel_bytes >> 20, 1), 8)
    runs = ceil_div(w.library.device.parallelism * per_thread, blocks * segments)
    task_panels = ceil_div(w.panels, 2 * runs) * 2
    tasks = ceil_div(w.panels, task_panels) * blocks * segments
    w.library.launch(kernel, (*arguments, task_panels, task_slots, blocks, *_NO_POST_NORM), tasks)
