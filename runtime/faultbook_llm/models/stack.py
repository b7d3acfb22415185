"""Layers of blocks over one residual stream. Decoders, encoders and picture towers are stacks."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import NamedTuple, TypeVar

import numpy as np

from ..device import Buffer
from ..kernels.arguments import Epilogue, Operand
from ..ops.faults import Faults
from ..ops.kv_cache import Tokens
from ..ops.linear import Output, linear
from ..ops.ranges import PROBES, probes
from ..ops.rotary import Angles
from .blocks.attention import Attention
from .blocks.block import Block, LayerNorm, Pass, RmsNorm
from .blocks.experts import Experts
from .blocks.layer import Branch, Layer
from .blocks.rope import Rope
from .finder import Scope
from .state import State, StateLayout, States
from .upload import Placeholders
from .weights import Loaded, Stored, Weights

Kind = TypeVar("Kind", bound=Block)


@dataclass(frozen=True)
class Stack:
    hidden: int
    layers: tuple[Layer, ...]
    # The norm after the last layer, which whatever reads the stack applies.
    norm: RmsNorm | LayerNorm | None
    # If tokens have places on several axes: the one by which each of RoPE's pairs turns.
    axes: tuple[int, ...] = field(default=(), kw_only=True)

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
    def layer_states(self) -> list[State | None]:
        return [layer[0].block.state for layer in self.layers]

    @property
    def state(self) -> StateLayout:
        return StateLayout(self.layer_states)

    def find_layers(self, outer: Scope, module: str) -> list[Stored]:
        """Find each layer's tensors, whose names start with `module` and the layer's number."""
        scopes = [outer.within(f"{module}.{i}.") for i in range(len(self.layers))]
        for layer, scope in zip(self.layers, scopes, strict=True):
            for branch in layer:
                branch.find(scope)
        if self.norm:
            self.norm.find(outer)
        return [scope.found for scope in scopes]


class LoadedBranch(NamedTuple):
    layer: int
    spec: Branch
    # The branches of a layer share one set.
    weights: Loaded


class LoadedStack:
    """A stack on a device, with room for so many `tokens` in one pass."""

    def __init__(
        self, spec: Stack, weights: Weights, source: Placeholders, states: States, tokens: int
    ) -> None:
        self.library, self.states = source.library, states
        self.hidden = self.library.device.buffer((tokens, spec.hidden))
        self.outer = source.load(weights.outer)
        self.branches = [
            LoadedBranch(index, branch, loaded)
            for index, loaded in enumerate(map(source.load, weights.layers))
            for branch in spec.layers[index]
        ]
        self._ropes = spec.ropes
        self._angles: dict[Hashable, Angles] = {
            rope: Angles(
                self.library,
                np.array(rope.frequencies),
                rope.magnitude,
                tokens,
                rope.short_context,
                spec.axes,
                rope.halves,
            )
            for rope in self._ropes
        }

    def measure(self, entry: LayerNorm | None = None) -> None:
        """Show each block some random rows, from which it learns the range of its values.

        The rows go through the norms that feed the block. `entry` is one before the first layer.
        """
        random = probes(self.hidden.shape[1])
        rows = self.library.device.buffer(random.shape)
        norm, norm_weights = entry, self.outer
        step = Pass(self.library, Tokens(0, rows, rows), self.states, {}, rows, PROBES)
        for layer, branch, weights in self.branches:
            step.layer = layer
            rows.write(random)
            if norm:
                norm.apply(self.library, norm_weights, rows, rows, PROBES)
            branch.block.measure(branch.enter(step, weights, None, Output(rows)))
            norm, norm_weights = branch.of_sum, weights

    def project(self, role: str, x: Buffer, out: Output, rows: int) -> None:
        """Multiply by a matrix that stands outside the layers."""
        (w,) = self.outer.matrices[role]
        self.library.begin(role, w.layout, w.geometry)
        linear(w, x, out, rows)

    def begin(self, tokens: Tokens) -> Pass:
        """Start a pass over the first rows of `hidden`."""
        for rope in self._ropes:
            self.library.begin("angles", "F32", f"{rope.kind}, base {rope.theta:g}")
            self._angles[rope].compute(tokens)
        return Pass(self.library, tokens, self.states, self._angles, self.hidden, tokens.count)

    def run(
        self,
        step: Pass,
        part: slice = slice(None),
        last: Operand | None = None,
        faults: Faults | None = None,
    ) -> None:
        """Take the pass through a part of the branches, each of which adds to `step.hidden`.

        On a GPU, a branch also leaves the sum ready for the next one's first product. The last
        branch leaves it in `last`.
        """
        branches, ready = self.branches[part], None
        for (layer, branch, weights), reader in zip_longest(branches, branches[1:]):
            next_input = reader.spec.operand(reader.weights, step.count) if reader else last
            step.layer = layer
            step.watch = faults.watch(layer - 1, self.hidden, step.tokens) if faults else None
            branch.forward(step, weights, ready, Output(step.hidden, Epilogue.ADD, next=next_input))
            ready = next_input
