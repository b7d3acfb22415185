"""How far one model's predictions lie from another's."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from faultbook_errors import ContextOverflow

from ..api.loading import load
from ..api.model import Model, frontend_of
from ..formats.rounding import Floats
from .text import MEASURED_WINDOWS, SHORTEST, Windows, cut, reference_text

_PARAGRAPHS = 64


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


def compare_encoders(original: Path, other: Path) -> tuple[Floats, Floats]:
    """Each one's vectors for paragraphs of the reference text, or its scores for them."""
    paragraphs = [text for text in reference_text().split("\n\n") if len(text) > 80][:_PARAGRAPHS]

    def results(path: Path) -> Floats:
        with load(path, "cpu", progress=False) as model:
            if (recipe := frontend_of(model).recipe) and recipe.scores:
                return model.rerank(paragraphs[0][:80], paragraphs, truncate=True)
            return model.embed(paragraphs, truncate=True)

    return results(original), results(other)
