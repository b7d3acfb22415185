"""Carries each sequence's sampling policy to the device, and its tokens back."""

import numpy as np
from numpy.typing import NDArray

from ..device import Buffer
from ..device.mirror import Mirror
from ..models.decoder import MAX_OUTPUTS
from ..ops import sampling as ops
from ..ops.library import Library
from .sequence import Sequence, TokenLogprobs

_BITS = (1 << 64) - 1


def write_policy(sequence: Sequence, into: memoryview, row: int) -> None:
    s = sequence.sampling
    if not s.temperature:
        ops.POLICY.pack_into(into, row * ops.POLICY.size, 0, 1, 0, 0, 0)
        return
    # The noise depends on nothing but the seed and the position, so a sequence draws the same
    # tokens in any batch, and after being preempted or resumed. This is SplitMix64's mixing.
    noise = (sequence.seed * 0xD1342543DE82EF95 + len(sequence.tokens) * 0x9E3779B97F4A7C15) & _BITS
    noise = (noise ^ noise >> 30) * 0xBF58476D1CE4E5B9 & _BITS
    noise = (noise ^ noise >> 27) * 0x94D049BB133111EB & _BITS
    top_k = min(s.top_k or 0, (1 << 31) - 1)
    values = s.temperature, s.top_p, s.min_p, top_k, noise ^ noise >> 31
    ops.POLICY.pack_into(into, row * ops.POLICY.size, *values)


def adjustments(sequence: Sequence) -> NDArray[np.void]:
    """The penalties and biases of one row, with one entry for each token that they touch."""
    s = sequence.sampling
    seen = np.array(sequence.tokens if s._penalizes else [], np.int32)
    biased = np.fromiter(s.logit_bias, np.int32, len(s.logit_bias))
    tokens = np.union1d(seen, biased)
    places = np.searchsorted(tokens, seen)
    counts = np.bincount(places[sequence.prompt_length :], minlength=len(tokens))
    entries = np.empty(len(tokens), ops.ADJUSTMENT)
    entries["token"], entries["penalty"] = tokens, 1
    entries["penalty"][places] = s.repetition_penalty
    entries["shift"] = -s.frequency_penalty * counts - s.presence_penalty * (counts > 0)
    entries["shift"][np.searchsorted(tokens, biased)] += np.array([*s.logit_bias.values()], "f4")
    return entries


class Sampler:
    def __init__(self, library: Library, logits: Buffer, policies: Buffer) -> None:
        self._library = library
        self._logits = logits
        self._policies = policies
        self._chosen = Mirror(library.device, MAX_OUTPUTS, np.int32)
        self._tokens, self._host_tokens = self._chosen.buffer, self._chosen.host.data

    def launch(self, rows: int) -> None:
        """Sample with no penalty or bias. This can be part of a graph."""
        ops.sample(self._library, self._logits, self._policies, self._tokens, rows)

    def launch_adjusted(self, sequences: list[Sequence]) -> None:
        device, rows = self._library.device, len(sequences)
        entries = [adjustments(sequence) for sequence in sequences]
        starts = np.cumsum([0, *map(len, entries)], dtype=np.int32)
        # Scratch grows in powers of two, where exact sizes would litter the allocator's cache.
        words = np.concatenate(entries).view(np.int32)
        room = self._library.scratch("adjustments", max(len(words), 1), np.int32)
        room.view(0, len(words)).write(words)
        logits = ops.adjust(self._library, self._logits, room, device.upload(starts), rows)
        ops.sample(self._library, logits, self._policies, self._tokens, rows)

    def read(self, rows: int) -> list[int]:
        self._chosen.pull()
        return self._host_tokens[:rows].tolist()

    def read_logprobs(self, sequences: list[Sequence]) -> list[TokenLogprobs | None]:
        wanted = [sequence.sampling.logprobs for sequence in sequences]
        top = max(count or 0 for count in wanted)
        ranked = ops.log_probabilities(self._library, self._logits, self._tokens, len(wanted), top)
        return [
            None if count is None else TokenLogprobs(row[0][1], dict(row[1 : 1 + count]))
            for count, row in zip(wanted, ranked.read().tolist(), strict=True)
        ]
