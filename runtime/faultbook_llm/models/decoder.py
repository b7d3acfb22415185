"""A decoder on a device: its weights, its working buffers, and the launches of one step."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..checkpoint.tensor import Tensor
from ..device import Buffer
from ..kernels.arguments import Epilogue, Operand, Watch
from ..ops.attention import attention
from ..ops.experts import Routing
from ..ops.faults import Faults
from ..ops.kv_cache import KvCache, Tokens
from ..ops.linear import Output, linear, operand
from ..ops.matrix import Matrix
from ..ops.rotary import Angles, rotate_and_store
from ..ops.rows import Norm, gather, rms_norm
from .spec import LayerSpec, ModelSpec
from .upload import Placeholders
from .weights import Weights

# The most tokens in one step. A GPU needs many to hide the cost of launching; on the CPU a long
# step would only keep decoding sequences waiting.
STEP_TOKENS = {"cpu": 256, "cuda": 1024}
# The most of them that get logits.
MAX_OUTPUTS = 32


@dataclass(frozen=True)
class _Layer:
    spec: LayerSpec
    angles: Angles
    matrices: dict[str, list[Matrix]]
    norms: dict[str, Norm]


def workspace_shapes(spec: ModelSpec, tokens: int) -> dict[str, tuple[int, int]]:
    experts = spec.experts
    return {
        "hidden": (tokens, spec.hidden),
        "qkv": (tokens, spec.heads.qkv_width),
        "attended": (tokens, spec.heads.queries * spec.heads.size),
        "inner": (tokens, max(spec.inner, experts.top_k * experts.size if experts else 0)),
        "branch": (tokens * (experts.top_k if experts else 1), spec.hidden),
        "scores": (tokens, experts.count if experts else 1),
        "kept": (MAX_OUTPUTS, spec.hidden),
        "logits": (MAX_OUTPUTS, spec.vocab),
    }


class Decoder:
    def __init__(
        self, spec: ModelSpec, weights: Weights, source: Placeholders, cache: KvCache
    ) -> None:
        self.spec = spec
        self.cache = cache
        self.library = library = source.library
        self.faults = Faults(library, MAX_OUTPUTS)
        self.step_tokens = tokens = STEP_TOKENS[library.device.kind]

        def norm(tensor: Tensor) -> Norm:
            return Norm(source.vector([tensor], spec.norm_offset), spec.epsilon)

        self._angles = {
            rope: Angles(library, np.array(rope.frequencies), rope.magnitude, tokens)
            for rope in dict.fromkeys(layer.rope for layer in spec.layers)
        }
        self._embedding = source.matrix(weights.embedding)
        self._layers = [
            _Layer(
                layer,
                self._angles[layer.rope],
                {role: list(map(source.matrix, some)) for role, some in found.projections.items()},
                {role: norm(tensor) for role, tensor in found.norms.items()},
            )
            for layer, found in zip(spec.layers, weights.layers, strict=True)
        ]
        self._norm = norm(weights.norm)
        self._head = source.matrix(weights.head) if weights.head else self._embedding
        self._routing = None
        if experts := spec.experts:
            self._routing = Routing(
                library, experts.count, experts.top_k, tokens, normalize=experts.normalize
            )
        work = {
            name: library.device.buffer(shape)
            for name, shape in workspace_shapes(spec, tokens).items()
        }
        self.hidden, self.logits = work["hidden"], work["logits"]
        self._qkv, self._attended, self._inner = work["qkv"], work["attended"], work["inner"]
        self._branch, self._scores, self._kept = work["branch"], work["scores"], work["kept"]

    def embed(self, ids: Buffer, count: int) -> None:
        table = self._embedding
        self.library.begin("embedding", table.layout, table.geometry)
        table.embed(ids, self.hidden, count, self.spec.embedding_multiplier)

    def forward(self, tokens: Tokens, rows: Buffer | None, outputs: int) -> None:
        """Take `hidden` through the layers, and leave the logits of its `rows`, or of all."""
        for rope, angles in self._angles.items():
            self.library.begin("angles", "F32", f"{rope.kind}, base {rope.theta:g}")
            angles.compute(tokens)
        hidden, count, ready = self.hidden, tokens.count, None
        readers = [(x.matrices["qkv"][0], x.norms["attention"]) for x in self._layers[1:]]
        for index, (w, norm) in enumerate([*readers, (self._head, self._norm)]):
            layer = self._layers[index]
            ready = self._attend(index, layer, tokens, ready)
            if layer is self._layers[-1] and rows:
                # No later token looks at the last layer's results, so only the outputs go on.
                if not outputs:
                    return
                hidden, count, ready = self._kept, outputs, None
                self.library.begin("outputs", "F32", self.spec.hidden)
                gather(self.library, self.hidden, rows, hidden, count)
            following = operand(w, count, norm)
            self._feed_forward(layer, hidden, count, ready, following)
            ready = following
        self.library.begin("head", self._head.layout, self._head.geometry)
        logits = Output(self.logits, multiplier=self.spec.logit_multiplier)
        linear(self._head, hidden, logits, outputs, norm=self._norm, ready=ready)

    def watch_last_layer(self, tokens: Tokens, rows: Buffer | None) -> Watch:
        hidden = self._kept if rows else self.hidden
        return self.faults.watch(len(self._layers) - 1, hidden, tokens, rows)

    def _matrices(self, layer: _Layer, role: str) -> Iterator[Matrix]:
        for w in layer.matrices[role]:
            self.library.begin(role, w.layout, w.geometry)
            yield w

    def _attend(
        self, index: int, layer: _Layer, tokens: Tokens, ready: Operand | None
    ) -> Operand | None:
        qkv, count, column = self._qkv, tokens.count, 0
        for w in self._matrices(layer, "qkv"):
            out = Output(qkv.view(column, qkv.size - column), stride=qkv.shape[1])
            linear(w, self.hidden, out, count, norm=layer.norms["attention"], ready=ready)
            column += w.rows
        heads, window = self.spec.heads, layer.spec.window
        self.library.begin(
            "attention", "F16 pages", f"{heads}, window {window}" if window else heads
        )
        norms = (layer.norms["q"], layer.norms["k"]) if self.spec.qk_norm else None
        watch = self.faults.watch(index - 1, self.hidden, tokens)
        rotate_and_store(self.cache, index, tokens, qkv, layer.angles, norms, watch)
        attended, scale = operand(layer.matrices["output"][0], count), self.spec.attention_scale
        attention(self.cache, index, tokens, qkv, self._attended, scale, window, attended)
        following = operand(layer.matrices["gate_up"][0], count, layer.norms["mlp"])
        (w,), after = self._matrices(layer, "output"), layer.norms.get("after_attention")
        self._add_back(w, self._attended, attended, after, self.hidden, count, following)
        return following

    def _feed_forward(
        self,
        layer: _Layer,
        hidden: Buffer,
        count: int,
        ready: Operand | None,
        following: Operand | None,
    ) -> None:
        norm, routing = layer.norms["mlp"], self._routing if layer.spec.routed else None
        if routing:
            (router,) = self._matrices(layer, "router")
            linear(router, hidden, Output(self._scores), count, norm=norm, ready=ready)
            self.library.begin("routing", "F32", f"{routing.top_k} of {routing.count}")
            routing.choose(self._scores, count)
        inner = operand(layer.matrices["down"][0], count * (routing.top_k if routing else 1))
        for w, epilogue in zip(
            self._matrices(layer, "gate_up"), (Epilogue.STORE, Epilogue.GATE), strict=False
        ):
            out = Output(self._inner, epilogue, self.spec.activation, next=inner)
            linear(w, hidden, out, count, norm=norm, ready=ready, routing=routing, spread=True)
        (down,) = self._matrices(layer, "down")
        if routing:
            linear(down, self._inner, Output(self._branch), count, ready=inner, routing=routing)
            routing.combine(self._branch, hidden, count, self.spec.residual_multiplier, following)
        else:
            after = layer.norms.get("after_mlp")
            self._add_back(down, self._inner, inner, after, hidden, count, following)

    def _add_back(
        self,
        w: Matrix,
        x: Buffer,
        ready: Operand | None,
        after: Norm | None,
        hidden: Buffer,
        count: int,
        following: Operand | None,
    ) -> None:
        if after:
            linear(w, x, Output(self._branch), count, ready=ready)
            rms_norm(
                self.library, after, self._branch, hidden, count, accumulate=True, next=following
            )
        else:
            out = Output(
                hidden, Epilogue.ADD, multiplier=self.spec.residual_multiplier, next=following
            )
            linear(w, x, out, count, ready=ready)
