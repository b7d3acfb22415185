"""Runs texts through an encoder, packed into steps with no padding between them."""

import threading
from collections import deque
from collections.abc import Sequence as SequenceOf
from functools import partial
from typing import cast

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import InvalidState, NonFiniteLogits

from ..checkpoint.recipe import wrong_kind
from ..kernels.arguments import PAGE
from ..models.pooling import STEP_TEXTS, LoadedEncoder
from ..ops.library import Library, ceil_div
from ..request.encoded import Encoded, Passage
from ..request.sampling import Sampling
from .engine import Occupancy
from .graphs import Graphs
from .interrupts import DeferredInterrupt
from .limits import RequestLimits
from .scheduler import Chunk
from .sequence import Sequence

_NO_SAMPLING = Sampling(temperature=0, seed=0)
# Up to this many texts are passed over to fill a step, as full steps share one recording.
_LOOK_AHEAD = 64


class PoolingEngine:
    """It takes requests as `Engine` does. A text's vector or score comes back as its `logits`."""

    runs_by_itself = False

    def __init__(self, encoder: LoadedEncoder) -> None:
        self.limits = RequestLimits(encoder.spec.vocab, encoder.context, encoder.context, 0)
        self._encoder: LoadedEncoder | None = encoder
        self._spec, self._device = encoder.spec, encoder.library.device
        self._graphs = Graphs(self._device)
        self._waiting: deque[tuple[Sequence, Passage]] = deque()
        self._lock = threading.Lock()

    @property
    def library(self) -> Library:
        return self._open().library

    def submit(
        self, prompt: Encoded, sampling: Sampling, generated: SequenceOf[int] = ()
    ) -> Sequence:
        raise wrong_kind(self._spec.recipe, "generate")

    def submit_for_logits(self, prompt: Encoded) -> Sequence:
        self._open()
        self.limits.check_prompt(prompt.ids, 0)
        sequence = Sequence(prompt, _NO_SAMPLING, len(prompt.ids))
        self._waiting.append((sequence, cast(Passage, prompt)))
        return sequence

    def wait(self, sequence: Sequence) -> None:
        while not sequence.done:
            self.step()

    def cancel(self, sequence: Sequence) -> None:
        sequence.done = True

    def occupancy(self) -> Occupancy:
        return Occupancy(0, len(self._waiting), 0, 0)

    def step(self) -> list[Chunk]:
        """Run one batch, and return it. If it fails, its texts are still waiting."""
        with self._lock, DeferredInterrupt():
            encoder = self._open()
            if not (batch := self._take(encoder.usual_tokens)):
                return []
            try:
                rows = self._run(encoder, [passage for _, passage in batch])
            except BaseException:
                self._waiting.extendleft(reversed(batch))
                raise
            chunks = []
            for (sequence, passage), row, finite in zip(batch, *self._finish(rows), strict=True):
                if not sequence.done:
                    chunks.append(Chunk(sequence, 0, passage.ids, 1))
                    sequence.error = None if finite else NonFiniteLogits.InText(0)
                    sequence.logits, sequence.done = [row], True
            return chunks

    def close(self) -> None:
        self._encoder = None
        if self._device.usable:
            with self._lock:
                self._graphs.close()

    def _open(self) -> LoadedEncoder:
        if self._encoder is None:
            raise InvalidState.Closed("model")
        self._device.check()
        return self._encoder

    def _take(self, room: int) -> list[tuple[Sequence, Passage]]:
        """Take waiting texts of up to `room` tokens in all. The first is taken at any length."""
        batch: list[tuple[Sequence, Passage]] = []
        passed: list[tuple[Sequence, Passage]] = []
        while self._waiting and room > 0 and len(batch) < STEP_TEXTS and len(passed) < _LOOK_AHEAD:
            sequence, passage = entry = self._waiting.popleft()
            if batch and len(passage.ids) > room:
                passed.append(entry)
            elif not sequence.done:
                batch.append(entry)
                room -= len(passage.ids)
        self._waiting.extendleft(reversed(passed))
        return batch

    def _run(self, encoder: LoadedEncoder, passages: list[Passage]) -> NDArray[np.float32]:
        host, at, page = encoder.host, 0, 0
        encoder.inputs.host[:] = 0
        for index, passage in enumerate(passages):
            ids, length = np.array(passage.ids), len(passage.ids)
            own = slice(at, at + length)
            host["embedding"][own], host["places"][own] = ids, np.arange(length)
            host["pages"][own], host["horizons"][own] = page, length - 1
            if tables := self._spec.tables:
                host["positions"][own] = _positions(ids, tables.padding)
                host["segments"][own][passage.second :] = tables.segments > 1
            host["spans"][2 * index : 2 * index + 2] = [at + i for i in self._span(passage)]
            at, page = at + length, page + ceil_div(length, PAGE)
        shape = encoder.padded(at, len(passages))
        for name in "places", "horizons", "pages":
            host[name][at : shape.tokens] = -1
        encoder.inputs.push()
        self._graphs.run(shape, partial(encoder.launch, shape))
        encoder.library.check(encoder.library.record.read())
        return encoder.results.view(0, (len(passages), encoder.results.shape[1])).read()

    def _span(self, passage: Passage) -> tuple[int, int]:
        """The start and end of the tokens that are averaged into the passage's vector."""
        recipe, end = self._spec.recipe, len(passage.ids)
        start = 0 if recipe.pools_prompt else min(passage.prompt, end - 1)
        spans = {"mean": (start, end), "first": (start, start + 1), "last": (end - 1, end)}
        return spans[recipe.pooling]

    def _finish(self, rows: NDArray[np.float32]) -> tuple[NDArray[np.float32], list[bool]]:
        """The rows as the recipe wants them, and whether each is finite."""
        recipe, finite = self._spec.recipe, np.asarray(np.isfinite(rows).all(axis=1))
        wide = np.where(finite[:, None], rows, 0).astype(np.float64)
        if recipe.normalizes:
            wide /= np.maximum(np.linalg.norm(wide, axis=1, keepdims=True), 1e-12)
        if recipe.sigmoid:
            wide = np.exp(-np.logaddexp(0, -wide))
        return wide[:, : recipe.width].astype(np.float32), finite.tolist()


def _positions(ids: NDArray[np.int64], padding: int | None) -> NDArray[np.int64]:
    if padding is None:
        return np.arange(len(ids))
    return np.where(ids == padding, 0, np.cumsum(ids != padding)) + padding
