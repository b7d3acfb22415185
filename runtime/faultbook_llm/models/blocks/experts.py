"""Routed experts, perhaps beside a shared one that every token passes through."""

import re
from dataclasses import dataclass, replace
from itertools import chain

from faultbook_errors import InvalidMatrixIndex, InvalidRouter, MissingCapability

from ...checkpoint.tensor import Tensor
from ...device import Buffer
from ...formats.stored import StoredMatrix
from ...formats.views import EveryOtherColumn, EveryOtherRow, Transposed
from ...kernels.arguments import Activation, Epilogue
from ...ops.experts import Routing, Sigmoid, check
from ...ops.linear import Output, linear
from ..config import StackConfig
from ..finder import Scope
from ..weights import Projection
from .block import Block, Residual, RmsNorm
from .mlp import GatedMlp, Mlp, activated

# Each name of a router, and the module that has the experts then.
_ROUTERS = {
    "mlp.gate": "mlp.",
    "mlp.router": "mlp.",
    "block_sparse_moe.gate": "block_sparse_moe.",
    "block_sparse_moe.router.layer": "block_sparse_moe.",
    "block_sparse_moe.router": "block_sparse_moe.",
    "router.proj": "",
    "mixer.gate": "mixer.",
}
_SCALES = "router.per_expert_scale"
_CORRECTIONS = "e_score_correction_bias"
_COUNTS = "num_local_experts", "num_experts", "n_routed_experts"

# For each expert, its rows and any biases.
Bank = list[tuple[StoredMatrix, Tensor | None]]


@dataclass(frozen=True)
class Experts(Block):
    hidden: int
    inner: int
    count: int
    top_k: int
    activation: Activation
    # Whether the chosen experts' weights are rescaled to sum to one.
    normalize: bool
    shared: GatedMlp | Mlp | None = None
    # Whether the shared expert has a weight for each token.
    shared_gate: bool = True
    # Without it, the router takes a softmax.
    sigmoid: Sigmoid | None = None
    # As in Nemotron-H: an expert has no gate, and may work in a narrower, latent width.
    gated: bool = True
    latent: int | None = None
    # As in gpt-oss: the router and the experts have biases, and a fused bank takes its gate and
    # up rows in turn. If it is dense, it is stored as [in, out].
    biased: bool = False
    # As in Gemma 4: the router has a norm of its own, and a factor for each expert.
    router_norm: RmsNorm | None = None

    reads = "router"

    @classmethod
    def read(
        cls,
        config: StackConfig,
        size: str = "intermediate_size",
        top_k: str = "num_experts_per_tok",
        activation: str = "hidden_act",
    ) -> "Experts":
        keys = [key for key in _COUNTS if key in config]
        counts = [config.integer(key, least=0) for key in keys or ["num_local_experts"]]
        chosen = config.integer(top_k, least=0)
        with config.problems.collect():
            if len(set(counts)) > 1:
                raise InvalidRouter.TwoCounts(counts[0], counts[-1])
            check(counts[0], chosen)
        gate, normalize = config.activation(activation), config.flag("norm_topk_prob", True)
        return cls(config.hidden, config.integer(size), counts[0], chosen, gate, normalize)

    @classmethod
    def read_sigmoid(cls, config: StackConfig, shared: GatedMlp | Mlp) -> "Experts":
        experts = cls.read(config, "moe_intermediate_size")
        config.require("scoring_func", "sigmoid")
        groups = config.integer("n_group", 1), config.integer("topk_group", 1)
        sigmoid = Sigmoid(*groups, config.number("routed_scaling_factor", 1.0))
        with config.problems.collect():
            sigmoid.check(experts.count, experts.top_k)
        return replace(experts, shared=shared, shared_gate=False, sigmoid=sigmoid)

    def __str__(self) -> str:
        return f"{self.top_k} of {self.count}" + ", and a shared one" * bool(self.shared)

    def find(self, scope: Scope) -> None:
        router = scope.first(*_ROUTERS)
        with scope.problems.collect():
            self._find_banks(scope, _ROUTERS[router])
        scope.projection("router", {router: self.count}, self.hidden, self.biased)
        if self.shared:
            self.shared.find(scope)
        if self.shared and self.shared_gate:
            scope.projection("shared_gate", {"mlp.shared_expert_gate": 1}, self.hidden)
        if self.sigmoid:
            scope.vector(f"{router}.{_CORRECTIONS}", self.count)
        if self.latent:
            scope.projection("to_latent", {"mixer.fc1_latent_proj": self.latent}, self.hidden)
            scope.projection("from_latent", {"mixer.fc2_latent_proj": self.hidden}, self.latent)
        if self.router_norm:
            self.router_norm.find(scope)
            scope.vector(_SCALES, self.count)

    def refuse_beyond(self, tensor: Tensor) -> None:
        number = re.search(r"\.experts\.(\d{1,9})\.", tensor.name)
        if number and int(number[1]) >= self.count:
            raise tensor.blame(InvalidMatrixIndex(int(number[1]), self.count))

    def forward(self, x: Residual) -> None:
        if self.latent:
            self._forward_latent(x, self.latent)
            return
        shared = shared_gate = None
        if self.shared:
            shared = x.rows("shared", self.hidden)
            self.shared.forward(replace(x, out=Output(shared)))
            shared_gate = x.project("shared_gate") if self.shared_gate else None
        self._mix(x, self._route(x), shared, shared_gate)

    def _forward_latent(self, x: Residual, width: int) -> None:
        routing, mixed = self._route(x), x.rows("mixed", width)
        narrow = Residual(x.step, x.weights, None, None, Output(mixed), x.project("to_latent"))
        self._mix(narrow, routing)
        # The stream may change only now that the others have read it.
        if self.shared:
            self.shared.forward(replace(x, out=replace(x.out, next=None)))
        x.finish("from_latent", mixed)

    def _route(self, x: Residual) -> Routing:
        library, count, vectors = x.step.library, x.step.count, x.weights.vectors
        if self.router_norm:
            own = replace(x, norm=self.router_norm.loaded(x.weights), ready=None)
            scores = own.project("router", self.hidden**-0.5)
        else:
            scores = x.project("router")
        library.begin("routing", "F32", self)
        routing = Routing(library, self.count, self.top_k, count, normalize=self.normalize)
        corrections = (vector for name, vector in vectors.items() if name.endswith(_CORRECTIONS))
        sigmoid = self.sigmoid and (self.sigmoid, next(corrections))
        routing.choose(scores, count, vectors.get(_SCALES), sigmoid)
        return routing

    def _mix(
        self,
        x: Residual,
        routing: Routing,
        shared: Buffer | None = None,
        gate: Buffer | None = None,
    ) -> None:
        inner, ready = activated(x, "experts_gate_up", "experts_down", self.activation, routing)
        (down,), out, count = x.matrices("experts_down"), x.out, x.step.count
        y, adds = x.rows("slots", down.rows, self.top_k), out.epilogue == Epilogue.ADD
        linear(down, inner, Output(y), count, ready=ready, routing=routing)
        routing.combine(
            y,
            out.buffer,
            count,
            out.multiplier,
            out.next,
            accumulate=adds,
            shared=shared,
            shared_gate=gate,
        )

    def _find_banks(self, scope: Scope, at: str) -> None:
        """Experts are stored one by one, as three banks, or as two with gate and up together."""
        hidden, inner, found = self.latent or self.hidden, self.inner, scope.found.projections
        if not self.gated:
            ups = self._named(scope, at, ("up_proj", "fc1"), inner, hidden)
            down = self._named(scope, at, ("down_proj", "fc2"), hidden, inner)
            found["experts_gate_up"], found["experts_down"] = (
                [self._joined(ups)],
                [self._joined(down)],
            )
            return
        if scope.has(both := scope.first(f"{at}input_linear", f"{at}experts.gate_up_proj")):
            gate, up = zip(*map(self._halves, self._bank(scope, both, 2 * inner, hidden)))  # noqa: B905
            last = scope.first(f"{at}output_linear", f"{at}experts.down_proj")
            down = self._bank(scope, last, hidden, inner)
        else:
            gate = tuple(self._named(scope, at, ("gate_proj", "w1"), inner, hidden))
            up = tuple(self._named(scope, at, ("up_proj", "w3"), inner, hidden))
            down = self._named(scope, at, ("down_proj", "w2"), hidden, inner)
        if gate[0][0].layout == up[0][0].layout:
            gate_up = [self._joined([*chain(*zip(gate, up, strict=True))], gated=True)]
        else:
            gate_up = [self._joined([*gate]), self._joined([*up])]
        found["experts_gate_up"], found["experts_down"] = gate_up, [self._joined(down)]

    def _named(self, scope: Scope, at: str, names: tuple[str, str], rows: int, cols: int) -> Bank:
        modules = "switch_mlp", "experts", "experts.switch_glu"
        banks = (f"{at}{module}.{name}" for module in modules for name in names)
        if scope.has(bank := scope.first(*banks)):
            return self._bank(scope, bank, rows, cols)
        name = names[scope.has(f"{at}experts.0.{names[1]}")]
        experts = [scope.name(f"{at}experts.{e}.{name}") for e in range(self.count)]
        each = [scope.finder.fused({m: rows}, cols, biased=self.biased)[0] for m in experts]
        return [(one.parts[0], one.biases[0] if self.biased else None) for one in each]

    def _bank(self, scope: Scope, module: str, rows: int, cols: int) -> Bank:
        finder, name, experts = scope.finder, scope.name(module), range(self.count)
        if self.biased and finder.holds(name):
            stored = finder.matrix(name, self.count, cols, rows)
            parts = [Transposed.of(stored.part(e * cols, cols)) for e in experts]
        else:
            stored = finder.matrix(name, self.count, rows, cols)
            parts = [stored.part(e * rows, rows) for e in experts]
        if not self.biased:
            return [(part, None) for part in parts]
        name += "_bias" if finder.holds(f"{name}_bias") else ".bias"
        biases = finder.vector(name, self.count, rows)
        return [(part, biases.rows(e, 1)) for e, part in enumerate(parts)]

    def _halves(self, expert: tuple[StoredMatrix, Tensor | None]) -> Bank:
        rows, biases = expert
        if biases:
            return [(EveryOtherRow.of(rows, i), EveryOtherColumn.of(biases, i)) for i in (0, 1)]
        return [(rows.part(first, self.inner), None) for first in (0, self.inner)]

    def _joined(self, bank: Bank, gated: bool = False) -> Projection:
        parts = tuple(part for part, _ in bank)
        if odd := next((part for part in parts if part.layout != parts[0].layout), None):
            raise MissingCapability.MixedExperts(str(parts[0].layout), str(odd.layout), odd.name)
        return Projection(parts, tuple(b for _, b in bank if b), self.count, gated, self.top_k)
