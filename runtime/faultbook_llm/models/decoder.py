"""A decoder on a device: its weights, its working buffers, and the launches of one step."""

from dataclasses import dataclass

import numpy as np

from ..checkpoint.tensor import Tensor
from ..device import Buffer
from ..ops.attention import attention
from ..ops.embedding import embed
from ..ops.experts import Routing
from ..ops.kv_cache import KvCache, Tokens
from ..ops.linear import Epilogue, Output, linear
from ..ops.matrix import Matrix
from ..ops.rotary import Angles, rotate_and_store
from ..ops.rows import Norm, gather
from .spec import LayerSpec, ModelSpec
from .upload import Uploader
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
        self, spec: ModelSpec, weights: Weights, uploader: Uploader, cache: KvCache
    ) -> None:
        self.spec = spec
        self.cache = cache
        self.library = library = uploader.library
        self.step_tokens = tokens = STEP_TOKENS[library.device.kind]

        def norm(tensor: Tensor) -> Norm:
            return Norm(uploader.vector([tensor], spec.norm_offset), spec.epsilon)

        self._angles = {
            rope: Angles(library, np.array(rope.frequencies), rope.magnitude, tokens)
            for rope in dict.fromkeys(layer.rope for layer in spec.layers)
        }
        self._embedding = uploader.matrix(weights.embedding)
        self._layers = [
            _Layer(
                layer,
                self._angles[layer.rope],
                {
                    role: list(map(uploader.matrix, some))
                    for role, some in found.projections.items()
                },
                {role: norm(tensor) for role, tensor in found.norms.items()},
            )
            for layer, found in zip(spec.layers, weights.layers, strict=True)
        ]
        self._norm = norm(weights.norm)
        self._head = uploader.matrix(weights.head) if weights.head else self._embedding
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
        embed(self._embedding, ids, self.hidden, count, self.spec.embedding_multiplier)

    def forward(self, tokens: Tokens, rows: Buffer, outputs: int) -> None:
        """Take `hidden` through the layers, and leave the logits of its `rows` in `logits`."""
        for angles in self._angles.values():
            angles.compute(tokens)
        hidden, count = self.hidden, tokens.count
        for index, layer in enumerate(self._layers):
            self._attend(index, layer, tokens)
            if layer is self._layers[-1] and outputs < count:
                # No later token looks at the last layer's results, so only the outputs go on.
                if not outputs:
                    return
                hidden, count = self._kept, outputs
                gather(self.library, self.hidden, rows, hidden, count)
            self._feed_forward(layer, hidden, count)
        logits = Output(self.logits, multiplier=self.spec.logit_multiplier)
        linear(self._head, hidden, logits, outputs, norm=self._norm)

    def _attend(self, index: int, layer: _Layer, tokens: Tokens) -> None:
        qkv, column = self._qkv, 0
        for part in layer.matrices["qkv"]:
            out = Output(qkv.view(column, qkv.size - column), stride=qkv.shape[1])
            linear(part, self.hidden, out, tokens.count, norm=layer.norms["attention"])
            column += part.rows
        norms = (layer.norms["q"], layer.norms["k"]) if self.spec.qk_norm else None
        rotate_and_store(self.cache, index, tokens, qkv, layer.angles, norms)
        scale = self.spec.attention_scale
        attention(self.cache, index, tokens, qkv, self._attended, scale, layer.spec.window)
        after = layer.norms.get("after_attention")
        self._add_back(
            layer.matrices["output"][0], self._attended, after, self.hidden, tokens.count
        )

    def _feed_forward(self, layer: _Layer, hidden: Buffer, count: int) -> None:
        norm, routing = layer.norms["mlp"], self._routing if layer.spec.routed else None
        if routing:
            linear(layer.matrices["router"][0], hidden, Output(self._scores), count, norm=norm)
            routing.choose(self._scores, count)
        for part, epilogue in zip(
            layer.matrices["gate_up"], (Epilogue.STORE, Epilogue.GATE), strict=False
        ):
            out = Output(self._inner, epilogue, self.spec.activation)
            linear(part, hidden, out, count, norm=norm, routing=routing, spread=True)
        (down,) = layer.matrices["down"]
        if routing:
            linear(down, self._inner, Output(self._branch), count, routing=routing)
            routing.combine(self._branch, hidden, count, self.spec.residual_multiplier)
        else:
            self._add_back(down, self._inner, layer.norms.get("after_mlp"), hidden, count)

    def _add_back(
        self, w: Matrix, x: Buffer, after: Norm | None, hidden: Buffer, count: int
    ) -> None:
        if after:
            out = Output(self._branch, add_normalized=(after, hidden))
        else:
            out = Output(hidden, Epilogue.ADD, multiplier=self.spec.residual_multiplier)
        linear(w, x, out, count)
