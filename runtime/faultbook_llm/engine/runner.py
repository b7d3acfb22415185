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
    results: Callable[[], NDArray[np.int32]]

    def finish(self) -> tuple[list[int], list[TokenLogprobs | None]]:
        """The token chosen for each output (-1 if its logits are not finite), and its logprobs."""
        chosen, ranked = self.step.read(self.results())
        count = len(self.tops)
        tokens: list[int] = chosen.data[:count].tolist()
        if not self.shape.logprobs:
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
        self._row_owners: WeakValueDictionary[int, Sequence] = WeakValueDictionary()

    def start(self, chunks: list[Chunk], ahead: bool = False) -> QueuedStep:
        """Queue a step. With `ahead`, its ids are the tokens that the step before will choose."""
        step = self._step
        shape, tops, outputs = self._stage(chunks)
        if shape.masks:
            ask_for_masks(outputs)
        step.inputs.push()
        if ahead:
            step.take_chosen_ids(len(tops))
        is_embedded = not ahead and self._embed_pictures(chunks, shape)
        self._run(step.launch, shape, is_embedded)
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
        """Replay the recorded launches, unless an observer must see each one."""
        if self.library.observer:
            launch(shape, *options)
        else:
            self._graphs.run((shape, *options), partial(launch, shape, *options))

    def _stage(self, chunks: list[Chunk]) -> tuple[Shape, list[int | None], list[LogitRow]]:
        """Write a step's inputs on the host. Gives its shape, `QueuedStep.tops` and its outputs."""
        host = self._step.host
        ids, positions, sequences = host["ids"], host["positions"], host["sequences"]
        outputs: list[LogitRow] = []
        tops: list[int | None] = []
        count = decoding = 0
        adjusts = logprobs = masks = False
        for chunk in chunks:
            sequence, output_positions = chunk.sequence, chunk.output_positions
            self._stage_state(chunk)
            adjusts |= sequence.sampling._adjusts
            # Only the chunks at the very start of the step can count as decoding.
            if decoding == count and len(chunk.ids) == chunk.drafted + 1:
                decoding += len(chunk.ids)
            draft_start = len(chunk.ids) - chunk.drafted
            for position, token in enumerate(chunk.ids, chunk.start):
                ids[count], positions[count], sequences[count] = token, position, sequence.row
                if position in output_positions:
                    top = self._stage_output(sequence, position, count, len(outputs))
                    tops.append(top)
                    draft_so_far = chunk.ids[draft_start : position + 1 - chunk.start]
                    outputs.append(LogitRow(sequence, draft_so_far))
                    masks |= sequence.constraint is not None
                    logprobs |= top is not None
                count += 1
        gathers = len(outputs) < count
        shape = Shape(count, decoding, len(outputs), gathers, adjusts or masks, logprobs, masks)
        if self._cuda:
            shape = shape.padded()
            for index in range(count, shape.tokens):
                ids[index], positions[index], sequences[index] = 0, -1, -1
            for row in range(len(outputs), shape.outputs):
                host["rows"][row], host["tops"][row] = 0, -1
        spans.stage(self._decoder.spec, chunks, shape.tokens, host)
        return shape, tops, outputs

    def _stage_output(self, sequence: Sequence, position: int, index: int, row: int) -> int | None:
        """Ask for the logits of the step's token `index` in `row`, and say how to sample them.

        Returns how many of the likeliest tokens are wanted, or None if no logprobs are.
        """
        host, top = self._step.host, sequence.sampling.logprobs
        if top:
            top = min(top, self._decoder.spec.vocab)
        host["rows"][row] = index
        host["tops"][row] = -1 if top is None else top
        # Within a prompt the next token is known, and is the one whose logprob is wanted.
        is_known = position + 1 < len(sequence.tokens)
        host["targets"][row] = sequence.tokens[position + 1] if is_known else -1
        write_policy(sequence, position + 1, host["policies"], row)
        return top

    def _stage_state(self, chunk: Chunk) -> None:
        """Tell the device where the sequence's state is, and set up a row that is new to it."""
        sequence, slots = chunk.sequence, [-1, -1]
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
