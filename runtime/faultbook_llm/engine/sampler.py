"""Carries each sequence's sampling policy to the device, and its tokens back."""

import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..device import Buffer
from ..ops import sampling as ops
from .constraint import PATIENCE
from .sequence import Sequence, TokenLogprobs

_BITS = (1 << 64) - 1


class LogitRow(NamedTuple):
    """A row of logits. It follows the sequence's tokens, and then this much of a draft."""

    sequence: Sequence
    draft: list[int]


def write_policy(sequence: Sequence, position: int, into: memoryview, row: int) -> None:
    """`position` is that of the token to be chosen."""
    s = sequence.sampling
    if not s.temperature:
        ops.POLICY.pack_into(into, row * ops.POLICY.size, 0, 1, 0, 0, 0)
        return
    # The noise depends on nothing but the seed and the position, so a sequence draws the same
    # tokens in any batch, and after being preempted or resumed. This is SplitMix64's mixing.
    noise = (sequence.seed * 0xD1342543DE82EF95 + position * 0x9E3779B97F4A7C15) & _BITS
    noise = (noise ^ noise >> 30) * 0xBF58476D1CE4E5B9 & _BITS
    noise = (noise ^ noise >> 27) * 0x94D049BB133111EB & _BITS
    top_k = min(s.top_k or 0, (1 << 31) - 1)
    values = s.temperature, s.top_p, s.min_p, top_k, noise ^ noise >> 31
    ops.POLICY.pack_into(into, row * ops.POLICY.size, *values)


def adjustments(sequence: Sequence, draft: list[int]) -> NDArray[np.void]:
    """The penalties and biases of one row, with one entry for each token that they touch."""
    s = sequence.sampling
    if not s._adjusts:
        return np.empty(0, ops.ADJUSTMENT)
    seen = np.array(sequence.tokens + draft if s._penalizes else [], np.int32)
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


def write_adjustments(outputs: list[LogitRow], starts: memoryview, into: Buffer) -> None:
    entries = [adjustments(*output) for output in outputs]
    # Rows that only pad the step get no entries.
    counts = np.pad([len(some) for some in entries], (1, len(starts) - 1 - len(entries)))
    starts[:] = counts.cumsum(dtype=np.int32).data
    into.view(0, starts[-1]).write(np.concatenate(entries))


def ask_for_masks(outputs: list[LogitRow]) -> None:
    # A sequence's last row has its whole draft.
    for sequence, draft in dict(outputs).items():
        if sequence.constraint:
            sequence.constraint.ask(draft)


def masks_of(outputs: list[LogitRow], rows: int, words: int) -> NDArray[np.uint32]:
    masks, deadline = np.full((rows, words), 0xFFFFFFFF, np.uint32), time.monotonic() + PATIENCE
    for row, (sequence, draft) in enumerate(outputs):
        if sequence.constraint and (mask := sequence.constraint.mask(len(draft), deadline)):
            masks[row] = np.frombuffer(mask, np.uint32, words)
    return masks


def read_logprobs(tops: list[int | None], words: NDArray[np.int32]) -> list[TokenLogprobs | None]:
    rows = words.view(ops.RANKED).reshape(-1, 1 + ops.MAX_LOGPROBS)[: len(tops)].tolist()
    return [
        None if top is None else TokenLogprobs(row[0][1], dict(row[1 : 1 + top]))
        for top, row in zip(tops, rows, strict=True)
    ]
