"""Runs one scheduled step on the decoder."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..device import Graph
from ..device.mirror import Mirror
from ..models.decoder import MAX_OUTPUTS, Decoder
from ..models.tower import Tile, Tower
from ..ops.kv_cache import Tokens
from ..ops.sampling import POLICY
from .sampler import Sampler, write_policy
from .scheduler import Chunk
from .sequence import Sequence, TokenLogprobs


class _Splice(NamedTuple):
    """`size` of a tile's embeddings, from `first` on, replace the step's tokens from `row` on."""

    tile: Tile
    first: int
    size: int
    row: int


def _splices(chunks: list[Chunk]) -> Iterator[_Splice]:
    row = 0
    for sequence, size, _ in chunks:
        for span in sequence.spans:
            start, end = max(span.start, sequence.computed), min(span.end, sequence.computed + size)
            if start < end:
                at = row + start - sequence.computed
                yield _Splice(span.tile, start - span.start, end - start, at)
        row += size


class Runner:
    """A step changes nothing that it reads, so one that fails can simply be run again."""

    def __init__(self, decoder: Decoder, tower: Tower | None) -> None:
        self._tower = tower
        self._decoder = decoder
        self._device = decoder.library.device
        # Everything that a step needs goes up in one copy.
        sections = {"policies": MAX_OUTPUTS * POLICY.size // 4, "rows": MAX_OUTPUTS}
        sections |= dict.fromkeys(("ids", "positions", "sequences"), decoder.step_tokens)
        self._inputs = Mirror(self._device, sum(sections.values()), np.int32)
        self._host, self._buffers, at = {}, {}, 0
        for name, size in sections.items():
            # Memory views, because setting one element of an array takes far longer.
            self._host[name] = self._inputs.host[at : at + size].data
            self._buffers[name] = self._inputs.buffer.view(at, size)
            at += size
        self._sampler = Sampler(decoder.library, decoder.logits, self._buffers["policies"])
        self._graphs: dict[tuple[int, int, int, bool], Graph] = {}

    def run(self, chunks: list[Chunk]) -> tuple[list[int], list[TokenLogprobs | None]]:
        """The token chosen for each output (-1 if its logits are not finite), and its logprobs."""
        # The pinned twin goes with the device, so it must not be touched after that has closed.
        self._device.check()
        count = self._stage(chunks)
        # The sequence of each output, and how many chunks of one token lead the step.
        sequences: list[Sequence] = []
        singles, plain, ranked = 0, True, False
        for index, (sequence, size, wanted) in enumerate(chunks):
            singles += size == 1 and singles == index
            if wanted:
                sequences += [sequence] * wanted
                plain &= not sequence.sampling._adjusts
                ranked |= sequence.sampling.logprobs is not None
        outputs = len(sequences)
        splices = list(_splices(chunks)) if self._tower else []
        shape = count, singles, outputs, plain
        # Decode steps and the full steps of long prompts come again and again in the same shape.
        full = count == self._decoder.step_tokens and outputs <= singles + 1
        if (count == singles == outputs or full) and not splices:
            if shape not in self._graphs:
                self._graphs[shape] = self._device.capture(partial(self._launch, *shape, []))
            self._graphs[shape].replay()
        else:
            self._launch(*shape, splices)
        if not outputs:
            # Pages are published as soon as this returns, so they must really be written.
            self._device.synchronize()
            return [], []
        if not plain:
            self._sampler.launch_adjusted(sequences)
        tokens = self._sampler.read(outputs)
        return tokens, self._sampler.read_logprobs(sequences) if ranked else [None] * outputs

    def logits(self, first: int, count: int) -> NDArray[np.float32]:
        """Rows of the last step's logits."""
        vocab = self._decoder.spec.vocab
        return self._decoder.logits.view(first * vocab, (count, vocab)).read()

    def close(self) -> None:
        while self._graphs:
            self._graphs.popitem()[1].close()

    def _stage(self, chunks: list[Chunk]) -> int:
        policies, rows, ids, positions, sequences = self._host.values()
        at = row = 0
        for sequence, count, outputs in chunks:
            end = sequence.computed + count
            self._decoder.cache.assign(sequence.row, sequence.pages, end)
            for position in range(sequence.computed, end):
                ids[at], positions[at] = sequence.tokens[position], position
                sequences[at] = sequence.row
                if position >= end - outputs:
                    rows[row] = at
                    write_policy(sequence, policies, row)
                    row += 1
                at += 1
        return at

    def _launch(
        self, count: int, singles: int, outputs: int, sample: bool, splices: list[_Splice]
    ) -> None:
        buffers = self._buffers
        self._inputs.push()
        self._decoder.embed(buffers["ids"], count)
        if self._tower:
            hidden, width = self._decoder.hidden, self._decoder.spec.hidden
            for tile, first, size, row in splices:
                self._tower.splice(tile, first, size, hidden.view(row * width, size * width))
        tokens = Tokens(count, buffers["positions"], buffers["sequences"], singles)
        self._decoder.forward(tokens, buffers["rows"], outputs)
        if outputs and sample:
            self._sampler.launch(outputs)
