"""out = x W^T: a GEMV for a few tokens and a GEMM for many, on any layout."""

import math
from dataclasses import dataclass, replace

import numpy as np

from faultbook_errors import QuantizedGemvLengthMismatch

from ..device import Buffer
from ..formats.layouts import Affine, Dense, Fp8
from ..kernels import tiles
from ..kernels.arguments import (
    OUTLIER_RATIO,
    SQUARES_SPAN,
    Activation,
    CpuProduct,
    CudaProduct,
    Epilogue,
    NarrowRows,
    Operand,
    PrepareRows,
    Product,
    Reorder,
    ScaleRows,
    Type,
)
from ..kernels.variants import KernelName, units
from .experts import Routing
from .library import THREADS, ceil_div, name_of, need
from .matrix import Matrix
from .rows import Norm


@dataclass(frozen=True)
class Output:
    """Where the product goes, and what happens to it on the way."""

    buffer: Buffer
    epilogue: Epilogue = Epilogue.STORE
    activation: Activation = Activation.SILU
    multiplier: float = 1.0
    # Elements from one row of `buffer` to the next, where the product fills only part of a row.
    stride: int | None = None
    # From `operand`, for the product that takes these rows next.
    next: Operand | None = None
    # Whether `next` is all that will be read, if there is one.
    passing: bool = False


def operand(w: Matrix, rows: int, norm: Norm | None = None) -> Operand | None:
    """Room for the kernel that makes `w`'s input to leave it ready, which saves a GPU a launch.

    There is one place for rows with a norm and one for rows without, and layers take them in turn.
    A float16 operand needs its whole row's largest value, which that kernel does not know.
    """
    if not w.library.cuda or _operand_type(w) == Type.F16:
        return None
    return _operand(w, rows, norm, "normalized" if norm else "plain")


def _operand(w: Matrix, rows: int, norm: Norm | None, purpose: str) -> Operand:
    kind = _operand_type(w)
    size, spans = 4 if kind == Type.F32 else 2, ceil_div(w.cols, SQUARES_SPAN)
    return Operand(
        data=w.library.scratch(f"{purpose} operand", rows * w.padded_cols * size, np.uint8),
        squares=w.library.scratch(f"{purpose} squares", rows * spans) if norm else None,
        weight=norm.weight_for(w.cols) if norm else None,
        factors=w.library.scratch(f"{purpose} factors", rows) if kind == Type.F16 else None,
        rows=rows,
        cols=w.cols,
        stride=w.padded_cols,
        type=kind,
        epsilon=norm.epsilon if norm else 0.0,
    )


def _operand_type(w: Matrix) -> Type:
    if units(w.library.device.capability, w.layout) == "plain":
        return Type.F32
    return Type.BF16 if w.layout.packed else Type[w.layout.dtype]


def linear(
    w: Matrix,
    x: Buffer,
    out: Output,
    tokens: int,
    *,
    norm: Norm | None = None,
    ready: Operand | None = None,
    routing: Routing | None = None,
    spread: bool = False,
) -> None:
    """Multiply `tokens` rows of x, normalized first if there is a `norm`. They may be `ready`.

    With `routing`, each token has a row of output for each of its experts. So it has of input,
    unless `spread` gives the token's one row to all of them.
    """
    slots = tokens * (routing.top_k if routing else 1)
    fanout = routing.top_k if routing and spread else 1
    stride = out.stride or w.outputs
    _check_length(w, "x", x, slots // fanout * w.cols)
    _check_length(w, "out", out.buffer, (slots - 1) * stride + w.outputs)
    if w.library.observer:
        w.library.observer(w, x, tokens, slots // fanout, norm, routing)
    experts, order, offsets = routing.arguments(tokens, w.count) if routing else (None,) * 3
    product = Product(
        w=w.argument,
        out=out.buffer,
        experts=experts,
        order=order,
        offsets=offsets,
        record=w.library.record,
        slots=slots,
        fanout=fanout,
        out_stride=stride,
        epilogue=out.epilogue,
        activation=out.activation,
        multiplier=out.multiplier,
    )
    # Each segment has its own matrix, and up to `most` slots.
    most, segments = (1, slots) if experts and not order else (tokens, w.count)
    if w.library.cuda:
        ready = _prepare_for_cuda(w, x, slots // fanout, norm, ready)
        writes = not (out.passing and w.library.passes_on(out.next))
        on_gpu = CudaProduct(**vars(product), x=ready, next=out.next, writes_out=writes)
        _launch_cuda(w, on_gpu, segments)
    else:
        _launch_cpu(w, product, *_prepare_for_cpu(w, x, slots // fanout, norm), most, segments)


def _check_length(w: Matrix, operand: str, buffer: Buffer, count: int) -> None:
    if w.layout.packed and buffer.size < count:
        raise QuantizedGemvLengthMismatch(operand, count, buffer.size)
    need(buffer, count)


def _prepare_for_cuda(
    w: Matrix, x: Buffer, rows: int, norm: Norm | None, ready: Operand | None
) -> Operand:
    # The parts of one projection may be stored in different ways, and want different operands.
    if not ready or (ready.type, ready.stride) != (_operand_type(w), w.padded_cols):
        ready = _operand(w, rows, norm, "own")
        if ready.type == Type.F16:
            w.library.launch(ScaleRows(x=x, out=ready), rows, threads=256)
        else:
            w.library.launch(NarrowRows(x=x, out=ready), (rows, ceil_div(w.cols, 4 * THREADS)))
    if not w.layout.order:
        return ready
    out = _operand(w, rows, None, "reordered").data
    grid = rows, ceil_div(w.padded_cols, THREADS)
    w.library.launch(Reorder(w=w.argument, x=ready, out=out), grid, name_of(Reorder, w.defines))
    return replace(ready, data=out)


def _launch_cuda(w: Matrix, product: CudaProduct, segments: int) -> None:
    library, device = w.library, w.library.device
    gpu = tiles.Gpu(device.capability, device.parallelism, device.shared_memory)
    # Only the device knows how many slots each expert has, so the mean decides.
    usual = ceil_div(product.slots, segments)
    tile, splits = tiles.cut(gpu, w.layout, w.rows, w.cols, usual, segments)
    runs = ceil_div(usual, tile.tokens)
    if product.order:
        runs, segments = product.slots // tile.tokens + w.count, 1
    grid = runs * splits, ceil_div(w.rows, tile.lines), segments
    product.splits = splits
    if splits > 1:
        product.arrivals = need(library.arrivals, math.prod(grid) // splits)
        product.partials = library.scratch(
            "partial sums", math.prod(grid) * tile.tokens * tile.lines
        )
    if product.next:
        product.next.span = SQUARES_SPAN if tile.lines % 64 else 64
    library.launch(product, grid, tile.kernel(w.defines), tile.threads, tile.shared_bytes(w.layout))


def _x_bytes(w: Matrix) -> int:
    """Of a row of x on the CPU: floats, or int8 with three words for each span."""
    cols, floats = w.padded_cols, isinstance(w.layout, Dense | Fp8)
    return 4 * cols if floats else cols + 12 * (cols // min(w.layout.group, 64))


def _x_stride(w: Matrix) -> int:
    """An odd number of cache lines, so that a tile's rows do not compete for the same sets."""
    size = _x_bytes(w)
    if isinstance(w.layout, Affine) and w.layout.bits == 8:
        # Two words for each outlier. No row has this many, even if its mean is rounded down.
        size += 8 * (w.cols // (OUTLIER_RATIO - 1) + 1)
    return (ceil_div(size, 64) | 1) * 64


def _prepare_for_cpu(w: Matrix, x: Buffer, rows: int, norm: Norm | None) -> tuple[Buffer, int]:
    """The rows as the tiles read them, and the bytes from one to the next."""
    # Plain floats serve as they are, unless their rows would compete for the cache's sets.
    if w.layout in (Dense("F32"), Dense("F16")) and not norm and w.cols % 1024:
        return x, 4 * w.cols
    out = w.library.scratch("prepared rows", rows * _x_stride(w), np.uint8)
    weight, epsilon = (norm.weight_for(w.cols), norm.epsilon) if norm else (None, 0.0)
    prepare = PrepareRows(
        w=w.argument, x=x, weight=weight, out=out, stride=_x_stride(w), epsilon=epsilon
    )
    w.library.launch(prepare, rows, name_of(PrepareRows, w.defines))
    return out, _x_stride(w)


def _launch_cpu(
    w: Matrix, product: Product, x: Buffer, stride: int, slots: int, segments: int
) -> None:
    # A block's activations stay in the second-level cache while the panels pass by. 24 slots are a
    # whole number of any register tile.
    blocks = ceil_div(slots, max((256 << 10) // _x_bytes(w), 24))
    threads, weight_bytes = w.library.device.parallelism, w.panels * w.panel_bytes
    if segments == 1 and weight_bytes < 4 * slots * (w.cols + w.outputs):
        # The rows outweigh the matrix, so each thread keeps to those that are in its own cache.
        blocks = max(blocks, 2 * threads)
    task_slots = ceil_div(slots, 24 * blocks) * 24
    blocks = ceil_div(slots, task_slots)
    # Enough tasks to even out the threads. A GEMV gets few, as each starts a new memory stream.
    per_thread = 16 if slots > 1 else min(max(weight_bytes >> 20, 1), 8)
    runs = ceil_div(threads * per_thread, blocks * segments)
    task_panels = ceil_div(w.panels, runs)
    cut = CpuProduct(
        **vars(product),
        x=x,
        x_stride=stride,
        task_panels=task_panels,
        task_slots=task_slots,
        slot_blocks=blocks,
    )
    tasks = ceil_div(w.panels, task_panels) * blocks * segments
    w.library.launch(cut, tasks, KernelName("linear", "linear", w.defines))
