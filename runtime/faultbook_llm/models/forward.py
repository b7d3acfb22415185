"""A decoder on a device, and the launches of one step."""

from ..device import Buffer
from ..kernels.arguments import Watch
from ..ops.faults import Faults
from ..ops.kv_cache import Tokens
from ..ops.library import ceil_div
from ..ops.linear import Output, operand
from ..ops.rows import gather, soft_cap
from .blocks.block import Residual
from .blocks.layer_input import LayerInput
from .decoder import Decoder
from .stack import LoadedStack
from .state import States
from .upload import Placeholders
from .weights import Weights

# The most tokens in one step. A GPU needs many to hide the cost of launching; on the CPU a long
# step would only keep decoding sequences waiting.
STEP_TOKENS = {"cpu": 256, "cuda": 1024}
# A step also holds any span that attends both ways, up to this long, and others' tokens beside it.
LONGEST_SPAN, _BESIDE_SPAN = 1152, 128
# A step has room for at least so many rows of logits, as drafts and scored prompts need several.
LEAST_OUTPUTS = 32


class LoadedDecoder:
    def __init__(
        self, spec: Decoder, weights: Weights, source: Placeholders, states: States
    ) -> None:
        self.spec, self.states = spec, states
        self.library = library = source.library
        watching = [layer[0].block.watches for layer in spec.layers]
        self.faults = Faults(library, states.size.sequences, watching)
        tokens = STEP_TOKENS[library.device.kind]
        if spec.longest_span:
            tokens = max(tokens, (ceil_div(spec.longest_span, _BESIDE_SPAN) + 1) * _BESIDE_SPAN)
        self.step_tokens = tokens
        # A GPU pads a step to a power of two.
        self.max_outputs = max(1 << (states.size.sequences - 1).bit_length(), LEAST_OUTPUTS)
        self._layer_inputs = spec.blocks(LayerInput)
        self._stack = LoadedStack(spec, weights, source, states, tokens)
        self.hidden, self._outer = self._stack.hidden, self._stack.outer
        self._outer.matrices.setdefault("head", self._outer.matrices["embedding"])
        self._kept = library.device.buffer((self.max_outputs, spec.hidden))
        self.logits = library.device.buffer((self.max_outputs, spec.vocab))

    def measure(self) -> None:
        self._stack.measure()

    def embed(self, ids: Buffer, count: int) -> None:
        (table,) = self._outer.matrices["embedding"]
        self.library.begin("embedding", table.layout, table.geometry)
        table.embed(ids, self.hidden, count, self.spec.embedding_multiplier)

    def forward(self, ids: Buffer, tokens: Tokens, rows: Buffer | None, outputs: int) -> None:
        """Take `hidden` through the layers and the head, to give `outputs` rows of `logits`.

        `rows` lists the tokens that get logits. Without it, all do.
        """
        spec, library, step = self.spec, self.library, self._stack.begin(tokens)
        logits = Output(self.logits, multiplier=spec.logit_multiplier)
        norm = spec.norm.loaded(self._outer)
        for block in self._layer_inputs:
            block.embed(Residual(step, self._outer, None, None, logits), ids)
        cut = 0
        if rows:
            # Later tokens need nothing that comes after the last layer's first branch, so only
            # the tokens that get logits go on from there.
            cut = len(self._stack.branches) - len(spec.layers[-1]) + 1
            self._stack.run(step, slice(cut), faults=self.faults)
            if not outputs:
                return
            library.begin("outputs", "F32", spec.hidden)
            gather(library, self.hidden, rows, self._kept, outputs)
            step.hidden, step.count, step.outputs = self._kept, outputs, rows
        ready = operand(self._outer.matrices["head"][0], step.count, norm)
        # If the last layer has no second branch, none is left to make the head's input ready.
        ready = ready if cut < len(self._stack.branches) else None
        self._stack.run(step, slice(cut, None), ready, self.faults)
        last = Residual(step, self._outer, norm, ready, logits)
        (head,) = last.matrices("head")
        last.multiply(head, logits)
        if spec.logit_cap:
            soft_cap(library, self.logits, outputs * spec.vocab, spec.logit_cap)

    def watch_last_layer(self, tokens: Tokens, rows: Buffer | None) -> Watch:
        hidden = self._kept if rows else self.hidden
        return self.faults.watch(len(self.spec.layers) - 1, hidden, tokens, rows)
