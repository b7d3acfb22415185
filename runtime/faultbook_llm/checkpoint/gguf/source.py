"""Typed access to the metadata of a GGUF file's architecture."""

from collections.abc import Callable, Mapping
from typing import Any

from faultbook_errors import InvalidValue

from ..config import Config
from .tensor import GgufTensor

Json = dict[str, Any]

FULL, SLIDING, LINEAR = "full_attention", "sliding_attention", "linear_attention"
# A count above this is refused later, but must not be looped over first.
_MAX_LAYERS = 1 << 16


class Source(Config):
    """The keys of the file's architecture, and what only its tensors tell."""

    def __init__(
        self,
        metadata: Config,
        tensors: Mapping[str, GgufTensor],
        floats: Callable[[str], list[float]],
    ) -> None:
        self.architecture = metadata.text("general.architecture")
        prefix = f"{self.architecture}."
        super().__init__(metadata.under(prefix).values, metadata.path, prefix)
        self.tensors, self.floats = tensors, floats

    @property
    def layers(self) -> range:
        """Without those that only predict further tokens."""
        count = self.integer("block_count") - self.integer("nextn_predict_layers", 0, least=0)
        if not 0 < count <= _MAX_LAYERS:
            raise self.invalid("block_count", InvalidValue.Range, 1, _MAX_LAYERS)
        return range(count)

    def each_layer(self, key: str, kind: type, default: list[Any] | None = None) -> list[Any]:
        """A key holds one value for all layers, or a list."""
        values, count = self.items(key, kind) or default or [], len(self.layers)
        if len(values) != 1 and len(values) < count:
            raise self.invalid(key, InvalidValue.PerLayer, kind.__name__)
        return values * count if len(values) == 1 else values[:count]

    def same(self, key: str, default: int | None = None, among: list[bool] | None = None) -> int:
        """The size that all layers, or all the chosen ones, must share. Zero marks one without."""
        sizes = self.each_layer(key, int, None if default is None else [default])
        chosen = {size for i, size in enumerate(sizes) if (among[i] if among else size)} or {
            sizes[0]
        }
        if len(chosen) > 1 or min(chosen) < 1:
            raise self.invalid(key, InvalidValue.SameForLayers)
        return int(chosen.pop())

    def slides(self, period: int) -> list[bool]:
        key = "attention.sliding_window_pattern"
        if isinstance(self.get(key), list):
            return self.each_layer(key, bool)
        return [(i + 1) % self.integer(key, period) > 0 for i in self.layers]

    def has(self, layer: int, kind: str) -> bool:
        return f"blk.{layer}.{kind}" in self.tensors

    def renamed(self, **keys: str) -> Json:
        return {ours: self.get(theirs) for ours, theirs in keys.items() if theirs in self}
