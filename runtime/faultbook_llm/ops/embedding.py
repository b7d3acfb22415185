"""Looks up rows of a matrix in any storage."""

import numpy as np

from ..device import Buffer
from .library import Defines, KernelName, need
from .matrix import Matrix


def kernel(defines: Defines) -> KernelName:
    return KernelName("matrix", "embed", defines)


def embed(table: Matrix, ids: Buffer, out: Buffer, tokens: int, multiplier: float = 1.0) -> None:
    """The ids must have been checked on the host."""
    operands = need(ids, tokens, np.int32), need(out, tokens * table.cols).allocate()
    table.library.launch(kernel(table.defines), (table.argument, *operands, multiplier), tokens)
