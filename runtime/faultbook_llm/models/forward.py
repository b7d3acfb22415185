"""A decoder on a device, and the launches of one step."""

from collections.abc import Hashable

import numpy as np

from ..device import Buffer
from ..kernels.arguments import Epilogue, Watch
from ..ops.faults import Faults
from ..ops.kv_cache import Tokens
from ..ops.linear import Output, operand
from ..ops.ranges import PROBES, probes
from ..ops.rotary import Angles
from ..ops.rows import gather, soft_cap
from .blocks.block import Pass, Residual
from .blocks.layer_input import LayerInput
from .decoder import Decoder
from .state import States
from .upload import Placeholders
from .weights import Weights

# The most tokens in one step. A GPU needs many to hide the cost of launching; on the CPU a long
# step would only keep decoding sequences waiting.
STEP_TOKENS = {"cpu": 256, "cuda": 1024}
# The fewest of them that can get logits. Drafts and scored prompts need several for one sequence.
LEAST_OUTPUTS = 32


class LoadedDecoder:
    def __init__(
        self, spec: Decoder, weights: Weights, source: Placeholders, states: States
    ) -> None:
        self.spec, self.states = spec, states
        self.library = library = source.library
        self.faults = Faults(library, states.size.sequences)
        self.step_tokens = tokens = STEP_TOKENS[library.device.kind]
        # A GPU pads a step to a power of two.
        self.max_outputs = max(1 << (states.size.sequences - 1).bit_length(), LEAST_OUTPUTS)
        self._ropes, self._layer_inputs = spec.ropes, spec.blocks(LayerInput)
        self._angles: dict[Hashable, Angles] = {
            r: Angles(library, np.array(r.frequencies), r.magnitude, tokens, r.short_context)
            for r in self._ropes
        }
        self._outer = source.load(weights.outer)
        self._outer.matrices.setdefault("head", self._outer.matrices["embedding"])
        self._branches = [
            (index, branch, loaded)
            for index, loaded in enumerate(map(source.load, weights.layers))
            for branch in spec.layers[index]
        ]
        self.hidden = library.device.buffer((tokens, spec.hidden))
        self._kept = library.device.buffer((self.max_outputs, spec.hidden))
        self.logits = library.device.buffer((self.max_outputs, spec.vocab))

    def measure(self) -> None:
        """Show each block some random rows, once its weights are on the device."""
        rows = self.hidden.view(0, (PROBES, self.spec.hidden)).write(probes(self.spec.hidden))
        step = Pass(self.library, Tokens(0, rows, rows), self.states, {}, rows, PROBES)
        for step.layer, branch, weights in self._branches:
            norm = branch.before.loaded(weights) if branch.before else None
            branch.block.measure(Residual(step, weights, norm, None, Output(rows)))

    def embed(self, ids: Buffer, count: int) -> None:
        (table,) = self._outer.matrices["embedding"]
        self.library.begin("embedding", table.layout, table.geometry)
        table.embed(ids, self.hidden, count, self.spec.embedding_multiplier)

    def forward(self, ids: Buffer, tokens: Tokens, rows: Buffer | None, outputs: int) -> None:
        """Take `hidden` through the layers, and leave the logits of its `rows`, or of all."""
        spec, library = self.spec, self.library
        for rope in self._ropes:
            library.begin("angles", "F32", f"{rope.kind}, base {rope.theta:g}")
            self._angles[rope].compute(tokens)
        step = Pass(library, tokens, self.states, self._angles, self.hidden, tokens.count)
        logits = Output(self.logits, multiplier=spec.logit_multiplier)
        for block in self._layer_inputs:
            block.embed(Residual(step, self._outer, None, None, logits), ids)
        norm, ready = spec.norm.loaded(self._outer), None
        # No later token looks at what comes after the last layer's first block.
        cut = len(self._branches) - len(spec.layers[-1]) + 1
        for at, (step.layer, branch, weights) in enumerate(self._branches):
            if rows and at == cut:
                if not outputs:
                    return
                library.begin("outputs", "F32", spec.hidden)
                gather(library, self.hidden, rows, self._kept, outputs)
                step.hidden, step.count, step.outputs, ready = self._kept, outputs, rows, None
            if at + 1 < len(self._branches):
                _, reader, its_weights = self._branches[at + 1]
                following = reader.operand(its_weights, step.count)
            else:
                following = operand(self._outer.matrices["head"][0], step.count, norm)
            step.watch = self.faults.watch(step.layer - 1, self.hidden, tokens)
            branch.forward(step, weights, ready, Output(step.hidden, Epilogue.ADD, next=following))
            ready = following
        last = Residual(step, self._outer, norm, ready, logits)
        (head,) = last.matrices("head")
        last.multiply(head, logits)
        if spec.logit_cap:
            soft_cap(library, self.logits, outputs * spec.vocab, spec.logit_cap)

    def watch_last_layer(self, tokens: Tokens, rows: Buffer | None) -> Watch:
        hidden = self._kept if rows else self.hidden
        return self.faults.watch(len(self.spec.layers) - 1, hidden, tokens, rows)
