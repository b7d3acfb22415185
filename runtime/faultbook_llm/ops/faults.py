"""The records in which kernels report what only they can see, one for each sequence."""

from collections.abc import Sequence

import numpy as np

from faultbook_errors import RECORD_SIZE, NonFiniteLogits, from_record

from ..device import Buffer
from ..kernels.arguments import Watch
from .kv_cache import Tokens
from .library import Library, need

_WORDS = RECORD_SIZE // 8


class Faults:
    def __init__(self, library: Library, sequences: int, watching: Sequence[bool]) -> None:
        """`watching` says for each layer whether its kernels look at its input."""
        self._watching = watching
        self._records = library.device.buffer(sequences * _WORDS, np.int64)

    def clear(self, sequence: int) -> None:
        self._record(sequence).zero()

    def watch(
        self, layer: int, hidden: Buffer, tokens: Tokens, rows: Buffer | None = None
    ) -> Watch:
        """`hidden` is from `layer`, or at -1 the embedding, for these `rows` or all tokens."""
        return Watch(
            records=self._records,
            hidden=hidden,
            tokens=rows,
            positions=need(tokens.positions, tokens.count),
            sequences=need(tokens.sequences, tokens.count),
            cols=hidden.shape[1],
            layer=layer,
        )

    def explain(self, sequence: int, position: int) -> NonFiniteLogits:
        """Why the logits at this position are not finite. With no record, it is the head."""
        error = from_record(self._record(sequence).read().tobytes())
        if not isinstance(error, NonFiniteLogits):
            return NonFiniteLogits(position)
        error.position = position
        if isinstance(error, NonFiniteLogits.InLayer) and not self._watching[error.layer]:
            first = max((i for i in range(error.layer) if self._watching[i]), default=0)
            return NonFiniteLogits.InLayers(position, first, error.layer, error.origin)
        return error

    def _record(self, sequence: int) -> Buffer:
        return self._records.view(sequence * _WORDS, _WORDS)
