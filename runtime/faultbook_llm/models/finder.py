"""Finds each of a decoder's weights among a checkpoint's tensors, without reading them."""

import logging
import re

import numpy as np

from faultbook_errors import (
    InvalidLinearWeight,
    InvalidMatrixIndex,
    MissingCapability,
    MissingTensor,
    UnusedTensor,
)

from .._names import suggest
from ..checkpoint.shards import Tensors
from ..checkpoint.tensor import FLOATS, Tensor
from ..formats.recognize import Formats
from ..formats.stored import StoredMatrix
from .problems import Problems
from .spec import Experts, LayerSpec, ModelSpec
from .weights import LayerWeights, Projection, Weights, block_of

logger = logging.getLogger(__name__)

# Rotary tables are recomputed, and the scales of activations and of the K/V cache go unused
# because neither is quantized here.
_HARMLESS = re.compile(
    r"(rotary_emb\w*\.(inv_freq|cos_cached|sin_cached)|\.(input_scale|input_global_scale|[kv]_scale))$"
)


class Finder:
    """Takes tensors by module name, checking their shapes."""

    def __init__(self, tensors: Tensors, formats: Formats) -> None:
        self.tensors = tensors
        self._formats = formats

    def has(self, module: str) -> bool:
        return self._formats.has(self.tensors, module)

    def first(self, *modules: str) -> str:
        return next((module for module in modules if self.has(module)), modules[0])

    def matrix(self, module: str, *shape: int) -> StoredMatrix:
        return self._formats.matrix(self.tensors, module, *shape)

    def vector(self, name: str, *shape: int) -> Tensor:
        tensor = self.tensors.take(name).expect(*FLOATS)
        if tensor.shape != shape:
            raise tensor.blame(InvalidLinearWeight(name, shape, tensor.shape))
        return tensor

    def fused(
        self, rows: dict[str, int], cols: int, *, biased: bool = False, gated: bool = False
    ) -> list[Projection]:
        """One projection for all the modules if they are stored alike, or else one for each."""
        parts = tuple(self.matrix(module, count, cols) for module, count in rows.items())
        biases = tuple(self.vector(f"{m}.bias", count) for m, count in rows.items() if biased)
        if len({part.layout for part in parts}) == 1:
            return [Projection(parts, biases, gated=gated)]
        return [Projection((part,), biases[i : i + 1]) for i, part in enumerate(parts)]


def find_weights(spec: ModelSpec, finder: Finder, problems: Problems) -> tuple[Weights, str]:
    """The weights, and the prefix of the decoder's tensor names."""
    names = (tensor.name.partition("embed_tokens.") for tensor in finder.tensors)
    prefix = min((before for before, found, _ in names if found), key=len, default="model.")
    layers = [
        _find_layer(spec, layer, finder, f"{prefix}layers.{i}.", problems)
        for i, layer in enumerate(spec.layers)
    ]
    with problems.collect():
        norm = finder.vector(f"{prefix}norm.weight", spec.hidden)
    table, module = f"{prefix}embed_tokens", finder.first("lm_head", "language_model.lm_head")
    with problems.collect():
        # Of two tied tensors, safetensors' `save_model` keeps the head.
        stored = finder.first(table, module) if spec.tied else table
        embedding = finder.matrix(stored, spec.vocab, spec.hidden)
    head = None
    with problems.collect():
        if finder.has(module) or not spec.tied:
            head = finder.matrix(module, spec.vocab, spec.hidden)
    # Only now is it known which tensors nothing wanted. A few suggestions are enough.
    for missing in [error for error in problems if isinstance(error, MissingTensor)][:3]:
        suggest(missing, missing.name, [tensor.name for tensor in finder.tensors.left()[:2000]])
    problems.stop()
    if head and spec.tied:
        if stored == module or _same(head, embedding):
            head = None
        else:
            logger.warning("the config ties the head, but lm_head differs, so lm_head is used")
    untied = Projection((head,)) if head else None
    return Weights(Projection((embedding,)), layers, norm, untied), prefix


def refuse_unused(spec: ModelSpec, tensors: list[Tensor], problems: Problems) -> None:
    for tensor in tensors:
        expert = re.search(r"\.experts\.(\d{1,9})\.", tensor.name)
        if spec.experts and expert and int(expert[1]) >= spec.experts.count:
            problems.add(tensor.blame(InvalidMatrixIndex(int(expert[1]), spec.experts.count)))
        elif not _HARMLESS.search(tensor.name):
            problems.add(tensor.blame(UnusedTensor(tensor.name)))


def _same(a: StoredMatrix, b: StoredMatrix) -> bool:
    def equal(first: int) -> bool:
        x, y = (matrix.part(first, min(4096, a.rows - first)).map() for matrix in (a, b))
        pairs = (x.codes, y.codes), (x.scales, y.scales), (x.biases, y.biases)
        return x.global_scale == y.global_scale and all(
            np.array_equal(p.view(np.uint8), q.view(np.uint8))
            for p, q in pairs
            if p is not None and q is not None
        )

    return a.layout == b.layout and all(map(equal, range(0, a.rows, 4096)))


def _find_layer(
    spec: ModelSpec, layer: LayerSpec, finder: Finder, at: str, problems: Problems
) -> LayerWeights:
    found, heads, hidden = LayerWeights(), spec.heads, spec.hidden
    norms = {"attention": "input_layernorm", "mlp": "post_attention_layernorm"}
    if spec.post_norms:
        norms |= {
            "after_attention": "post_attention_layernorm",
            "mlp": "pre_feedforward_layernorm",
            "after_mlp": "post_feedforward_layernorm",
        }
    if spec.qk_norm:
        norms |= {"q": "self_attn.q_norm", "k": "self_attn.k_norm"}
    for role, module in norms.items():
        with problems.collect():
            size = heads.size if role in ("q", "k") else hidden
            found.norms[role] = finder.vector(f"{at}{module}.weight", size)

    def add(role: str, bias: str, cols: int, block: str, **rows: int) -> None:
        with problems.collect():
            modules = {f"{at}{block}.{name}_proj": count for name, count in rows.items()}
            found.projections[role] = finder.fused(
                modules, cols, biased=bias in spec.biased, gated=role == "gate_up"
            )

    queries, keys = heads.queries * heads.size, heads.keys * heads.size
    add("qkv", "qkv", hidden, "self_attn", q=queries, k=keys, v=keys)
    add("output", "o", queries, "self_attn", o=hidden)
    if layer.routed and spec.experts:
        with problems.collect():
            found.projections |= _find_experts(spec.experts, hidden, finder, at)
    elif finder.has(f"{at}shared_mlp.input_linear"):
        with problems.collect():
            both = {f"{at}shared_mlp.input_linear": 2 * spec.inner}
            found.projections["gate_up"] = finder.fused(both, hidden, gated=True)
            down = {f"{at}shared_mlp.output_linear": hidden}
            found.projections["down"] = finder.fused(down, spec.inner)
    else:
        add("gate_up", "mlp", hidden, "mlp", gate=spec.inner, up=spec.inner)
        add("down", "mlp", spec.inner, "mlp", down=hidden)
    return found


def _find_experts(
    experts: Experts, hidden: int, finder: Finder, at: str
) -> dict[str, list[Projection]]:
    """Experts are stored one by one, as three banks, or as two with the gate and up together."""
    count, size = experts.count, experts.size
    routers = ("mlp.gate", "block_sparse_moe.gate", "block_sparse_moe.router.layer")
    router = finder.first(*(at + name for name in (*routers, "block_sparse_moe.router")))
    block = block_of(router)

    def bank(module: str, rows: int, cols: int) -> list[StoredMatrix]:
        whole = finder.matrix(module, count, rows, cols)
        return [whole.part(e * rows, rows) for e in range(count)]

    def each(name: str, other_name: str, rows: int, cols: int) -> list[StoredMatrix]:
        if finder.has(f"{block}.switch_mlp.{name}"):
            return bank(f"{block}.switch_mlp.{name}", rows, cols)
        name = other_name if finder.has(f"{block}.experts.0.{other_name}") else name
        return [finder.matrix(f"{block}.experts.{e}.{name}", rows, cols) for e in range(count)]

    both = finder.first(f"{block}.input_linear", f"{block}.experts.gate_up_proj")
    if finder.has(both):
        gate_up = [_bank(bank(both, 2 * size, hidden), count, gated=True)]
        last = finder.first(f"{block}.output_linear", f"{block}.experts.down_proj")
        down = bank(last, hidden, size)
    else:
        gate, up = each("gate_proj", "w1", size, hidden), each("up_proj", "w3", size, hidden)
        if gate[0].layout == up[0].layout:
            pairs = [part for pair in zip(gate, up, strict=True) for part in pair]
            gate_up = [_bank(pairs, count, gated=True)]
        else:
            gate_up = [_bank(gate, count), _bank(up, count)]
        down = each("down_proj", "w2", hidden, size)
    return {
        "router": finder.fused({router: count}, hidden),
        "gate_up": gate_up,
        "down": [_bank(down, count)],
    }


def _bank(parts: list[StoredMatrix], count: int, gated: bool = False) -> Projection:
    for part in parts:
        if part.layout != parts[0].layout:
            raise MissingCapability.MixedExperts(str(parts[0].layout), str(part.layout), part.name)
    return Projection(tuple(parts), count=count, gated=gated)
