"""Gemma 4's per-layer inputs: a second embedding, of which each layer gates its own part."""

from dataclasses import dataclass, replace
from typing import cast

from ...device import Buffer
from ...kernels.arguments import Activation, Epilogue
from ...ops.linear import Output
from ...ops.rows import multiply, rms_norm
from ..config import StackConfig
from ..finder import Scope
from .block import Block, Residual, RmsNorm


@dataclass(frozen=True)
class LayerInput(Block):
    hidden: int
    size: int
    layers: int
    vocab: int
    activation: Activation
    norm: RmsNorm

    reads = "layer_gate"

    @classmethod
    def read(cls, config: StackConfig) -> "LayerInput":
        size, vocab = config.integer("hidden_size_per_layer_input"), config.integer("vocab_size")
        rows = config.integer("vocab_size_per_layer_input", 262144, least=vocab)
        norm = RmsNorm.read(config, "per_layer_projection_norm", size)
        activation = config.activation("hidden_activation")
        return cls(config.hidden, size, config.layers, rows, activation, norm)

    def find_table(self, outer: Scope) -> None:
        width = self.layers * self.size
        outer.projection("layer_embedding", {"embed_tokens_per_layer": self.vocab}, width)
        outer.projection("layer_inputs", {"per_layer_model_projection": width}, self.hidden)
        self.norm.find(outer)

    def embed(self, x: Residual, ids: Buffer) -> None:
        """Work out all the layers' inputs, from the ids and the first embedding."""
        step, (table,) = x.step, x.matrices("layer_embedding")
        step.layer_inputs = inputs = x.rows("layer_embedding", table.cols)
        table.embed(ids, inputs, step.count, self.size**0.5)
        projected, norm = x.project("layer_inputs", self.hidden**-0.5), self.norm.loaded(x.weights)
        rms_norm(step.library, norm, projected, inputs, step.count * self.layers, accumulate=True)

    def find(self, scope: Scope) -> None:
        scope.projection("layer_gate", {"per_layer_input_gate": self.size}, self.hidden)
        scope.projection("layer_output", {"per_layer_projection": self.hidden}, self.size)

    def forward(self, x: Residual) -> None:
        step, (w,), gate = x.step, x.matrices("layer_gate"), x.rows("inner", self.size)
        x.multiply(w, Output(gate, Epilogue.ACTIVATE, self.activation))
        inputs, ready = cast(Buffer, step.layer_inputs), x.operand("layer_output")
        multiply(step.library, gate, inputs, step.layer * self.size, step.outputs, ready)
        # The sum of the two embeddings is divided by the root of two.
        replace(x, out=replace(x.out, multiplier=0.5**0.5)).finish("layer_output", gate, ready)
