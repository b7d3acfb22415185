"""An encoder on a device, and the launches that take a step's texts to their vectors or scores."""

from collections.abc import Iterator
from typing import NamedTuple

from ..device.mirror import Mirror
from ..ops.kv_cache import Tokens
from ..ops.library import ceil_div
from ..ops.linear import Output
from ..ops.rows import pool, soft_cap
from .encoder import Encoder
from .stack import LoadedStack
from .state import States
from .upload import Placeholders
from .weights import Weights

# Texts are packed into steps of so many tokens, and a longer one has a step to itself. The CPU's
# rows then stay in its caches.
_STEP_TOKENS = {"cpu": 512, "cuda": 4096}
STEP_TEXTS = 256


class Shape(NamedTuple):
    tokens: int
    texts: int


class LoadedEncoder:
    def __init__(self, spec: Encoder, weights: Weights, source: Placeholders, context: int) -> None:
        self.spec, self.context, self.library = spec, context, source.library
        device = self.library.device
        self.usual_tokens = _STEP_TOKENS[device.kind]
        self.step_tokens = tokens = max(self.usual_tokens, context)
        states = States.for_one_pass(self.library, spec.layer_states, tokens, STEP_TEXTS)
        self._stack = LoadedStack(spec, weights, source, states, tokens)
        # `pages` has the first page of each token's text, and `spans` the tokens that a text pools.
        sizes = dict.fromkeys(("embedding", "positions", "segments"), tokens)
        sizes |= dict.fromkeys(("places", "horizons", "pages"), tokens) | {"spans": 2 * STEP_TEXTS}
        self.inputs = Mirror(device, sum(sizes.values()))
        self._buffers, self.host = self.inputs.sections(sizes)
        self._pooled = device.buffer((STEP_TEXTS, spec.hidden))
        self.results = device.buffer((STEP_TEXTS, 1)) if spec.recipe.scores else self._pooled

    def measure(self) -> None:
        self._stack.measure(self.spec.tables and self.spec.tables.norm)

    def padded(self, tokens: int, texts: int) -> Shape:
        """A GPU pads a step by up to a half, so that a few recorded graphs serve every step."""
        if self.library.cuda:
            unit = 1 << max(tokens.bit_length() - 2, 4)
            tokens = min(ceil_div(tokens, unit) * unit, self.step_tokens)
        return Shape(tokens, 1 << (texts - 1).bit_length())

    def shapes(self) -> Iterator[Shape]:
        """Steps that between them launch every kernel, and need the most of each scratch."""
        if not self.library.cuda:
            yield from (Shape(1, 1), Shape(self.step_tokens, STEP_TEXTS))
            return
        tokens = {self.padded(count, 1).tokens for count in range(16, self.step_tokens + 16, 16)}
        texts = (1 << power for power in range(STEP_TEXTS.bit_length()))
        yield from (Shape(count, next(texts, 1)) for count in sorted(tokens))

    def launch(self, shape: Shape) -> None:
        spec, library, buffers, count = self.spec, self.library, self._buffers, shape.tokens
        hidden, outer = self._stack.hidden, self._stack.outer
        for role in ["embedding", "segments", "positions"] if spec.tables else ["embedding"]:
            (table,) = outer.matrices[role]
            library.begin(role, table.layout, table.geometry)
            table.embed(buffers[role], hidden, count, add=role != "embedding")
        if spec.tables:
            spec.tables.norm.apply(library, outer, hidden, hidden, count)
        horizons = buffers["horizons"] if spec.tables else None
        tokens = Tokens(count, buffers["places"], buffers["pages"], horizons=horizons)
        self._stack.run(self._stack.begin(tokens))
        if spec.norm:
            spec.norm.apply(library, outer, hidden, hidden, count)
        library.begin("pooling", "F32", spec.recipe.pooling)
        pool(library, hidden, buffers["spans"], self._pooled, shape.texts)
        if spec.recipe.scores:
            inner = library.work("pooler", (shape.texts, spec.hidden))
            self._stack.project("pooler", self._pooled, Output(inner), shape.texts)
            # With a cap of one, this is tanh.
            soft_cap(library, inner, inner.size, 1)
            self._stack.project("score", inner, Output(self.results), shape.texts)
