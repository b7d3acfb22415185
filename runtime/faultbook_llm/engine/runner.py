"""Starts scheduled steps on the device, and collects what they chose."""

from collections.abc import Callable
from functools import partial
from itertools import zip_longest
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from faultbook_errors import NonFiniteLogits

from ..models.forward import LoadedDecoder
from ..models.step import SEQUENCE_INPUT, Shape, Step
from ..models.tower import Tower
from . import spans
from .graphs import Graphs
from .holdings import KvPages, Slots
from .sampler import (
    LogitRow,
    ask_for_masks,
    masks_of,
    read_logprobs,
    write_adjustments,
    write_policy,
)
from .scheduler import Chunk
from .sequence import Sequence, TokenLogprobs


class QueuedStep(NamedTuple):
    """A step that has been queued."""

    chunks: list[Chunk]
    shape: Shape
    # For each output, how many of the likeliest tokens are wanted, if logprobs are.
    tops: list[int | None]
    step: Step
    results: Callable[[], NDArray[np.int32]]

    def finish(self) -> tuple[list[int], list[TokenLogprobs | None]]:
        """The token chosen for each output (-1 if its logits are not finite), and its logprobs."""
        (chosen, ranked), count = self.step.read(self.results()), len(self.tops)
        tokens: list[int] = chosen.data[:count].tolist()
        if not self.shape.ranks:
            return tokens, [None] * count
        return tokens, read_logprobs(self.tops, ranked)


class Runner:
    def __init__(self, decoder: LoadedDecoder, tower: Tower | None) -> None:
        self._tower = tower
        self._decoder = decoder
        self.library, self._cuda = decoder.library, decoder.library.cuda
        self._step = Step(decoder)
        self._graphs = Graphs(self.library.device)
        # The sequence that last used each row's record of faults, history and biases.
        self._watched: WeakValueDictionary[int, Sequence] = WeakValueDictionary()

    def start(self, chunks: list[Chunk], ahead: bool = False) -> QueuedStep:
        """With `ahead`, each sequence goes on with the token that the step before will choose."""
        step = self._step
        shape, tops, outputs = self._stage(chunks)
        if shape.masks:
            ask_for_masks(outputs)
        step.inputs.push()
        if ahead:
            step.follow(len(tops))
        self._run(step.launch, shape, not ahead and self._embed_pictures(chunks, shape))
        if shape.masks:
            masks = masks_of(outputs, shape.outputs, step.masks.shape[1])
            step.masks.view(0, masks.shape).write(masks)
            self._run(step.sample, shape)
        return QueuedStep(chunks, shape, tops, step, step.results.pull())

    def logits(self, first: int, count: int) -> NDArray[np.float32]:
        """Rows of the last step's logits."""
        vocab = self._decoder.spec.vocab
        return self._decoder.logits.view(first * vocab, (count, vocab)).read()

    def explain(self, sequence: Sequence, position: int) -> NonFiniteLogits:
        return self._decoder.faults.explain(sequence.row, position)

    def close(self) -> None:
        self._graphs.close()

    def _run(self, launch: Callable[..., None], shape: Shape, *options: object) -> None:
        if self.library.observer:
            launch(shape, *options)
        else:
            self._graphs.run((shape, *options), partial(launch, shape, *options))

    def _stage(self, chunks: list[Chunk]) -> tuple[Shape, list[int | None], list[LogitRow]]:
        host = self._step.host
        ids, positions, owners = host["ids"], host["positions"], host["sequences"]
        policies, rows, targets, tops = (
            host["policies"],
            host["rows"],
            host["targets"],
            host["tops"],
        )
        outputs: list[LogitRow] = []
        wanted: list[int | None] = []
        at = singles = 0
        adjusts = ranks = masks = False
        for chunk in chunks:
            sequence, scored = chunk.sequence, chunk.wanted
            self._stage_state(chunk)
            adjusts |= sequence.sampling._adjusts
            if singles == at and len(chunk.ids) == chunk.drafted + 1:
                singles += len(chunk.ids)
            for position, ids[at] in enumerate(chunk.ids, chunk.start):
                positions[at], owners[at] = position, sequence.row
                if position in scored:
                    row, top = len(outputs), sequence.sampling.logprobs
                    wanted.append(top := top and min(top, self._decoder.spec.vocab))
                    rows[row], tops[row] = at, -1 if top is None else top
                    write_policy(sequence, position + 1, policies, row)
                    first = len(chunk.ids) - chunk.drafted
                    outputs.append(
                        LogitRow(sequence, chunk.ids[first : position + 1 - chunk.start])
                    )
                    following = sequence.tokens[position + 1 : position + 2]
                    targets[row] = following[0] if following else -1
                    masks |= sequence.constraint is not None
                    ranks |= top is not None
                at += 1
        shape = Shape(at, singles, len(outputs), len(outputs) < at, adjusts or masks, ranks, masks)
        if self._cuda:
            shape = shape.padded()
            for token in range(at, shape.tokens):
                ids[token], positions[token], owners[token] = 0, -1, -1
            for row in range(len(outputs), shape.outputs):
                rows[row], tops[row] = 0, -1
        spans.stage(self._decoder.spec, chunks, shape.tokens, host)
        return shape, wanted, outputs

    def _stage_state(self, chunk: Chunk) -> None:
        sequence, slots = chunk.sequence, [-1, -1]
        for cache, holding in zip_longest(self._decoder.states.caches, sequence.holdings):
            if isinstance(holding, KvPages):
                cache.assign(sequence.row, holding.pages, chunk.end)
            elif isinstance(holding, Slots):
                slots = holding.source_and_target(chunk.start)
        length = max(len(sequence.tokens), chunk.end - chunk.drafted)
        at = sequence.row * SEQUENCE_INPUT.size
        SEQUENCE_INPUT.pack_into(self._step.host["inputs"], at, length, *slots)
        if self._watched.get(sequence.row) is not sequence:
            self._decoder.faults.clear(sequence.row)
            write_adjustments(sequence, self._step.host["penalties"], self._step.adjustments)
            self._watched[sequence.row] = sequence

    def _embed_pictures(self, chunks: list[Chunk], shape: Shape) -> bool:
        """Whether the step has any. Their places differ each time, so no graph holds this part."""
        if not (self._tower and spans.has_pictures(chunks)):
            return False
        self._step.embed(shape)
        spans.splice(self._tower, chunks, self._decoder.hidden)
        return True
