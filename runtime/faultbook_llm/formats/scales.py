"""Scales that a tensor, a row, a group or a block shares, spread over rows and device groups."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidQuantizedGemv, InvalidQuantizedTensor

from ..checkpoint.tensor import FLOATS, Tensor
from .layouts import GROUPS
from .stored import Shape


def device_group(name: str, cols: int, width: int) -> int:
    """The largest group that kernels have, and that never spans two runs of `width` columns."""
    if not (fitting := [group for group in GROUPS if math.gcd(cols, width) % group == 0]):
        raise InvalidQuantizedGemv.GroupSize(name, math.gcd(cols, width), GROUPS)
    return max(fitting)


def spread(values: NDArray[Any], width: int, cols: int, group: int) -> NDArray[Any]:
    """From a value for each `width` columns to one for each `group`."""
    return values.take(np.arange(0, cols, group) // width, axis=1)


@dataclass(frozen=True)
class Grid:
    """A tensor with one scale for each block of `height` rows and `width` columns."""

    tensor: Tensor
    # These count one matrix, or one expert in a bank.
    rows: int
    cols: int
    height: int
    width: int

    @classmethod
    def of(cls, scales: Tensor, shape: Shape, block: tuple[int, int]) -> Self:
        *bank, rows, cols = shape
        own = scales.expect(*FLOATS).shape[len(bank) :]
        # ModelOpt leaves an axis of one after each of a block's two.
        down, across, *more = (*(own[::2] if own[1::2] == (1, 1) else own), 1, 1)

        def run(size: int, count: int, usual: int) -> int | None:
            if count == -(-size // usual) > 1:
                return usual
            return size // count if count and size % count == 0 else None

        height, width = run(rows, down, block[0]), run(cols, across, block[1])
        if (
            not (height and width)
            or scales.shape[: len(bank)] != tuple(bank)
            or max([1, *more]) > 1
        ):
            expected = (*bank, -(-rows // block[0]), -(-cols // block[1]))
            raise scales.blame(InvalidQuantizedTensor(scales.name, expected, scales.shape))
        return cls(scales, rows, cols, height, width)

    @property
    def across(self) -> int:
        return -(-self.cols // self.width)

    def of_rows(self, values: NDArray[Any], first: int, count: int) -> NDArray[Any]:
        """[count, across], from the scales or from anything of their shape."""
        expert, row = np.divmod(np.arange(first, first + count), self.rows)
        down = -(-self.rows // self.height)
        return np.asarray(values.reshape(-1, self.across)[expert * down + row // self.height])
