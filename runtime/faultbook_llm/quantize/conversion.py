"""Writes the new checkpoint, a slice at a time."""

import json
import math
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from faultbook_errors import MalformedFile, MissingCapability

from ..checkpoint.container import COMPANIONS, METADATA
from ..checkpoint.files import malformed
from ..checkpoint.shards import INDEX, SINGLE
from ..checkpoint.tensor import Tensor, numpy_dtype
from ..checkpoint.writer import TensorWriter, new_folder
from ..formats.layouts import Layout
from ..formats.rounding import Floats
from ..formats.stored import Encoder, StoredMatrix
from ..models.contents import Contents
from ..models.weights import Projection
from .calibration import Calibration
from .config import source_config
from .targets import Target, layer_groups, tables

_SLICE_WEIGHTS = 1 << 20
# Compensation goes a column at a time, which is only quick over many rows.
_CALIBRATED_ROWS = 4096
_COPIED = [
    *METADATA,
    "tokenizer.model",
    "vocab.json",
    "merges.txt",
    "video_preprocessor_config.json",
]


class Conversion:
    def __init__(self, contents: Contents, encoder: Encoder, uniform: bool) -> None:
        self._contents, self._encoder, self._uniform = contents, encoder, uniform
        for _, projection in contents.weights.projections():
            if projection.layout.packed:
                raise MissingCapability.AlreadyPacked(
                    str(projection.layout), projection.rows, projection.cols
                )
        groups, size = list(layer_groups(contents, encoder)), encoder.layout.group
        self._dense = [] if encoder.packs_tables else list(tables(contents))
        groups += [[table] for table in tables(contents) if encoder.packs_tables]
        self._packed = [group for group in groups if group[0].shape[-1] % size == 0]
        if not self._packed:
            raise encoder.refusal()
        # These are written too, since the parts of an expert must all follow one naming.
        self.left_dense = [t for group in groups for t in group if t.shape[-1] % size]
        self._dense += self.left_dense
        self._written = [*self._dense, *(target for group in self._packed for target in group)]
        used = {part.codes.name for target in self._written for part in target.parts}
        used |= {bias.name for target in self._written for bias in target.biases}
        self._copied = [
            t for t in contents.tensors if t.name not in used and "lm_head." not in t.name
        ]
        self.source_bytes = sum(t.nbytes for t in contents.tensors if t.name in used)
        self.source_bytes += sum(tensor.nbytes for tensor in self._copied)

    @property
    def layouts(self) -> dict[str, Layout]:
        return {target.module: self._layout(target) for group in self._packed for target in group}

    @property
    def products(self) -> list[Projection]:
        """Those whose inputs `write` will ask a calibration for, in that order."""
        every = (target.product for group in self._packed for target in group)
        return list({id(product): product for product in every if product}.values())

    def _layout(self, target: Target) -> Layout:
        return self._encoder.widened(0 if self._uniform else target.extra_bits)

    def write(
        self, out: Path, advance: Callable[[int], None], calibration: Calibration | None = None
    ) -> None:
        source = self._contents.tensors.folder
        with new_folder(out) as draft, (draft / SINGLE).open("wb") as file:
            writer = TensorWriter(file, self._header(), self._encoder.library)
            self._write_dense(writer, advance)
            for group in self._packed:
                self._write_group(writer, group, advance, calibration)
            writer.finish()
            for path in [*source.glob("*"), *source.glob("*/*")]:
                name = str(path.relative_to(source))
                if (
                    path.is_file()
                    and name != INDEX
                    and (name in _COPIED or COMPANIONS.fullmatch(name))
                ):
                    (draft / name).parent.mkdir(exist_ok=True)
                    shutil.copyfile(path, draft / name)
            text = json.dumps(self._config(), indent=2) + "\n"
            (draft / "config.json").write_text(text, encoding="utf-8")

    def _header(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        header = {tensor.name: (tensor.dtype, tensor.shape) for tensor in self._copied}
        header |= {f"{t.module}.weight": (t.dtype, t.shape) for t in self._dense}
        for target in self._written:
            if target.biases:
                header[f"{target.module}.bias"] = target.biases[0].dtype, target.shape[:-1]
        for group in self._packed:
            for target in group:
                tensors = self._encoder.tensors(target.shape, target.dtype, self._layout(target))
                header |= {f"{target.module}.{name}": entry for name, entry in tensors.items()}
        return header

    def _write_dense(self, writer: TensorWriter, advance: Callable[[int], None]) -> None:
        for tensor in self._copied:
            for piece in _pieces(tensor):
                writer.append(tensor.name, piece.map_bits())
                advance(piece.nbytes)
        for target in self._dense:
            for rows in (piece for part in target.parts for piece in _slices(part)):
                writer.append(f"{target.module}.weight", rows.map().codes)
                advance(rows.rows * rows.layout.row_bytes(rows.cols))
        for target in self._written:
            for bias in target.biases:
                writer.append(f"{target.module}.bias", bias.map_bits())

    def _write_group(
        self,
        writer: TensorWriter,
        group: list[Target],
        advance: Callable[[int], None],
        calibration: Calibration | None,
    ) -> None:
        pieces = (piece for target in group for part in target.parts for piece in _slices(part))
        shared = self._encoder.start(map(_floats, pieces))
        for target in group:
            layout = self._layout(target)
            for expert, part in enumerate(target.parts, target.expert):
                product = target.product
                inputs = calibration.inputs(product, expert) if calibration and product else None
                for piece in _slices(part, _CALIBRATED_ROWS if inputs else 1):
                    arrays = self._encoder.encode(_floats(piece), target.dtype, layout, inputs)
                    for name, array in arrays.items():
                        writer.append(f"{target.module}.{name}", array)
                    advance(piece.rows * piece.layout.row_bytes(piece.cols))
            for name, array in shared.items():
                writer.append(f"{target.module}.{name}", array)

    def _config(self) -> dict[str, Any]:
        dense = [t.name for t in self._copied if len(t.shape) == 2 and "embed" not in t.name]
        dense += [target.module for target in self.left_dense]
        modules = [name.removesuffix(".weight") for name in dense]
        return self._encoder.config(partial(source_config, self._contents), modules, self.layouts)


def _pieces(tensor: Tensor) -> Iterator[Tensor]:
    if len(tensor.shape) < 2 or not tensor.nbytes:
        yield tensor
        return
    rows, step = math.prod(tensor.shape[:-1]), max(_SLICE_WEIGHTS // tensor.shape[-1], 1)
    for first in range(0, rows, step):
        yield tensor.rows(first, min(step, rows - first))


def _slices(matrix: StoredMatrix, least_rows: int = 1) -> Iterator[StoredMatrix]:
    step = max(_SLICE_WEIGHTS // matrix.cols, least_rows)
    for first in range(0, matrix.rows, step):
        yield matrix.part(first, min(step, matrix.rows - first))


def _floats(matrix: StoredMatrix) -> Floats:
    rows: Floats = matrix.map().codes.view(numpy_dtype(matrix.layout.dtype)).astype(np.float32)
    if not np.isfinite(rows).all():
        tensor = matrix.codes
        raise malformed(tensor.path, MalformedFile.NotFinite(tensor.name), tensor.name)
    return rows
