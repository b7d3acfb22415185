"""out = x W^T: a GEMV for a few tokens and a GEMM for many, on any storage."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from faultbook_errors import QuantizedGemvLengthMismatch

from ..device import Buffer
from ..device.arguments import Argument
from .experts import Routing
from .library import Defines, KernelName, ceil_div, need
from .matrix import Matrix, padded_cols
from .rows import RMS_NORM, Norm, rms_norm

# Up to this many tokens, the GPU reads the weights again from its cache rather than tile them.
GEMV_TOKENS = 4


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


def kernels(cuda: bool, defines: Defines) -> list[KernelName]:
    if cuda:
        return [KernelName("gemv", "gemv", defines), KernelName("gemm", "gemm", defines)]
    prepare = KernelName("linear", "quantize_rows", defines) if len(defines) > 1 else RMS_NORM
    return [KernelName("linear", "linear", defines), prepare]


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
    if not w.library.cuda:
        x, norm = _prepare_for_cpu(w, x, slots // fanout, norm), None
    arguments = (
        *(w.argument, x, norm.weight_for(w.cols) if norm else None, out.buffer),
        *(routing.arguments(tokens, w.count) if routing else (None, None, None)),
        *(slots, fanout, stride, out.epilogue, out.activation),
        *(norm.epsilon if norm else 0.0, float(out.multiplier)),
    )
    grouped = routing is not None and routing.grouped(tokens)
    if w.library.cuda:
        _launch_cuda(w, arguments, tokens, slots, grouped if routing else tokens > GEMV_TOKENS)
    elif routing is None:
        _launch_cpu(w, arguments, tokens, 1)
    else:
        _launch_cpu(w, arguments, *((tokens, w.count) if grouped else (1, slots)))


def _check_length(w: Matrix, operand: str, buffer: Buffer, count: int) -> None:
    if w.storage.kind != "dense" and buffer.size < count:
        raise QuantizedGemvLengthMismatch(operand, count, buffer.size)
    need(buffer, count)


def _launch_cuda(
    w: Matrix, arguments: tuple[Argument, ...], tokens: int, slots: int, tiled: bool
) -> None:
    gemv, gemm = kernels(True, w.defines)
    arguments = (*arguments, 0, 0, 0)
    if tiled:
        w.library.launch(gemm, arguments, (ceil_div(w.rows, 128), ceil_div(tokens, 32), w.count))
    else:
        shared = ceil_div(min(w.cols, 8192), 32) * 36 * 4
        w.library.launch(gemv, arguments, (ceil_div(w.rows, 16), slots), shared=shared)


def _x_row_bytes(w: Matrix) -> int:
    if w.storage.kind == "dense":
        return 4 * w.cols
    cols = padded_cols(w.storage, w.cols)
    return 2 * cols + 8 * (cols // w.storage.group)


def _prepare_for_cpu(w: Matrix, x: Buffer, rows: int, norm: Norm | None) -> Buffer:
    """Dense weights take x as float32, and packed ones as int16."""
    if w.storage.kind != "dense":
        codes = w.library.scratch("codes", rows * _x_row_bytes(w), np.uint8)
        weight, epsilon = (norm.weight_for(w.cols), norm.epsilon) if norm else (None, 0.0)
        w.library.launch(kernels(False, w.defines)[1], (x, weight, codes, w.cols, 0, epsilon), rows)
        return codes
    if norm is None:
        return x
    norm.weight_for(w.cols)
    normalized = w.library.scratch("normalized", rows * w.cols)
    rms_norm(w.library, norm, x, normalized, rows)
    return normalized


def _launch_cpu(w: Matrix, arguments: tuple[Argument, ...], slots: int, segments: int) -> None:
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
    name = kernels(False, w.defines)[0]
    w.library.launch(name, (*arguments, task_panels, task_slots, blocks), tasks)
