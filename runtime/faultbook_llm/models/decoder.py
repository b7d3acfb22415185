"""What a family makes of a config: an embedding, layers of blocks, a norm and a head."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from ..formats.stored import StoredMatrix
from .blocks.attention import Attention
from .blocks.block import Block, RmsNorm
from .blocks.experts import Experts
from .blocks.layer import Layer
from .blocks.layer_input import LayerInput
from .blocks.rope import Rope
from .config import DecoderConfig
from .finder import Scope
from .state import StateLayout
from .weights import Stored, Weights

logger = logging.getLogger(__name__)

Kind = TypeVar("Kind", bound=Block)


@dataclass(frozen=True)
class Decoder:
    family: str
    vocab: int
    hidden: int
    layers: tuple[Layer, ...]
    norm: RmsNorm
    tied: bool
    positions: int
    embedding_multiplier: float = 1.0
    logit_multiplier: float = 1.0
    logit_cap: float | None = None

    @classmethod
    def read(cls, config: DecoderConfig, layers: Iterable[Layer]) -> "Decoder":
        return cls(
            config.text("model_type"),
            config.integer("vocab_size"),
            config.hidden,
            tuple(layers),
            RmsNorm.read(config, "norm"),
            config.flag("tie_word_embeddings") or config.whole.flag("tie_word_embeddings"),
            config.integer("max_position_embeddings", 2048),
        )

    def blocks(self, kind: type[Kind]) -> list[Kind]:
        """Each different block of that kind."""
        every = (block for layer in self.layers for branch in layer for block in branch.blocks())
        return list(dict.fromkeys(block for block in every if isinstance(block, kind)))

    @property
    def ropes(self) -> list[Rope]:
        return list(dict.fromkeys(block.rope for block in self.blocks(Attention) if block.rope))

    @property
    def routed(self) -> bool:
        return bool(self.blocks(Experts))

    @property
    def context(self) -> int:
        return max([self.positions, *(rope.context for rope in self.ropes)])

    @property
    def state(self) -> StateLayout:
        return StateLayout([layer[0].block.state for layer in self.layers])

    def find(self, outer: Scope) -> Weights:
        layers = [outer.within(f"layers.{i}.") for i in range(len(self.layers))]
        for layer, scope in zip(self.layers, layers, strict=True):
            for branch in layer:
                branch.find(scope)
        self.norm.find(outer)
        self._find_tables(outer)
        for block in self.blocks(LayerInput):
            block.find_table(outer)
        return Weights(outer.found, [scope.found for scope in layers])

    def _find_tables(self, outer: Scope) -> None:
        found = outer.found.projections
        root = replace(outer, found=Stored("", found))
        table, head = outer.name("embed_tokens"), root.first("lm_head", "language_model.lm_head")
        # Of two tied tensors, safetensors' `save_model` keeps the head.
        table = root.first(table, head) if self.tied else table
        root.projection("embedding", {table: self.vocab}, self.hidden)
        if table != head and (root.has(head) or not self.tied):
            root.projection("head", {head: self.vocab}, self.hidden)
        if self.tied and "head" in found and not outer.problems:
            if _same(found["head"][0].parts[0], found["embedding"][0].parts[0]):
                del found["head"]
            else:
                logger.warning("the config ties the head, but lm_head differs, so lm_head is used")


def _same(a: StoredMatrix, b: StoredMatrix) -> bool:
    def equal(first: int) -> bool:
        x, y = (matrix.part(first, min(4096, a.rows - first)).map() for matrix in (a, b))
        pairs = zip(vars(x).values(), vars(y).values(), strict=True)
        return all(p is q or np.asarray(p).tobytes() == np.asarray(q).tobytes() for p, q in pairs)

    return a.layout == b.layout and all(map(equal, range(0, a.rows, 4096)))
