"""Weights on a device. They stay packed as they were stored, in the order that it reads best."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidMatrixIndex, InvalidView, SizeMismatch

from ..checkpoint.gguf.tensor import BLOCKS
from ..device import Buffer
from ..formats.layouts import Dense, HostMatrix, Layout
from ..kernels import arguments
from ..kernels.variants import layout_defines, step_cols
from .library import Library, ceil_div, name_of, need

_PACK_ROWS = 64
# The rows of a GPU's tile.
TILE = 16


class Matrix:
    """A [rows, cols] matrix, or a bank of `count`. See kernels/arguments.py for `gated`.

    Its bytes are described in kernels/cpu/panel.h and kernels/cuda/weights.cuh.
    """

    def __init__(
        self,
        library: Library,
        layout: Layout,
        rows: int,
        cols: int,
        *,
        count: int = 1,
        gated: bool = False,
    ) -> None:
        layout.check("Matrix", cols)
        if library.cuda:
            # Its kernels have no arithmetic to spare, so factors are multiplied out into float16.
            layout = replace(layout, factor_bits=0)
        self.library = library
        self.layout = layout
        self.rows, self.cols, self.count, self.gated = rows, cols, count, gated
        self.outputs = rows // 2 if gated else rows
        self.geometry = f"{count} x {rows} x {cols}" if count > 1 else f"{rows} x {cols}"
        self.defines = layout_defines(layout, library.cuda)
        if library.float_activations and layout == Dense("BF16"):
            self.defines += (("FLOAT_ACTIVATIONS", 1),)
        self.step = step_cols(layout, library.cuda)
        self.padded_cols = ceil_div(cols, self.step) * self.step
        # A panel of the CPU is a tile of a GPU.
        panel_rows = TILE if library.cuda else 2 * library.device.lanes
        self.panels = ceil_div(rows, panel_rows)
        self.panel_bytes = panel_rows * layout.row_bytes(self.padded_cols)
        size = count * self.panels * self.panel_bytes
        # A GPU's kernels read the rows that pad the last tile.
        padded = library.cuda and rows % TILE
        self._data = library.zeros(size, np.uint8) if padded else library.weights(size)
        self._row_scales = library.device.buffer(count * rows) if layout.has_global_scale else None
        self._columns = library.device.buffer(cols, np.int32) if layout.order else None
        self.bias: Buffer | None = None
        self.name = ""

    @property
    def argument(self) -> arguments.Matrix:
        return arguments.Matrix(
            data=self._data,
            row_scales=self._row_scales,
            columns=self._columns,
            bias=self.bias and need(self.bias, self.count * self.rows),
            count=self.count,
            rows=self.rows,
            cols=self.cols,
            gated=self.gated,
        )

    def fill(self, host: HostMatrix, first_row: int = 0, index: int = 0) -> None:
        """Upload some rows of matrix `index`."""
        rows, layout = len(host.codes), self.layout
        if not 0 <= index < self.count:
            raise InvalidMatrixIndex(index, self.count)
        if first_row < 0 or first_row + rows > self.rows:
            raise InvalidView(first_row, rows, self.rows)
        borrow, defines = self.library.device.borrow, self.defines
        code_bytes, scale_bytes = layout.code_bytes(self.cols), layout.scale_bytes(self.cols)
        if host.blocks:
            cols, size = BLOCKS[host.blocks]
            code_bytes, scale_bytes = self.cols // cols * size, 0
            defines += (host.blocks, 1), ("STORED_BYTES", size)
        if self._row_scales is not None:
            own = self._row_scales.view(index * self.rows + first_row, rows)
            own.write(np.full(rows, host.global_scale, np.float32))
        if self._columns is not None:
            self._columns.write(np.frombuffer(layout.order, np.int32))
        self._data.allocate()
        pack = arguments.Pack(
            w=self.argument,
            data=borrow(_bytes(host.codes, rows * code_bytes)),
            scales=borrow(_bytes(host.scales, rows * scale_bytes)) if scale_bytes else None,
            biases=borrow(_bytes(host.biases, rows * scale_bytes))
            if scale_bytes and layout.has_biases
            else None,
            expert=index,
            first_row=first_row,
            rows=rows,
            task_rows=_PACK_ROWS,
        )
        grid = rows if self.library.cuda else ceil_div(rows, _PACK_ROWS)
        self.library.launch(pack, grid, name_of(arguments.Pack, defines))

    def embed(
        self, ids: Buffer, out: Buffer, tokens: int, multiplier: float = 1.0, *, add: bool = False
    ) -> None:
        """Look rows up, into `out` or on top of it. The ids must have been checked on the host."""
        need(ids, tokens), need(out, tokens * self.cols)
        embed = arguments.Embed(
            w=self.argument, tokens=ids, out=out, multiplier=multiplier, accumulate=add
        )
        self.library.launch(embed, tokens, name_of(arguments.Embed, self.defines))


def _bytes(array: NDArray[Any] | None, expected: int) -> NDArray[np.uint8]:
    flat = np.empty(0, np.uint8) if array is None else array.reshape(-1).view(np.uint8)
    if flat.size != expected:
        raise SizeMismatch(expected, flat.size)
    return flat
