"""Chooses tokens from logits on the device."""

import struct

import numpy as np

from ..device import Buffer
from .library import KernelName, Library, need

SAMPLE = KernelName("sample", "sample")
ADJUST = KernelName("sample", "adjust")
LOG_PROBABILITIES = KernelName("sample", "log_probabilities")

# These mirror the structs of kernels/arguments.h.
POLICY = struct.Struct("fffiQ")  # temperature, top_p, min_p, top_k, noise
ADJUSTMENT = np.dtype([("token", "i4"), ("penalty", "f4"), ("shift", "f4")])
RANKED = np.dtype([("token", "i4"), ("log_probability", "f4")])


def _threads(vocab: int) -> int:
    return 1024 if vocab > 8192 else 256


def sample(library: Library, logits: Buffer, policies: Buffer, tokens: Buffer, rows: int) -> None:
    """A row that holds a logit that is not finite gets the token -1."""
    vocab = logits.shape[-1]
    need(policies, rows * POLICY.size // 4, np.int32)
    arguments = need(logits, rows * vocab), policies, need(tokens, rows, np.int32).allocate(), vocab
    library.launch(SAMPLE, arguments, rows, _threads(vocab))


def adjust(library: Library, logits: Buffer, entries: Buffer, starts: Buffer, rows: int) -> Buffer:
    """A copy of the logits, with row r's entries, from starts[r] to starts[r + 1], applied."""
    vocab = logits.shape[-1]
    out = library.scratch("adjusted", rows * vocab).view(0, (rows, vocab))
    arguments = need(logits, rows * vocab), entries, need(starts, rows + 1, np.int32), out, vocab
    library.launch(ADJUST, arguments, rows, _threads(vocab))
    return out


def log_probabilities(
    library: Library, logits: Buffer, tokens: Buffer, rows: int, top: int
) -> Buffer:
    """For each row, the chosen token and then the `top` likeliest, as RANKED records."""
    vocab = logits.shape[-1]
    out = library.device.buffer((rows, 1 + min(top, vocab)), RANKED).allocate()
    operands = need(logits, rows * vocab), need(tokens, rows, np.int32), out
    library.launch(LOG_PROBABILITIES, (*operands, vocab, min(top, vocab)), rows, _threads(vocab))
    return out
