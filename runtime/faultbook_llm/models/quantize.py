"""Writes a dense checkpoint again with its matrices packed, a slice at a time."""

import json
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from faultbook_errors import MissingCapability

from ..checkpoint.container import METADATA
from ..checkpoint.files import malformed
from ..checkpoint.shards import INDEX, SINGLE
from ..checkpoint.tensor import Tensor
from ..checkpoint.writer import TensorWriter, new_folder
from ..formats.stored import Encoder, Floats, StoredMatrix
from .contents import Contents
from .quantized_config import source_config
from .weights import Stored

_SLICE_WEIGHTS = 1 << 20
_COPIED = [*METADATA, "tokenizer.model", "vocab.json", "merges.txt", "added_tokens.json"]


@dataclass(frozen=True)
class Target:
    """A module of the output, and the rows that go into it."""

    module: str
    parts: tuple[StoredMatrix, ...]
    bank: bool = False

    @property
    def dtype(self) -> str:
        return self.parts[0].layout.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.parts),) * self.bank + (self.parts[0].rows, self.parts[0].cols)


class Conversion:
    def __init__(self, contents: Contents, encoder: Encoder) -> None:
        self._contents = contents
        self._encoder, layout = encoder, encoder.layout
        for _, projection in contents.weights.projections():
            if projection.layout.packed:
                raise MissingCapability.AlreadyPacked(
                    str(projection.layout), projection.rows, projection.cols
                )
        # A tied embedding may be stored as the head, but other engines look for its own name.
        outer = contents.weights.outer
        self._head = outer.projections.get("head", [])
        table = outer.projections["embedding"][0].parts
        self._embedding = Target(f"{outer.prefix}embed_tokens", table)
        groups = list(self._groups())
        self._packed = [group for group in groups if group[0].shape[-1] % layout.group == 0]
        # These are written too, since the parts of an expert must all follow one naming.
        self.left_dense = [t for group in groups for t in group if t.shape[-1] % layout.group]
        if not self._packed:
            raise encoder.refusal(f"no matrix has rows that make groups of {layout.group}")
        self._dense = self.left_dense + ([] if encoder.packs_tables else [self._embedding])
        written = [*self._dense, *(target for group in self._packed for target in group)]
        used = {part.codes.name for target in written for part in target.parts}
        self._copied = [
            tensor
            for tensor in contents.tensors
            if tensor.name not in used and (self._head or "lm_head." not in tensor.name)
        ]
        self.source_bytes = sum(t.nbytes for t in contents.tensors if t.name in used)
        self.source_bytes += sum(tensor.nbytes for tensor in self._copied)

    def _groups(self) -> Iterator[list[Target]]:
        """Matrices that engines fuse. Routers stay dense, being small and sensitive."""
        weights = self._contents.weights
        if self._encoder.packs_tables:
            yield [self._embedding]
            yield from ([Target(head.parts[0].name, head.parts)] for head in self._head)
        for layer in weights.layers:
            for role, some in layer.projections.items():
                if role not in ("router", "shared_gate") and not role.startswith("experts"):
                    yield [Target(part.name, (part,)) for one in some for part in one.parts]
            if "router" in layer.projections:
                yield from self._expert_groups(layer)

    def _expert_groups(self, layer: Stored) -> Iterator[list[Target]]:
        down, gate_up = (layer.projections[f"experts_{role}"] for role in ("down", "gate_up"))
        parts = gate_up[0].parts
        gate, up = (parts, gate_up[1].parts) if len(gate_up) == 2 else (parts[::2], parts[1::2])
        block = (
            layer.projections["router"][0].parts[0].name.removesuffix(".layer").rpartition(".")[0]
        )
        named = {"gate_proj": gate, "up_proj": up, "down_proj": down[0].parts}

        def target(name: str, expert: int) -> Target:
            if self._encoder.experts_in_banks:
                return Target(f"{block}.switch_mlp.{name}", named[name], bank=True)
            part, own = named[name][expert], f"{block}.experts.{expert}."
            return Target(part.name if part.name.startswith(own) else own + name, (part,))

        for expert in range(1 if self._encoder.experts_in_banks else down[0].count):
            yield [target("gate_proj", expert), target("up_proj", expert)]
            yield [target("down_proj", expert)]

    def write(self, out: Path, advance: Callable[[int], None]) -> None:
        layout = {tensor.name: (tensor.dtype, tensor.shape) for tensor in self._copied}
        copies = [(tensor.name, tensor) for tensor in self._copied]
        for target in self._dense:
            layout[f"{target.module}.weight"] = target.dtype, target.shape
            copies += [(f"{target.module}.weight", part.codes) for part in target.parts]
        for group in self._packed:
            for target in group:
                tensors = self._encoder.tensors(target.shape, target.dtype)
                layout |= {f"{target.module}.{name}": entry for name, entry in tensors.items()}
        source = self._contents.tensors.folder
        with new_folder(out) as draft, (draft / SINGLE).open("wb") as file:
            writer = TensorWriter(file, layout, self._encoder.library)
            for name, tensor in copies:
                for piece in _pieces(tensor):
                    writer.append(name, piece.map())
                    advance(piece.nbytes)
            for group in self._packed:
                self._write_group(writer, group, advance)
            writer.finish()
            for name in _COPIED:
                if name != INDEX and (source / name).exists():
                    shutil.copyfile(source / name, draft / name)
            text = json.dumps(self._config(), indent=2) + "\n"
            (draft / "config.json").write_text(text, encoding="utf-8")

    def _write_group(
        self, writer: TensorWriter, group: list[Target], advance: Callable[[int], None]
    ) -> None:
        shared = self._encoder.start(rows for target in group for rows, _ in _slices(target))
        for target in group:
            for rows, size in _slices(target):
                for name, array in self._encoder.encode(rows, target.dtype).items():
                    writer.append(f"{target.module}.{name}", array)
                advance(size)
            for name, array in shared.items():
                writer.append(f"{target.module}.{name}", array)

    def _config(self) -> dict[str, Any]:
        dense = [t.name for t in self._copied if len(t.shape) == 2 and "embed" not in t.name]
        dense += [target.module for target in self.left_dense]
        modules = [name.removesuffix(".weight") for name in dense]
        return self._encoder.config(partial(source_config, self._contents), modules)


def _pieces(tensor: Tensor) -> Iterator[Tensor]:
    if len(tensor.shape) < 2 or not tensor.nbytes:
        yield tensor
        return
    rows, step = int(np.prod(tensor.shape[:-1])), max(_SLICE_WEIGHTS // tensor.shape[-1], 1)
    for first in range(0, rows, step):
        yield tensor.rows(first, min(step, rows - first))


def _slices(target: Target) -> Iterator[tuple[Floats, int]]:
    """Rows as float32, and how many bytes of the source they were."""
    for part in target.parts:
        for piece in _pieces(part.codes):
            rows = piece.map().astype(np.float32)
            if not np.isfinite(rows).all():
                raise malformed(
                    piece.path, f"tensor {piece.name} holds NaN or infinity", piece.name
                )
            yield rows, piece.nbytes
