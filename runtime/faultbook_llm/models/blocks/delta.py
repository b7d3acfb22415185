"""Gated DeltaNet, whose state is a matrix for each head, however long the sequence."""

from dataclasses import dataclass, replace
from itertools import accumulate

from ...formats.stored import StoredMatrix
from ...ops.delta import DeltaHeads, gated_delta
from ...ops.recurrent import Recurrence
from ..config import StackConfig
from ..finder import Scope
from .block import Block, Residual, RmsNorm

_INPUT = "linear_attn.in_proj_"
_CONVOLUTION, _A_LOG, _DT_BIAS = (f"linear_attn.{x}" for x in ("conv1d.weight", "A_log", "dt_bias"))


@dataclass(frozen=True)
class GatedDelta(Block):
    hidden: int
    heads: DeltaHeads
    norm: RmsNorm

    reads = "delta_input"
    watches = True

    @classmethod
    def read(cls, config: StackConfig) -> "GatedDelta":
        heads = DeltaHeads(
            config.integer("linear_num_key_heads", 16),
            config.integer("linear_num_value_heads", 32),
            config.integer("linear_key_head_dim", 128),
            config.integer("linear_value_head_dim", 128),
            config.integer("linear_conv_kernel_dim", 4, least=2),
        )
        with config.problems.collect():
            heads.check()
        config.require("hidden_act", "silu", "swish")
        norm = RmsNorm("linear_attn.norm.weight", heads.value_size, config.epsilon, offset=0.0)
        return cls(config.hidden, heads, norm)

    def __str__(self) -> str:
        return str(self.heads)

    @property
    def state(self) -> Recurrence:
        return self.heads.state

    def find(self, scope: Scope) -> None:
        heads = self.heads
        sizes = {"qkv": heads.channels, "z": heads.width, "b": heads.values, "a": heads.values}
        rows = {}
        for pair in ("qkv", "z"), ("b", "a"):
            if scope.has(both := _INPUT + "".join(pair)):
                rows[both] = sum(sizes[name] for name in pair)
            else:
                rows |= {_INPUT + name: sizes[name] for name in pair}
        scope.projection("delta_input", rows, self.hidden)
        found = scope.found.projections.get("delta_input", [])
        for index, one in enumerate(found):
            parts = tuple(part for whole in one.parts for part in self._regrouped(whole))
            found[index] = replace(one, parts=parts, sources=one.parts)
        scope.projection("output", {"linear_attn.out_proj": self.hidden}, heads.width)
        scope.vector(_CONVOLUTION, heads.channels, 1, heads.taps)
        scope.vector(_A_LOG, heads.values)
        scope.vector(_DT_BIAS, heads.values)
        self.norm.find(scope)

    def _regrouped(self, whole: StoredMatrix) -> list[StoredMatrix]:
        """Qwen3-Next keeps each key head's rows together. This takes them kind by kind."""
        if not whole.name.endswith(("_qkvz", "_ba")):
            return [whole]
        heads, each = self.heads, self.heads.values // self.heads.keys
        sizes = [heads.key_size] * 2 + [each * heads.value_size] * 2
        sizes = [each] * 2 if whole.name.endswith("_ba") else sizes
        return [
            whole.part(head * sum(sizes) + end - size, size)
            for size, end in zip(sizes, accumulate(sizes), strict=True)
            for head in range(heads.keys)
        ]

    def forward(self, x: Residual) -> None:
        step, vectors = x.step, x.weights.vectors
        projected, out = x.project("delta_input"), x.rows("attended", self.heads.width)
        ready = x.operand("output")
        step.library.begin("delta rule", "F32 state", self)
        gated_delta(
            step.library,
            self.heads,
            step.states.recurrent[step.layer],
            step.tokens,
            projected,
            out,
            convolution=vectors[_CONVOLUTION],
            a_log=vectors[_A_LOG],
            dt_bias=vectors[_DT_BIAS],
            norm=self.norm.loaded(x.weights),
            watch=step.watch,
            next=ready,
        )
        x.finish("output", out, ready)
