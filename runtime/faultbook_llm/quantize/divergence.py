"""How far one model's predictions lie from another's."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from faultbook_errors import ContextOverflow

from ..api.loading import load
from ..api.model import Model
from ..formats.rounding import Floats
from .text import MEASURED_WINDOWS, SHORTEST, Windows, cut, reference_text


class Divergence(NamedTuple):
    # The mean Kullback-Leibler divergence, in nats for each token.
    mean: float
    # The share of positions at which both models favour the same token.
    agreement: float
    tokens: int


def compare(original: Path, other: Path, windows: Windows) -> Divergence:
    """On the CPU, and with no windows given, on the reference text."""
    with load(original, "cpu", progress=False) as first:
        if not (windows := windows or cut(first, reference_text(), MEASURED_WINDOWS)):
            raise ContextOverflow(SHORTEST, first.max_context)
        with load(other, "cpu", progress=False) as second:
            return measure(first, second, windows)


def measure(original: Model, other: Model, windows: Windows) -> Divergence:
    divergences, agreements = [], []
    for window in windows:
        for ours, theirs in zip(original.logits(window), other.logits(window), strict=True):
            p, q = _log_softmax(ours), _log_softmax(theirs)
            divergences.append(np.sum(np.exp(p) * (p - q), dtype=np.float64))
            agreements.append(p.argmax() == q.argmax())
    return Divergence(float(np.mean(divergences)), float(np.mean(agreements)), len(divergences))


def _log_softmax(logits: Floats) -> Floats:
    shifted: Floats = logits - logits.max()
    return shifted - np.float32(np.log(np.exp(shifted).sum(dtype=np.float64)))
