"""Weights on a device. They stay packed as they were stored, in the layout that it reads best."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidMatrixIndex, InvalidView, SizeMismatch

from ..device import Buffer
from ..device.arguments import Argument
from ..formats.layouts import HostMatrix, Layout
from .library import Defines, KernelName, Library, ceil_div, need

_PACK_ROWS = 64


def storage_defines(cuda: bool, layout: Layout, cols: int) -> Defines:
    defines = layout.defines
    if cuda and not layout.packed:
        defines["RAGGED"] = cols % 8 != 0
    return tuple(defines.items())


def padded_cols(layout: Layout, cols: int) -> int:
    """Packed codes are kept in blocks of 32 columns."""
    return cols if not layout.packed else ceil_div(cols, 32) * 32


class Matrix:
    """A [rows, cols] matrix, or a bank of `count`. See kernels/arguments.h for `gated`."""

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
        layout.check("the matrix", cols)
        self.library = library
        self.layout = layout
        self.rows, self.cols, self.count, self.gated = rows, cols, count, gated
        self.outputs = rows // 2 if gated else rows
        # The CPU's layout is described in kernels/cpu/panel.h.
        panel_rows = 2 * library.device.lanes
        self.panels = ceil_div(rows, panel_rows)
        self.panel_bytes = panel_rows * layout.row_bytes(padded_cols(layout, cols))
        self.defines = storage_defines(library.cuda, layout, cols)
        self.bias: Buffer | None = None

        device, total = library.device, count * rows
        self._scales = self._row_scales = None
        if not library.cuda:
            self._data = library.weights(count * self.panels * self.panel_bytes)
        elif not layout.packed:
            self._data = device.buffer((total, layout.code_bytes(cols)), np.uint8)
        else:
            # The GPU's layout is described in kernels/cuda/weights.cuh.
            lines, width = count * ceil_div(rows, 4) * 4, padded_cols(layout, cols)
            codes = layout.code_bytes(width)
            self._data = device.buffer((lines, codes), np.uint8)
            self._scales = device.buffer((lines, layout.row_bytes(width) - codes), np.uint8)
            if rows % 4:
                self._data.zero()
                self._scales.zero()
        if layout.has_global_scale:
            self._row_scales = device.buffer(total)

    @property
    def argument(self) -> Argument:
        bias = self.bias and need(self.bias, self.count * self.rows)
        buffers = self._data, self._scales, self._row_scales, bias
        return (*buffers, self.rows, self.cols, self.gated)

    def fill(self, host: HostMatrix, first_row: int = 0, index: int = 0) -> None:
        """Upload some rows of matrix `index`."""
        rows = len(host.codes)
        if not 0 <= index < self.count:
            raise InvalidMatrixIndex(index, self.count)
        if first_row < 0 or first_row + rows > self.rows:
            raise InvalidView(first_row, rows, self.rows)
        scale_bytes = self.layout.scale_bytes(self.cols)
        parts = (
            _bytes(host.codes, rows * self.layout.code_bytes(self.cols)),
            _bytes(host.scales, rows * scale_bytes),
            _bytes(host.biases, rows * scale_bytes * (self.layout.has_biases)),
        )
        start = index * self.rows + first_row
        if self._row_scales is not None:
            self._row_scales.view(start, rows).write(np.full(rows, host.global_scale, np.float32))
        if self.library.cuda and self._scales is None:
            self._data.view(start * self._data.shape[1], parts[0].size).write(parts[0])
            return
        self._data.allocate()
        if self._scales is not None:
            self._scales.allocate()
        sources = [self.library.device.borrow(part) if part.size else None for part in parts]
        self.library.launch(
            KernelName("matrix", "pack", self.defines),
            (self.argument, *sources, index, first_row, rows, _PACK_ROWS),
            rows if self.library.cuda else ceil_div(rows, _PACK_ROWS),
        )


def _bytes(array: NDArray[Any] | None, expected: int) -> NDArray[np.uint8]:
    flat = np.empty(0, np.uint8) if array is None else array.reshape(-1).view(np.uint8)
    if flat.size != expected:
        raise SizeMismatch(expected, flat.size)
    return flat
