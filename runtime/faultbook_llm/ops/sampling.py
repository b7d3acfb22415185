"""Chooses tokens from logits on the device."""

from ..device import Buffer
from ..kernels.arguments import (
    Adjust,
    Adjustment,
    LogProbabilities,
    MaskLogits,
    Policy,
    Ranked,
    Sample,
    Watch,
)
from ..kernels.declare import packer, record
from .library import Library, ceil_div, need

POLICY, ADJUSTMENT, RANKED = packer(Policy), record(Adjustment), record(Ranked)
MAX_LOGPROBS = 20


def _threads(vocab: int) -> int:
    return 1024 if vocab > 8192 else 256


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
    library.launch(arguments, rows, threads=_threads(vocab))


def adjust(library: Library, logits: Buffer, entries: Buffer, starts: Buffer, rows: int) -> Buffer:
    """A copy of the logits, with row r's entries, from starts[r] to starts[r + 1], applied."""
    vocab = logits.shape[-1]
    need(logits, rows * vocab), need(starts, rows + 1)
    out = library.scratch("adjusted", rows * vocab).view(0, (rows, vocab))
    arguments = Adjust(logits=logits, entries=entries, starts=starts, out=out, vocab=vocab)
    library.launch(arguments, rows, threads=_threads(vocab))
    return out


def mask(library: Library, logits: Buffer, bits: Buffer, rows: int) -> None:
    vocab = logits.shape[-1]
    need(logits, rows * vocab), need(bits, rows * ceil_div(vocab, 32))
    library.launch(MaskLogits(logits=logits, bits=bits, vocab=vocab), rows, threads=_threads(vocab))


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
    library.launch(arguments, rows, threads=_threads(vocab))
