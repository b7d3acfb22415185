"""What pictures change in a step: their tokens' embeddings, horizons and places."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..device import Buffer
from ..kernels.arguments import AXES
from ..models.decoder import Decoder
from ..models.tower import Tower
from ..models.vision import COLUMN, ROW
from ..request.encoded import Span
from .scheduler import Chunk


def _with_rows(chunks: list[Chunk]) -> Iterator[tuple[Chunk, slice]]:
    """Those of sequences that have pictures, and their rows in the step."""
    row = 0
    for chunk in chunks:
        if chunk.sequence.spans:
            yield chunk, slice(row, row + len(chunk.ids))
        row += len(chunk.ids)


def _overlap(span: Span, chunk: Chunk, rows: slice) -> tuple[range, slice]:
    """Which of the span's tokens the chunk has, and their rows in the step."""
    start, end = max(span.start, chunk.start), min(span.end, chunk.end)
    shift = rows.start - chunk.start
    return range(start - span.start, end - span.start), slice(start + shift, end + shift)


def has_pictures(chunks: list[Chunk]) -> bool:
    return any(s.start < c.end and c.start < s.end for c in chunks for s in c.sequence.spans)


def stage(spec: Decoder, chunks: list[Chunk], count: int, host: Mapping[str, memoryview]) -> None:
    """Complete the inputs of a step of `count` tokens, whose ids and positions are written."""
    if not (spec.longest_span or spec.axes or spec.filler is not None):
        return
    positions = np.asarray(host["positions"])[:count]
    if spec.longest_span:
        horizons = np.asarray(host["horizons"])
        horizons[:count] = positions
    if spec.axes:
        places = np.asarray(host["places"]).reshape(-1, AXES)
        places[:count] = positions[:, None]
    for chunk, rows in _with_rows(chunks):
        for span in chunk.sequence.spans:
            own, at = _overlap(span, chunk, rows)
            if own and spec.filler is not None:
                np.asarray(host["ids"])[at] = spec.filler
            if own and span.both_ways:
                horizons[at] = span.end - 1
            if own and spec.axes:
                # All of a picture's tokens count from the place of its first.
                index = np.array(own, np.int32)
                places[at] -= index[:, None]
                places[at, ROW] += index // span.columns
                places[at, COLUMN] += index % span.columns
            if spec.axes and span.end < chunk.end:
                # What follows a picture goes on from the end of its longer side.
                size, after = span.end - span.start, rows.start + max(span.end - chunk.start, 0)
                places[after : rows.stop] -= size - max(span.columns, size // span.columns)


def splice(tower: Tower, chunks: list[Chunk], hidden: Buffer) -> None:
    """Write the pictures' embeddings over those of their tokens."""
    width = hidden.shape[1]
    for chunk, rows in _with_rows(chunks):
        sequence = chunk.sequence
        for span in sequence.spans:
            own, at = _overlap(span, chunk, rows)
            if not own:
                continue
            if (embeddings := sequence.embeddings.get(span.start)) is None:
                embeddings = tower.embeddings(span.tile, sequence.scope)
            into = hidden.view(at.start * width, (len(own), width))
            into.write(embeddings[own.start : own.stop])
            # Other sequences' pictures may push these out of the tower before the next step.
            is_unfinished = span.end > chunk.output_positions.stop
            sequence.embeddings = {span.start: embeddings} if is_unfinished else {}
