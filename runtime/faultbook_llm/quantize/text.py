"""Cuts a text into the windows of tokens that are calibrated on or measured."""

import numpy as np

from ..api.model import Model
from ..models.forward import LEAST_OUTPUTS

WINDOW = 512
MEASURED_WINDOWS = 4
# Windows are whole steps. A lone last token would be replayed from a recording, and not observed.
SHORTEST = LEAST_OUTPUTS

Windows = list[list[int]]


def reference_text() -> str:
    """The language reference that ships with Python."""
    from pydoc_data.topics import topics

    return "\n".join(topics[key] for key in sorted(topics))


def cut(model: Model, text: str, most: int) -> Windows:
    """Up to `most` windows that do not overlap, from all over the text."""
    start = model.encode("")[:1]
    ids = model.encode(text)[len(start) :]
    length = min(WINDOW, model.max_context, len(start) + len(ids)) // SHORTEST * SHORTEST
    if not length:
        return []
    own = length - len(start)
    places = np.linspace(0, len(ids) - own, min(most, len(ids) // own), dtype=int)
    return [start + ids[at : at + own] for at in places]


def hold_out(windows: Windows) -> tuple[Windows, Windows]:
    """Those to calibrate on, and those to measure, if a few can be spared."""
    spared = min(len(windows) // 8, MEASURED_WINDOWS)
    held = {(2 * i + 1) * len(windows) // (2 * spared) for i in range(spared)}
    return [w for i, w in enumerate(windows) if i not in held], [windows[i] for i in sorted(held)]
