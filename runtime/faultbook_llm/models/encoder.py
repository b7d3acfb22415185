"""A stack that takes whole texts, with a head that pools each into a vector or gives it a score."""

from dataclasses import dataclass
from typing import NamedTuple

from ..checkpoint.recipe import Recipe
from .blocks.block import LayerNorm
from .decoder import Decoder
from .finder import Scope
from .stack import Stack
from .weights import Weights


class Tables(NamedTuple):
    """What BERT adds to a token's embedding: rows for its position and its segment, and a norm."""

    positions: int
    segments: int
    norm: LayerNorm
    # RoBERTa gives its padding token this position, and counts the others on from it.
    padding: int | None


@dataclass(frozen=True)
class Encoder(Stack):
    family: str
    vocab: int
    positions: int
    recipe: Recipe
    # A decoder that serves as an encoder has none, and its tokens still see only earlier ones.
    tables: Tables | None = None

    @classmethod
    def of(cls, decoder: Decoder, recipe: Recipe) -> "Encoder":
        stack = decoder.hidden, decoder.layers, decoder.norm
        return cls(*stack, decoder.family, decoder.vocab, decoder.context, recipe)

    @property
    def context(self) -> int:
        return min(self.recipe.limit or self.positions, self.positions)

    @property
    def embedding(self) -> str:
        return "embeddings.word_embeddings" if self.tables else "embed_tokens"

    def find(self, outer: Scope) -> Weights:
        hidden, root = self.hidden, outer.root()
        outer.projection("embedding", {self.embedding: self.vocab}, hidden)
        if tables := self.tables:
            outer.projection(
                "positions", {"embeddings.position_embeddings": tables.positions}, hidden
            )
            outer.projection(
                "segments", {"embeddings.token_type_embeddings": tables.segments}, hidden
            )
            tables.norm.find(outer)
        if self.recipe.scores:
            pooler = root.first(outer.name("pooler.dense"), "classifier.dense")
            root.projection("pooler", {pooler: hidden}, hidden, biased=True)
            score = root.first("classifier", "classifier.out_proj")
            root.projection("score", {score: 1}, hidden, biased=True)
        # These are the heads of other tasks, and buffers that older libraries saved.
        outer.discard("pooler.", "embeddings.position_ids", "embeddings.token_type_ids")
        root.discard("lm_head.", "cls.", "classifier.")
        return Weights(
            outer.found, self.find_layers(outer, "encoder.layer" if tables else "layers")
        )
