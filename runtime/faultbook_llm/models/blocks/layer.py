"""How blocks are put together: each in a branch of the residual stream, between its norms."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...kernels.arguments import Epilogue, Operand
from ...ops.linear import Output, operand
from ...ops.rows import rms_norm
from ..config import StackConfig
from ..finder import Scope
from ..weights import Loaded
from .block import Block, LayerNorm, Pass, Residual, RmsNorm


@dataclass(frozen=True)
class Branch:
    """Adds `after(block(before(x)))` to the residual stream x. Either norm may be left out."""

    before: RmsNorm | LayerNorm | None
    block: Block
    after: RmsNorm | None = None
    # This multiplies the block's result, if no norm follows it.
    multiplier: float = 1.0
    # A tensor of one number, by which the norm after it multiplies the whole stream.
    scalar: str | None = None
    # A norm of the stream itself, once the branch has been added to it.
    of_sum: LayerNorm | None = None

    @classmethod
    def read(
        cls, config: StackConfig, before: str | None, block: Block, after: str | None = None
    ) -> "Branch":
        first, last = (RmsNorm.read(config, name) if name else None for name in (before, after))
        return cls(first, block, last)

    def blocks(self) -> Iterator[Block]:
        yield self.block
        for branch in self.block.branches if isinstance(self.block, Parallel) else ():
            yield from branch.blocks()

    def find(self, scope: Scope) -> None:
        for part in self.before, self.block, self.after, self.of_sum:
            if part:
                part.find(scope)
        if self.scalar:
            scope.vector(self.scalar, 1)

    def operand(self, weights: Loaded, count: int) -> Operand | None:
        """Where the branch before this one can leave its input ready."""
        if not isinstance(self.before, RmsNorm):
            return None
        return operand(weights.matrices[self.block.reads][0], count, self.before.loaded(weights))

    def enter(self, step: Pass, weights: Loaded, ready: Operand | None, out: Output) -> Residual:
        """The block's input, through the norm before it."""
        if not isinstance(self.before, LayerNorm):
            return Residual(step, weights, self.before and self.before.loaded(weights), ready, out)
        rows = step.library.work("normalized", (step.count, self.before.size))
        self.before.apply(step.library, weights, step.hidden, rows, step.count)
        return Residual(step, weights, None, None, out, rows)

    def forward(self, step: Pass, weights: Loaded, ready: Operand | None, out: Output) -> None:
        """Queue the branch's kernels. `ready` is its input, if the branch before has left that."""
        if not self.after:
            out = replace(out, multiplier=self.multiplier)
            self.block.forward(self.enter(step, weights, ready, out))
            if self.of_sum:
                self.of_sum.apply(step.library, weights, out.buffer, out.buffer, step.count)
            return
        result = step.library.work(self.after.weight_name, (step.count, self.after.size))
        self.block.forward(self.enter(step, weights, ready, Output(result)))
        rms_norm(
            step.library,
            self.after.loaded(weights),
            result,
            out.buffer,
            step.count,
            accumulate=out.epilogue == Epilogue.ADD,
            scale=weights.vectors[self.scalar] if self.scalar else None,
            next=out.next,
        )


@dataclass(frozen=True)
class Parallel(Block):
    """Branches that read the same stream, and whose results are summed. A norm must follow."""

    branches: tuple[Branch, ...]

    def find(self, scope: Scope) -> None:
        for branch in self.branches:
            branch.find(scope)

    def forward(self, x: Residual) -> None:
        for index, branch in enumerate(self.branches):
            out = Output(x.out.buffer, Epilogue.ADD if index else Epilogue.STORE)
            branch.forward(x.step, x.weights, None, out)


Layer = tuple[Branch, ...]


def pre_norm(config: StackConfig, mixer: Block, mlp: Block, multiplier: float = 1.0) -> Layer:
    """Llama's layer, with a norm before each branch."""
    return (
        Branch(RmsNorm.read(config, "input_layernorm"), mixer, None, multiplier),
        Branch(RmsNorm.read(config, "post_attention_layernorm"), mlp, None, multiplier),
    )
