"""Rounds weights with as little harm as it can: by a search for scales, and as GPTQ does."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..checkpoint.tensor import numpy_dtype
from .layouts import Affine

Floats = NDArray[np.float32]

# How many steps a group's range is stretched by, at its low and its high end, before it is rounded.
_TRIALS = ((0, 0), (0, 0.6), (0.6, 0), (0.6, 0.6))
_PIECE_WEIGHTS = 1 << 16
_BLOCK_COLUMNS = 64


@dataclass(frozen=True)
class Inputs:
    """What a matrix's inputs are like, from the sum H of their outer products.

    An error e in a row costs e H e'. With H = U D U' and U unit upper triangular, that is least
    when each column is rounded with the errors so far, times its column of U, added to it.
    """

    # H's diagonal.
    importance: Floats
    # The columns with the largest inputs go first, while there are others left to make up for them.
    order: NDArray[np.intp]
    # U, in that order.
    feedback: Floats

    @classmethod
    def of(cls, moments: Floats, count: int) -> Self:
        """`count` inputs were summed. The fewer they are, the less their correlations count."""
        squares = moments.diagonal().astype(np.float64)
        squares += 0.01 * np.median(squares) + 1e-30
        order = np.argsort(-squares, kind="stable")
        backwards = moments[np.ix_(order[::-1], order[::-1])].astype(np.float64)
        np.fill_diagonal(backwards, squares[order[::-1]] * (1.001 + 0.1 * len(squares) / count))
        upper = np.linalg.cholesky(backwards)[::-1, ::-1]
        importance = (squares / squares.max()).astype(np.float32)
        return cls(importance, order, (upper / upper.diagonal()).astype(np.float32))

    def compensate(self, rows: Floats, nearest: Callable[[Floats, int], Floats]) -> Floats:
        """The rows to round instead of these. `nearest(values, column)` rounds one column."""
        original = np.ascontiguousarray(rows.T[self.order])
        moved, errors = original.copy(), np.empty_like(original)
        for start in range(0, len(moved), _BLOCK_COLUMNS):
            block = slice(start, start + _BLOCK_COLUMNS)
            moved[block] += self.feedback[:start, block].T @ errors[:start]
            for at, column in enumerate(self.order[block], start):
                moved[at] += self.feedback[start:at, at] @ errors[start:at]
                errors[at] = original[at] - nearest(moved[at], column)
        return np.ascontiguousarray(moved[np.argsort(self.order)].T)


def search_scales(rows: Floats, layout: Affine, importance: Floats) -> tuple[Floats, Floats]:
    """The scales and biases with the least squared error, each column counting by `importance`."""
    weights = importance.reshape(-1, 1, layout.group) + np.float32(1e-30)
    weights /= weights.sum(-1, keepdims=True)
    step = max(_PIECE_WEIGHTS // rows.shape[1], 32)
    pieces = [
        _search(rows[at : at + step], weights, layout.bits) for at in range(0, len(rows), step)
    ]
    scales, biases = np.concatenate(pieces, axis=1).astype(numpy_dtype(layout.dtype))
    return scales.astype(np.float32), biases.astype(np.float32)


def _search(rows: Floats, weights: Floats, bits: int) -> NDArray[Any]:
    """Each trial gives codes, to which a line is then fitted by least squares."""
    # As [groups, columns, rows], a weighted mean is a product and the inner loops are long.
    x, top = np.ascontiguousarray(rows.T).reshape(len(weights), -1, len(rows)), (1 << bits) - 1
    low, high = x.min(1, keepdims=True), x.max(1, keepdims=True)
    step = high / top - low / top
    # In steps from the lowest weight, and then from the mean, which keeps the sums accurate.
    x = (x - low) / np.where(step > 0, step, 1)
    mean = weights @ x
    centred = x - mean
    best = np.stack([np.full_like(mean, np.inf), np.ones_like(mean), np.zeros_like(mean)])

    def consider(codes: Floats) -> None:
        np.rint(codes, out=codes).clip(0, top, out=codes)
        middle = weights @ codes
        codes -= middle
        variance = weights @ (codes * codes)
        slope = np.where(variance > 1e-6, weights @ (codes * centred) / (variance + 1e-12), 1)
        error = weights @ np.square(codes * slope - centred)
        np.copyto(best, np.stack([error, slope, mean - slope * middle]), where=error < best[0])

    for below, above in _TRIALS:
        consider(x * np.float32(1 + (below + above) / top) - np.float32(below))
    consider((x - best[2]) / best[1])
    return np.stack([best[1] * step, low + best[2] * step])[:, :, 0].swapaxes(1, 2)


def nearest_codes(values: Floats, scales: Floats, biases: Floats, bits: int) -> Floats:
    codes: Floats = np.rint((values - biases) / np.where(scales == 0, 1, scales))
    return codes.clip(0, (1 << bits) - 1)
