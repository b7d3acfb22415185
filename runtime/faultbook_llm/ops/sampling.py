"""Chooses tokens from logits on the device."""

from typing import NamedTuple

import numpy as np

from ..device import Buffer
from ..kernels.arguments import (
    ADJUST_SLICE,
    CHUNK_TOKENS,
    Adjust,
    Chunk,
    History,
    LogProbabilities,
    Meeting,
    Penalties,
    Policy,
    Ranked,
    Remember,
    Sample,
    Watch,
)
from ..kernels.declare import packer, record
from .kv_cache import Tokens
from .library import Library, ceil_div, need

POLICY, PENALTIES, RANKED = packer(Policy), packer(Penalties), record(Ranked)
MAX_LOGPROBS = 20


def _launch(library: Library, arguments: Sample | LogProbabilities, rows: int) -> None:
    if not library.cuda:
        library.launch(arguments, rows)
        return
    chunks = ceil_div(arguments.vocab, CHUNK_TOKENS)
    words = rows * chunks * record(Chunk).itemsize // 4
    room = library.scratch("logit chunks", words, np.int32)
    arguments.meeting = Meeting(chunks=room, arrivals=need(library.arrivals, rows))
    warps = 32 if chunks > 64 else 8
    library.launch(arguments, (rows, ceil_div(chunks, warps)), threads=32 * warps)


def sample(
    library: Library,
    logits: Buffer,
    policies: Buffer,
    tokens: Buffer,
    rows: int,
    watch: Watch | None = None,
) -> None:
    """A row that holds a logit that is not finite gets the token -1."""
    vocab = logits.shape[-1]
    need(logits, rows * vocab), need(policies, rows * POLICY.size // 4), need(tokens, rows)
    arguments = Sample(logits=logits, policies=policies, tokens=tokens, watch=watch, vocab=vocab)
    _launch(library, arguments, rows)


class Adjustments(NamedTuple):
    """What stays on the device for each sequence, so that a step needs nothing from the host."""

    # [sequences, context]. The host writes a prompt here, and each step adds its own tokens.
    history: Buffer
    # [sequences, vocab]
    biases: Buffer
    penalties: Buffer

    def remember(self, library: Library, tokens: Tokens, ids: Buffer) -> None:
        count = tokens.count
        library.launch(Remember(history=self._of(tokens), ids=need(ids, count), count=count), 1)

    def apply(
        self,
        library: Library,
        logits: Buffer,
        tokens: Tokens,
        which: Buffer | None,
        rows: int,
        masks: Buffer | None = None,
    ) -> Buffer:
        """An adjusted copy of the logits, which are of the tokens in `which`, or of all."""
        sequences, vocab = self.biases.shape
        out = library.work("adjusted", (rows, vocab))
        arguments = Adjust(
            logits=need(logits, rows * vocab),
            history=self._of(tokens),
            tokens=which and need(which, rows),
            penalties=need(self.penalties, sequences * PENALTIES.size // 4),
            biases=self.biases,
            masks=masks and need(masks, rows * ceil_div(vocab, 32)),
            out=out,
            vocab=vocab,
        )
        library.launch(arguments, (rows, ceil_div(vocab, ADJUST_SLICE)), threads=256)
        return out

    def _of(self, tokens: Tokens) -> History:
        return History(
            tokens=self.history,
            positions=need(tokens.positions, tokens.count),
            sequences=need(tokens.sequences, tokens.count),
            stride=self.history.shape[1],
        )


def log_probabilities(
    library: Library,
    logits: Buffer,
    tokens: Buffer,
    targets: Buffer,
    tops: Buffer,
    out: Buffer,
    rows: int,
) -> None:
    """Each row of `out` is 1 + MAX_LOGPROBS records: the chosen token, then `tops` likeliest."""
    vocab, stride = logits.shape[-1], 1 + MAX_LOGPROBS
    need(logits, rows * vocab), need(tokens, rows), need(targets, rows), need(tops, rows)
    need(out, rows * stride * RANKED.itemsize // out.dtype.itemsize)
    arguments = LogProbabilities(
        logits=logits,
        tokens=tokens,
        targets=targets,
        tops=tops,
        out=out,
        out_stride=stride,
        vocab=vocab,
    )
    _launch(library, arguments, rows)
