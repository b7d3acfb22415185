"""Runs the dense model on a text, and gathers the second moments of each product's inputs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from faultbook_errors import InvalidSetting

from ..api.model import Model
from ..checkpoint.recipe import wrong_kind
from ..device import Buffer
from ..formats.rounding import Floats, Inputs
from ..models.memory import Budget
from ..models.weights import Projection
from ..ops.experts import Routing
from ..ops.library import Library
from ..ops.matrix import Matrix
from ..ops.rows import Norm, rms_norm
from ..worker.startup import LoadOptions, start
from .text import MEASURED_WINDOWS, SHORTEST, WINDOW, Windows, cut, hold_out

# A matrix's name, and an expert.
Key = tuple[str, int]


class Calibration:
    """The text is run once for as many products as there is memory for, and again for the next."""

    def __init__(
        self,
        model: Model,
        library: Library,
        windows: Windows,
        products: Sequence[Projection],
    ) -> None:
        self._model, self._library = model, library
        self._windows, self.held_out = hold_out(windows)
        self.tokens = sum(map(len, self._windows))
        self._waiting = list(products)
        self._wanted: dict[str, Projection] = {}
        self._pending: defaultdict[Key, list[Floats]] = defaultdict(list)
        self._sums: dict[Key, Floats] = {}
        self._counts: defaultdict[Key, int] = defaultdict(int)
        # Gate and up, and Q, K and V, follow one another.
        self._last: tuple[Key, Inputs] | None = None

    def inputs(self, product: Projection, expert: int) -> Inputs | None:
        """None for an expert that no token chose."""
        while product.name not in self._wanted:
            self._gather()
        # The experts' gates all read the residual stream, and so share its moments.
        key = product.name, 0 if product.gated else expert
        if key not in self._sums:
            return None
        if not self._last or self._last[0] != key:
            self._last = key, Inputs.of(self._sums[key], self._counts[key])
        return self._last[1]

    def forget(self) -> None:
        self._wanted, self._sums, self._last, self._library.observer = {}, {}, None, None

    def _gather(self) -> None:
        self.forget()
        room = self._library.device.memory().free // 2
        while self._waiting and (not self._wanted or self._size(self._waiting[0]) <= room):
            product = self._waiting.pop(0)
            self._wanted[product.name], room = product, room - self._size(product)
        self._library.observer = self._observe
        for window in self._windows:
            self._model.logits(window)
            while self._pending:
                key, steps = self._pending.popitem()
                rows = np.concatenate(steps)
                total = self._sums.setdefault(key, np.zeros((rows.shape[1],) * 2, np.float32))
                total += rows.T @ rows
                self._counts[key] += len(rows)

    def _size(self, product: Projection) -> int:
        sums = product.cols * (1 if product.gated else product.count)
        return 4 * product.cols * (sums + len(self._windows[0]) * product.chosen)

    def _observe(
        self,
        w: Matrix,
        x: Buffer,
        tokens: int,
        count: int,
        norm: Norm | None,
        routing: Routing | None,
    ) -> None:
        if not (product := self._wanted.get(w.name)):
            return
        if norm:
            x, given = self._library.work("observed", count * w.cols), x
            rms_norm(self._library, norm, given, x, count)
        rows = x.view(0, (count, w.cols)).read()
        if routing and not product.gated:
            experts = routing.experts.view(0, tokens * routing.top_k).read()
            rows = rows.repeat(len(experts) // count, axis=0)
            for expert in np.unique(experts):
                self._pending[w.name, int(expert)].append(rows[experts == expert])
        else:
            self._pending[w.name, 0].append(rows)


@contextmanager
def calibrating(
    source: Path, text: str, tokens: int, products: Sequence[Projection]
) -> Iterator[Calibration]:
    with ExitStack() as resources:
        running = start(LoadOptions(source, "cpu", None, Budget(), False), resources)
        if recipe := running.info.recipe:
            raise wrong_kind(recipe, "calibrate")
        model, engine = Model(*running, ExitStack()), running.engine
        wanted = -(-tokens // WINDOW)
        if not (windows := cut(model, text, wanted + min(wanted // 7, MEASURED_WINDOWS))):
            raise InvalidSetting.ShortText(len(model.encode(text)), SHORTEST)
        calibration = Calibration(model, engine.library, windows, products)
        resources.callback(calibration.forget)
        yield calibration
