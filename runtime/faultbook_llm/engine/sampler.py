"""Carries each sequence's sampling policy to the device, and its tokens back."""

import time
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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


def write_adjustments(sequence: Sequence, penalties: memoryview, kept: ops.Adjustments) -> None:
    """Give the device what it needs of a sequence that has just taken its row."""
    s, row = sequence.sampling, sequence.row
    values = s.repetition_penalty, s.presence_penalty, s.frequency_penalty
    at = row * ops.PENALTIES.size
    ops.PENALTIES.pack_into(penalties, at, *values, sequence.prompt_length, bool(s.logit_bias))
    if s._penalizes:
        tokens = np.array(sequence.tokens, np.int32)
        kept.history.view(row * kept.history.shape[1], len(tokens)).write(tokens)
    if s.logit_bias:
        biases = np.zeros(kept.biases.shape[1], np.float32)
        biases[list(s.logit_bias)] = list(s.logit_bias.values())
        kept.biases.view(row * len(biases), len(biases)).write(biases)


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
