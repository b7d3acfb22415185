"""What a family makes of a config: a stack between an embedding and a head for logits."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ..formats.stored import StoredMatrix
from .blocks.block import RmsNorm
from .blocks.layer import Layer
from .blocks.layer_input import LayerInput
from .config import MAX_LAYERS, StackConfig
from .finder import Scope
from .stack import Stack
from .weights import Weights

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decoder(Stack):
    norm: RmsNorm
    family: str
    vocab: int
    tied: bool
    positions: int
    embedding_multiplier: float = 1.0
    logit_multiplier: float = 1.0
    logit_cap: float | None = None
    # The most tokens in a span that attends both ways, which one step must hold whole.
    longest_span: int = 0
    # The token whose per-layer inputs a picture's tokens take, if not their own.
    filler: int | None = None

    # The module of its table of tokens.
    embedding: str = "embed_tokens"
    # Layers that a checkpoint may hold after the last. They only predict further tokens.
    predicting_layers: int = 0

    @classmethod
    def read(cls, config: StackConfig, layers: Iterable[Layer], norm: str = "norm") -> "Decoder":
        return cls(
            config.hidden,
            tuple(layers),
            RmsNorm.read(config, norm),
            config.text("model_type"),
            config.integer("vocab_size"),
            config.flag("tie_word_embeddings") or config.whole.flag("tie_word_embeddings"),
            config.integer("max_position_embeddings", 2048),
        )

    @property
    def context(self) -> int:
        return max([self.positions, *(rope.context for rope in self.ropes)])

    def find(self, outer: Scope) -> Weights:
        layers = self.find_layers(outer, "layers")
        spare = range(len(layers), min(len(layers) + self.predicting_layers, MAX_LAYERS))
        outer.discard(*(f"layers.{index}." for index in spare))
        self._find_tables(outer)
        for block in self.blocks(LayerInput):
            block.find_table(outer)
        return Weights(outer.found, layers)

    def _find_tables(self, outer: Scope) -> None:
        found, root = outer.found.projections, outer.root()
        table, head = outer.name(self.embedding), root.first("lm_head", "language_model.lm_head")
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
