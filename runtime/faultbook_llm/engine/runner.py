"""Starts scheduled steps on the device, and collects the tokens that they chose.

A step's inputs are first staged, which means written into arrays on the host. One copy takes them
all to the device, and a recorded graph then runs the model and the sampler. An output is a token of
the step that is given logits, and a sequence's row is its place in the tables on the device.
"""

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
from .allocations import KvPages, RecurrentSlots
from .graphs import Graphs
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
    """A step that the device has been given, and may still be running."""

    chunks: list[Chunk]
    shape: Shape
    # For each output, how many of the likeliest tokens are wanted, if logprobs are.
    tops: list[int | None]
    step: Step
    # This waits for the device, and gives what the sampler wrote.
    results: Callable[[], NDArray[np.int32]]

    def finish(self) -> tuple[list[int], list[TokenLogprobs | None]]:
        """The token chosen for each output (-1 if its logits are not finite), and its logprobs."""
        chosen, ranked = self.step.read(self.results())
        count = len(self.tops)
        tokens: list[int] = chosen.data[:count].tolist()
        if not self.shape.logprobs:
            return tokens, [None] * count
        return tokens, read_logprobs(self.tops, ranked)


class _Staged(NamedTuple):
    shape: Shape
    # These two have an entry for each output. `tops` is as in `QueuedStep`.
    tops: list[int | None]
    outputs: list[LogitRow]


class Runner:
    def __init__(self, decoder: LoadedDecoder, tower: Tower | None) -> None:
        self._tower = tower
        self._decoder = decoder
        self.library, self._cuda = decoder.library, decoder.library.cuda
        self._step = Step(decoder)
        self._graphs = Graphs(self.library.device)
        # The sequence that last used each row's record of faults, history and biases.
        self._row_owners: WeakValueDictionary[int, Sequence] = WeakValueDictionary()

    def start(self, chunks: list[Chunk], ahead: bool = False) -> QueuedStep:
        """Queue a step. With `ahead`, its ids are the tokens that the step before will choose."""
        step = self._step
        shape, tops, outputs = self._stage(chunks)
        # Other processes work out the grammars' masks while the device runs the model.
        if shape.masks:
            ask_for_masks(outputs)
        step.inputs.push()
        if ahead:
            step.take_chosen_ids(len(tops))
        is_embedded = not ahead and self._embed_pictures(chunks, shape)
        self._run(step.launch, shape, is_embedded)
        # With masks, that launch stopped short of sampling.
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
        """The error for logits that were not finite, with the layer that the kernels blame."""
        return self._decoder.faults.explain(sequence.row, position)

    def close(self) -> None:
        self._graphs.close()

    def _run(self, launch: Callable[..., None], shape: Shape, *options: object) -> None:
        """Replay the recorded launches, unless an observer must see each one."""
        if self.library.observer:
            launch(shape, *options)
        else:
            self._graphs.run((shape, *options), partial(launch, shape, *options))

    def _stage(self, chunks: list[Chunk]) -> _Staged:
        """Write a step's inputs on the host, with the chunks' tokens one after another."""
        host = self._step.host
        ids, positions, rows = host["ids"], host["positions"], host["sequences"]
        outputs: list[LogitRow] = []
        tops: list[int | None] = []
        count = 0
        for chunk in chunks:
            sequence, output_positions = chunk.sequence, chunk.output_positions
            self._stage_state(chunk)
            draft_start = len(chunk.ids) - chunk.drafted
            for position, token in enumerate(chunk.ids, chunk.start):
                ids[count], positions[count], rows[count] = token, position, sequence.row
                if position in output_positions:
                    tops.append(self._stage_output(sequence, position, count, len(outputs)))
                    draft_so_far = chunk.ids[draft_start : position + 1 - chunk.start]
                    outputs.append(LogitRow(sequence, draft_so_far))
                count += 1
        shape = _shape_of(chunks)
        if self._cuda:
            shape = self._stage_padding(shape)
        spans.stage(self._decoder.spec, chunks, shape.tokens, host)
        return _Staged(shape, tops, outputs)

    def _stage_padding(self, shape: Shape) -> Shape:
        """Fill the step up to a size that has a graph, with tokens that belong to no sequence."""
        host, padded = self._step.host, shape.padded()
        for index in range(shape.tokens, padded.tokens):
            host["ids"][index], host["positions"][index], host["sequences"][index] = 0, -1, -1
        for output in range(shape.outputs, padded.outputs):
            host["rows"][output], host["tops"][output] = 0, -1
        return padded

    def _stage_output(
        self, sequence: Sequence, position: int, index: int, output: int
    ) -> int | None:
        """Make the step's token number `index` its output number `output`, and say how to sample.

        Returns how many of the likeliest tokens are wanted, or None if no logprobs are.
        """
        host, top = self._step.host, sequence.sampling.logprobs
        if top:
            top = min(top, self._decoder.spec.vocab)
        host["rows"][output] = index
        host["tops"][output] = -1 if top is None else top
        # Within a prompt the next token is known, and is the one whose logprob is wanted.
        is_known = position + 1 < len(sequence.tokens)
        host["targets"][output] = sequence.tokens[position + 1] if is_known else -1
        write_policy(sequence, position + 1, host["policies"], output)
        return top

    def _stage_state(self, chunk: Chunk) -> None:
        """Tell the device where the sequence's state is, and set up a row that is new to it."""
        sequence = chunk.sequence
        # Recurrent layers read their state from one slot, and write it to another.
        slots = [-1, -1]
        for cache, allocation in zip_longest(self._decoder.states.caches, sequence.allocations):
            if isinstance(allocation, KvPages):
                cache.assign(sequence.row, allocation.pages, chunk.end)
            elif isinstance(allocation, RecurrentSlots):
                slots = allocation.source_and_target(chunk.start)
        length = max(len(sequence.tokens), chunk.end - chunk.drafted)
        at = sequence.row * SEQUENCE_INPUT.size
        SEQUENCE_INPUT.pack_into(self._step.host["inputs"], at, length, *slots)
        if self._row_owners.get(sequence.row) is not sequence:
            self._decoder.faults.clear(sequence.row)
            write_adjustments(sequence, self._step.host["penalties"], self._step.adjustments)
            self._row_owners[sequence.row] = sequence

    def _embed_pictures(self, chunks: list[Chunk], shape: Shape) -> bool:
        """If the step has pictures, embed its tokens, splice the pictures in, and return True.

        Their places differ each time, so no graph holds this part.
        """
        if not (self._tower and spans.has_pictures(chunks)):
            return False
        self._step.embed(shape)
        spans.splice(self._tower, chunks, self._decoder.hidden)
        return True


def _shape_of(chunks: list[Chunk]) -> Shape:
    tokens = decoding = outputs = 0
    adjusts = logprobs = masks = False
    for chunk in chunks:
        sequence = chunk.sequence
        # Only the chunks at the very start of the step can count as decoding.
        if decoding == tokens and len(chunk.ids) == chunk.drafted + 1:
            decoding += len(chunk.ids)
        tokens += len(chunk.ids)
        outputs += chunk.outputs
        adjusts |= sequence.sampling._adjusts
        if chunk.outputs:
            logprobs |= sequence.sampling.logprobs is not None
            masks |= sequence.constraint is not None
    gathers = outputs < tokens
    return Shape(tokens, decoding, outputs, gathers, adjusts or masks, logprobs, masks)
